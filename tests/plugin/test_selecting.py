"""pytest in a user's project."""

import shlex

import pytest

CALL = """
[[targets.fake.calls]]
tool = "divide"
arguments = { a = 9, b = 3 }
equals = 3
"""
UNIT = """
[targets.fake.unit]
command = ["{python}", "-m", "pytest", "-p", "no:langsmith_plugin", "--junitxml=out/unit.xml"]
junit = "out/unit.xml"
"""
TESTS = """
import pytest

def test_logic():
    assert 9 / 3 == 3

@pytest.mark.layer1
def test_name(mcp_target):
    assert mcp_target.name == "fake"

@pytest.mark.layer2
async def test_revisions(mcp_target):
    assert mcp_target.revisions[0] == "2026-07-28"
"""


@pytest.fixture
def user(project):
    project.server()
    project.configure(UNIT + CALL)
    project.write("tests/test_mine.py", TESTS)
    return project


@pytest.mark.stack
@pytest.mark.parametrize("testpaths", ["", "testpaths = tests"])
@pytest.mark.long
def test_plain_pytest_runs_everything(user, testpaths):
    user.write("pytest.ini", f"[pytest]\nfilterwarnings = error\naddopts = --strict-markers\n{testpaths}")
    ran = user.pytest("-v")
    target = ran.target()
    assert (ran.status, ran.result["partial"], set(target.layers.values())) == (0, False, {"passed"}), ran
    assert "test_logic PASSED" in ran.output
    # The inner pytest leaves the layers' tests to the outer one.
    assert [test.name for test in target.facts.unit_tests] == ["test_logic"]
    target.passes("test.passes", "test.runs")
    assert [item.id for item in target.items if item.check == "test.passes" and item.outcome == "passed"] == [
        "tests/test_mine.py::test_name[fake]",
        "tests/test_mine.py::test_revisions[fake]",
    ]


@pytest.mark.parametrize(("layer", "testpaths"), [("layer1", ""), ("layer2", "testpaths = tests"), ("layer3", "")])
@pytest.mark.long
def test_a_marker_selects_one_layer(user, layer, testpaths):
    user.write("pytest.ini", f"[pytest]\n{testpaths}")
    ran = user.pytest("-m", layer)
    others = dict.fromkeys(["layer1", "layer2", "layer3"], "not_run")
    assert (ran.status, ran.result["partial"], ran.target().layers) == (0, True, others | {"setup": "passed", layer: "passed"}), (
        ran
    )


@pytest.mark.parametrize("others", [["tests/test_mine.py::test_logic"], ["-m", "not (layer1 or layer2 or layer3)"]])
def test_a_run_of_other_tests_is_left_alone(user, others):
    user.write("reports/result.json", "earlier")
    ran = user.pytest(*others)
    assert (ran.status, "mcp-layers ==" in ran.output) == (0, False), ran
    assert (user.folder / "reports/result.json").read_text() == "earlier"


def test_a_run_that_judges_nothing_fails(user):
    ran = user.check("-k", "nothing_has_this_name")
    assert (ran.status, ran.target().verdict) == (1, "not_run"), ran
    assert "No target was judged" in ran.output


def test_a_failed_layer_blocks_later_ones_for_its_target_only(project):
    project.server()
    project.configure('[targets.other]\nextends = "fake"\nunit = { command = ["{python}", "-c", "exit(1)"] }')
    ran = project.check("-k", "unit or handshake.completes")
    assert (ran.status, ran.target("fake").verdict, ran.target("other").layers["layer2"]) == (1, "passed", "blocked"), ran
    ran = project.check("-k", "unit or handshake.completes", "--keep-going")
    assert (ran.target("other").layer, ran.target("other").layers["layer2"]) == ("layer1", "passed"), ran


def test_users_tests_are_ordered_narrowed_blocked_and_rerun(project):
    project.server()
    project.configure('[targets.other]\nextends = "fake"')
    project.write(
        "test_mine.py",
        """
        import pytest

        @pytest.mark.layer3
        def test_last():
            pass

        @pytest.mark.layer2
        @pytest.mark.mcp_target("other")
        @pytest.mark.parametrize("number", [1])
        async def test_first(number):
            assert number == 2, "numbers differ"
        """,
    )
    ran = project.check("-k", "test_mine")
    finding = ran.target("other").fails("test.passes", "numbers differ")
    assert (ran.target("fake").verdict, ran.target("other").layer, ran.target("other").layers["layer3"]) == (
        "passed",
        "layer2",
        "blocked",
    )
    assert project.run(*shlex.split(finding.rerun)).target("other").cause.message == finding.message


def test_a_broken_fixture_or_test_file_is_no_pass_and_not_the_servers_fault(project):
    project.server()
    project.configure()
    project.write("test_mine.py", "import pytest\n@pytest.mark.layer2\ndef test_it(no_such_fixture): pass")
    target = project.check("-k", "test_it").target()
    target.fails("test.runs", "no_such_fixture")
    assert target.verdict == "error"
    project.write("test_mine.py", "import pytest, no_such_module\n@pytest.mark.layer2\ndef test_it(): pass")
    ran = project.check("-k", "handshake.completes", "--continue-on-collection-errors")
    assert (ran.status, ran.target().verdict) == (1, "incomplete"), ran
    assert "no_such_module" in ran.output


def test_a_check_from_a_conftest(project):
    project.server()
    project.configure('ignore = ["team.ignored"]\nseverity = { "team.soft" = "warning" }')
    project.write(
        "conftest.py",
        '''
        from mcp_layers import Problem, check

        async def titled(server):
            """Each tool has a title."""
            for name in await server.tools():
                yield Problem(subject=name, message=f"{name} has no title")

        for id in ("team.ignored", "team.soft"):
            check(id)(titled)
        ''',
    )
    ran = project.check("-k", "team")
    assert (ran.status, [(one.check, one.severity) for one in ran.target().findings]) == (0, [("team.soft", "warning")] * 2), ran
    assert project.check("-k", "team", "--strict").target().verdict == "failed"


def test_a_projects_own_mcp_client_is_not_ours(project):
    project.configure()
    project.write(
        "test_own.py",
        "import pytest\n@pytest.fixture\ndef mcp_client(): return 1\ndef test_it(mcp_client): assert mcp_client == 1",
    )
    ran = project.pytest("test_own.py", "-v")
    assert (ran.status, "test_it PASSED" in ran.output) == (0, True), ran


def test_check_needs_nothing_of_a_project_that_has_no_layer_tests(project):
    project.server()
    project.configure()
    project.write("pytest.ini", "[pytest]\naddopts = --a-plugin-that-we-lack")
    project.write("conftest.py", "import a_module_that_we_lack")
    (project.folder / "deep").mkdir()
    ran = project.check("-k", "handshake.completes", cwd="deep")
    assert (ran.status, ran.target().verdict, "a_module_that_we_lack" in ran.output) == (0, "passed", True), ran


@pytest.mark.parametrize("command", [["pytest", "-p", "no:langsmith_plugin"], ["mcp-layers", "check"]], ids=["pytest", "check"])
@pytest.mark.long
def test_a_configuration_elsewhere_can_be_rerun(project, command):
    project.server(name="my 服务/server.py")
    project.write("my 服务/other.toml", '[targets."计算 器"]\ncommand = ["{python}", "server.py"]\ntools = ["gone"]')
    ran = project.run(*command, "--mcp-config=my 服务/other.toml", "-k", "expected-offered", LC_ALL="C")
    again = project.run(*shlex.split(ran.target().cause.rerun))
    assert (ran.status, again.status, again.target().cause.check) == (1, 1, "tools.expected-offered"), (ran, again)


def test_only_a_finding_that_the_baseline_does_not_accept_is_rerun_with_it(project):
    project.server()
    project.configure('tools = ["gone"]')
    project.check("-k", "expected-offered")
    project.run("mcp-layers", "baseline", "reports/result.json", "-o", "known.json")
    project.configure('tools = ["gone"]\ncalls = [{ tool = "echo", arguments = { words = "a" }, equals = "b" }]')
    findings = project.check("-k", "expected-offered or calls.declared", "--baseline", "known.json").target().findings
    reruns = {finding.effect: finding.rerun for finding in findings}
    assert ("--baseline" in reruns["accepted"], "--baseline=known.json" in reruns["fails"]) == (False, True)
    assert project.run(*shlex.split(reruns["fails"])).target().cause.check == "calls.declared"


@pytest.mark.parametrize(
    ("more", "arguments", "message"),
    [
        ("timout = 1", [], "mcp-layers.toml:3: targets.fake.timout is not a known key. Did you mean timeout?"),
        ('ignore = ["tools.some-offerd"]', [], "Did you mean tools.some-offered?"),
        ('ignore = ["tools.some-offerd"]', ["-n", "2"], "Did you mean tools.some-offered?"),
        ('env = { A = "${NOT_SET_ANYWHERE}" }', [], "targets.fake.env.A uses ${NOT_SET_ANYWHERE}, which is not set"),
        ("", ["--target", "fak"], "Did you mean fake?"),
        ("", ["--shard", "3/2"], "--mcp-shard takes I/N"),
        ("", ["--require", "layer4"], "which is no layer"),
        ("", ["--model", "live"], "needs a [model]"),
        ("", ["--config", "absent.toml"], "cannot read absent.toml"),
        ("", ["--examples", "many"], "invalid int value"),
    ],
)
@pytest.mark.long
def test_a_mistake_exits_with_4_before_anything_starts(project, more, arguments, message):
    project.write("server.py", "open('started', 'w')")
    project.configure(more)
    ran = project.check(*arguments)
    assert (ran.status, message in ran.output, "Traceback" in ran.output) == (4, True, False), ran
    assert not (project.folder / "started").exists()


def test_variables_are_needed_only_by_selected_targets_that_are_not_optional(project):
    project.server()
    project.configure('[targets.needs]\nurl = "${NO_URL}"\n[targets.may]\nextends = "needs"\noptional = true')
    ran = project.check("-k", "handshake.completes and not needs")
    assert (ran.status, [target["verdict"] for target in ran.result["targets"]]) == (0, ["passed", "not_run", "not_run"]), ran
    assert "${NO_URL}, which is not set" in ran.output


def test_a_command_needs_no_configuration(project):
    project.server("tools = resources = templates = prompts = []")
    ran = project.check("-m", "layer2", "--", "python", "server.py")
    assert (ran.status, ran.target().cause.check) == (1, "tools.some-offered"), ran
    assert project.run(*shlex.split(ran.target().cause.rerun)).target().cause.check == "tools.some-offered"
    assert project.check().status == 4


@pytest.mark.stack
def test_a_suite_without_a_configuration_is_unchanged(project):
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    project.write(
        "test_theirs.py",
        """
        import sys

        def test_it(request):
            loaded = {name.partition(".")[2] for name in sys.modules if name.startswith("mcp_layers.")}
            assert loaded == {"discovery", "entry", "options"}
            assert not [line for line in request.config.getini("markers") if "layer" in line]
        """,
    )
    ran = project.run("pytest", "-q")
    assert (ran.status, "warning" in ran.output, (project.folder / "reports").exists()) == (0, False, False), ran


def test_a_bug_of_ours_is_an_error_that_says_so(project):
    project.server()
    project.configure(CALL)
    project.write("conftest.py", "import mcp_layers.engine.request as request\nrequest.unmet = None")
    ran = project.check("-k", "calls.declared")
    (judged := ran.target(with_a_bug=True)).fails("harness.no-bug", "a bug in mcp-layers")
    assert (ran.status, judged.verdict, "Traceback" in ran.output) == (1, "error", False), ran


def test_a_command_without_the_two_dashes_gets_advice(project):
    project.server()
    project.configure()
    ran = project.check("python", "server.py")
    assert (ran.status, "mcp-layers check -- python" in ran.output) == (4, True), ran

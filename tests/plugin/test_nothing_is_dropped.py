"""Whatever a project's layout, markers and plugins, what is meant to run either runs or denies the pass."""

import os

import pytest
from support.project import TESTS, Project

HANDSHAKE = "handshake.completes"
PASSING = "import pytest\n@pytest.mark.layer2\ndef test_it(): pass\n"
# As flaky and pytest-rerunfailures do, it runs a test again and logs only the last try.
RETRYING = """
from _pytest.runner import runtestprotocol

def pytest_runtest_protocol(item, nextitem):
    runtestprotocol(item, nextitem=nextitem, log=False)
    runtestprotocol(item, nextitem=nextitem)
    return True
"""


@pytest.fixture
def user(project):
    project.server()
    project.configure()
    return project


def test_check_runs_a_test_that_has_our_fixture_through_another(user):
    user.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef name(mcp_target): return mcp_target.name")
    user.write("tests/deep/test_mine.py", "def test_it(name): assert name == 'another'")
    user.check("-k", f"{HANDSHAKE} or test_it").target().fails("test.passes", "another")


def test_check_runs_a_test_that_only_names_its_target(user):
    user.write("test_mine.py", "import pytest\n@pytest.mark.mcp_target('fake')\ndef test_it(): assert False, 'it ran'")
    user.check("-k", f"{HANDSHAKE} or test_it").target().fails("test.passes", "it ran")


def test_check_runs_an_inherited_test(user):
    user.write("tests/base.py", "class Base:\n    def test_it(self, mcp_target): assert False, 'inherited'")
    user.write("tests/test_mine.py", "from base import Base\nclass TestMine(Base): pass")
    user.check("-k", f"{HANDSHAKE} or test_it").target().fails("test.passes", "inherited")


def test_check_leaves_out_a_project_that_has_an_mcp_client_of_its_own(user):
    user.write("tests/conftest.py", "import pytest, a_module_that_we_lack\n@pytest.fixture\nasync def mcp_client(): pass")
    user.write("tests/test_theirs.py", "async def test_it(mcp_client): pass")
    ran = user.check("-k", HANDSHAKE)
    assert (ran.status, ran.target().verdict) == (0, "passed"), ran


def test_a_marker_that_comes_too_late_is_no_pass(user):
    user.write("conftest.py", "def pytest_collection_modifyitems(items):\n    items[-1].add_marker('layer2')")
    user.write("test_mine.py", "def test_it(): assert False")
    ran = user.check("-k", f"{HANDSHAKE} or test_it")
    assert (ran.status, ran.target().verdict, "test_mine.py::test_it" in ran.output) == (1, "incomplete", True), ran


def test_a_check_that_is_declared_too_late_is_refused(user):
    user.write(
        "tests/deep/conftest.py",
        '''
        from mcp_layers import Problem, check

        @check("team.late")
        async def late(server):
            """It holds."""
            yield Problem()
        ''',
    )
    ran = user.check("-k", f"{HANDSHAKE} or team")
    assert (ran.status, "team.late" in ran.output) == (4, True), ran


def test_a_configuration_in_a_folder_that_pytest_passes_over(project):
    project.server(name=".ci/server.py")
    project.write(".ci/mcp-layers.toml", '[targets.fake]\ncommand = ["{python}", "server.py"]\ntools = ["gone"]')
    project.write("test_mine.py", PASSING)
    project.pytest("--mcp-config=.ci/mcp-layers.toml", "-k", "expected-offered or test_it").target().fails(
        "tools.expected-offered"
    )


def test_a_built_in_check_that_the_project_skips_does_not_meet_the_gate(user):
    user.write(
        "conftest.py",
        """
        import pytest

        def pytest_collection_modifyitems(items):
            for item in items:
                if item.name != "handshake.completes":
                    item.add_marker(pytest.mark.skip("needs --integration"))
        """,
    )
    ran = user.pytest("--mcp-require=layer2")
    assert (ran.status, ran.target().verdict, ran.result["partial"]) == (1, "incomplete", True), ran


@pytest.mark.parametrize(
    ("body", "verdict"),
    [("await mcp_agent.run('Hello')", "incomplete"), ("pytest.skip('not for this server')", "passed")],
    ids=["for lack of a model", "by its author"],
)
def test_an_agent_test_that_we_skip_does_not_meet_the_gate(user, body, verdict):
    user.write("test_mine.py", f"import pytest\nasync def test_it(mcp_agent): {body}")
    ran = user.check("-m", "layer3", "--require=layer3")
    assert ran.target().verdict == verdict, ran


def test_a_test_with_an_xdist_group_of_its_own_stays_with_its_target(user):
    user.write("test_mine.py", "import pytest\npytestmark = pytest.mark.xdist_group('db')\n" + PASSING)
    ran = user.pytest("-n", "2", "-k", f"{HANDSHAKE} or test_it")
    outcomes = [item.outcome for item in ran.target().items if item.check in (HANDSHAKE, "test.passes")]
    assert (ran.status, outcomes) == (0, ["passed", "passed"]), ran


def test_a_second_try_does_not_hide_a_failure(user):
    user.configure('tools = ["gone"]')
    user.write("conftest.py", RETRYING)
    user.write(
        "test_mine.py", "import pytest\n@pytest.mark.layer2\ndef test_it(): assert False\n" + PASSING.replace("_it", "_last")
    )
    ran = user.pytest("-k", "expected-offered or test_mine")
    assert {finding.check for finding in ran.target().findings} == {"tools.expected-offered", "test.passes"}, ran
    assert (ran.status, "2 failed, 1 passed" in ran.output) == (1, True), ran


def test_each_failing_test_has_its_own_subject(user):
    user.write(
        "test_mine.py",
        "import pytest\n@pytest.mark.layer2\n@pytest.mark.parametrize('uri', ['a/x', 'b/x'])\ndef test_it(uri): assert False",
    )
    subjects = [finding.subject for finding in user.check("-k", "test_it").target().findings]
    assert subjects == ["test_mine.py::test_it[fake-a/x]", "test_mine.py::test_it[fake-b/x]"]


def test_a_hook_may_look_at_the_module_of_a_built_in_check(user):
    user.write("conftest.py", "def pytest_runtest_setup(item): item.module.__name__")
    ran = user.pytest("-k", HANDSHAKE)
    assert (ran.status, ran.target().verdict) == (0, "passed"), ran


@pytest.mark.parametrize(
    ("option", "partial"), [("--ignore=tests", True), ("--ignore-glob=*_own.py", True), ("--ignore=test_other.py", False)]
)
@pytest.mark.long
def test_ignoring_a_layers_tests_makes_the_run_partial(project, option, partial):
    project.server()
    project.configure('ignore = ["client.*", "schema.*", "adapter.*"]')
    project.write("tests/test_own.py", "def test_it(mcp_target): pass")
    project.write("test_other.py", "def test_it(): pass")
    ran = project.check(option)
    assert (ran.status, ran.result["partial"]) == (0, partial), ran


def test_tests_outside_the_configurations_folder_run_when_their_project_is_named(project):
    project.server()
    project.write(".ci/mcp-layers.toml", '[targets.fake]\ncommand = ["{python}", "../server.py"]')
    project.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef expected(): return 'sse'")
    project.write("tests/test_own.py", "async def test_it(mcp_target, expected): assert mcp_target.transport == expected")
    ran = project.check("--config", ".ci/mcp-layers.toml", ".", "-k", "test_it or lists.served")
    ran.target().fails("test.passes", "stdio")
    ran.target().passes("lists.served")


@pytest.mark.parametrize("workers", ["0", "1"])
def test_check_runs_the_layers_tests_where_the_others_lack_plugins_and_modules(user, workers):
    options = f"--strict-config --absent-option src -p absent --absent=1 -k '{HANDSHAKE} or test_it'"
    settings = f"python_files = *_spec.py\nrequired_plugins = absent\nabsent = 1\naddopts = {options}\n"
    settings += "filterwarnings =\n  error\n  ignore::absent.Warning"
    user.write("pytest.ini", f"[pytest]\n{settings}")
    user.write("tests/conftest.py", "import absent")
    user.write("target/conftest.py", "import pytest\n@pytest.fixture\ndef name(mcp_target): return mcp_target.name")
    user.write("target/logic_spec.py", "import absent")
    user.write("target/server_spec.py", "def test_it(name): assert name == 'fake'\ndef test_not_chosen(name): assert False")
    ran = user.check("-n", workers)
    assert (ran.status, "not installed" in ran.output, "--absent-option src" in ran.output) == (0, True, True), ran
    ran.target().passes("test.passes", HANDSHAKE, "test.none-left-out")


def test_files_that_the_project_leaves_out_are_named(user):
    user.write("pytest.ini", "[pytest]\ntestpaths = tests")
    user.write("served/test_outside.py", PASSING)
    user.write("served/test_other.py", "def test_it(): pass")
    user.write("tests/test_imports.py", "import pytest\npytest.importorskip('absent')\n" + PASSING)
    user.write("tests/test_marked.py", PASSING + "pytestmark = pytest.mark.skipif(True, reason='no key')")
    user.write("tests/test_single.py", PASSING.replace("def", "@pytest.mark.skip\ndef"))
    user.write("tests/test_other.py", "import pytest\npytest.importorskip('absent')")
    user.write("tests/deep/conftest.py", "import pytest\npytest.importorskip('absent')")
    user.write("tests/deep/test_deep.py", PASSING)
    ran = user.pytest("-k", f"{HANDSHAKE} or test_it")
    named = ["served/test_outside.py", "tests/deep", "tests/test_imports.py", "tests/test_marked.py"]
    assert (ran.status, [finding.subject for finding in ran.target().findings]) == (0, named), ran
    ran.target().fails("test.none-left-out", "test_outside.py")


def test_async_tests_run_without_the_asyncio_plugin(user):
    user.write("pytest.ini", "[pytest]\naddopts = -p no:asyncio --strict-markers")
    user.write("test_mine.py", "async def test_it(mcp_target): pass\nasync def test_it_fails(mcp_target): assert 0, 'it ran'")
    ran = user.check("-k", "test_it", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    assert [(one.subject, "it ran" in one.actual) for one in ran.target().findings] == [
        ("test_mine.py::test_it_fails[fake]", True)
    ]


def test_a_conftest_that_the_layers_tests_need_says_where_to_install(user):
    user.write("conftest.py", "import absent")
    user.write("test_mine.py", PASSING)
    ran = user.check()
    assert (ran.status, "'absent'" in ran.output, "in the project's environment" in ran.output) == (4, True, True), ran


def test_a_fixture_in_a_conftest_that_cannot_be_imported_names_the_module(user):
    user.configure('fixture = "database"')
    user.write("conftest.py", "import absent, pytest\n@pytest.fixture\ndef database(): return {}")
    ran = user.check("-k", HANDSHAKE)
    assert (ran.status, "conftest.py cannot be imported (No module named 'absent')" in ran.output) == (1, True), ran


def test_a_path_in_addopts_does_not_drop_the_built_in_checks(user):
    user.configure('tools = ["gone"]')
    user.write("pytest.ini", "[pytest]\naddopts = tests")
    user.write("tests/test_mine.py", PASSING)
    user.check("-k", "offered or test_it").target().fails("tools.expected-offered")


@pytest.mark.parametrize("plugins", [': list[str] = ["kit"]', ' = [path.stem for path in pathlib.Path().glob("ki*.py")]'])
def test_check_runs_a_test_that_has_our_fixture_through_a_plugin(user, plugins):
    user.write("conftest.py", f"import pathlib\npytest_plugins{plugins}")
    user.write("kit.py", "from pytest import fixture as my_fixture\n@my_fixture\ndef shop(mcp_target): pass")
    user.write("test_mine.py", "def test_it(shop): assert False, 'it ran'")
    user.check("-k", f"{HANDSHAKE} or test_it").target().fails("test.passes", "it ran")


def test_check_runs_a_test_that_has_our_fixture_through_an_installed_plugin(user, tmp_path_factory):
    site = Project(tmp_path_factory.mktemp("site"))
    site.write("team.py", "import pytest\n@pytest.fixture\ndef shop(mcp_target): pass")
    site.write("team-1.dist-info/METADATA", "Name: team\nVersion: 1")
    site.write("team-1.dist-info/entry_points.txt", "[pytest11]\nteam = team")
    user.write("test_mine.py", "def test_it(shop): assert False, 'it ran'")
    installed = os.pathsep.join(map(str, [TESTS, site.folder]))
    user.check("-k", "test_it", PYTHONPATH=installed).target().fails("test.passes", "it ran")
    assert "test_mine.py (there is no fixture shop)" in user.check("-k", HANDSHAKE).output


def test_what_unit_tests_do_on_import_reaches_neither_the_server_nor_our_client(user):
    user.server("def started(self): import os; assert 'DUMMY_KEY' not in os.environ")
    user.write(
        "tests/test_logic.py",
        """
        import os, sys, unittest.mock
        os.environ["DUMMY_KEY"] = "x"
        os.chdir("tests")
        sys.modules["mcp"] = sys.modules["mcp.types"] = unittest.mock.MagicMock()
        """,
    )
    user.write("tests/test_script.py", "raise SystemExit(1)")
    ran = user.check("-k", "client.connects")
    assert (ran.status, "tests/test_script.py (it exits with 1)" in ran.output) == (0, True), ran


@pytest.mark.parametrize(
    "conftest",
    [
        "import pytest\npytest.importorskip('absent')",
        "def pytest_configure(): import absent",
        "def pytest_collection_modifyitems(config): config.getoption('--absent')",
    ],
    ids=["skip", "configure", "collection"],
)
def test_a_conftest_of_the_unit_tests_does_not_stop_check(user, conftest):
    user.write("tests/conftest.py", conftest)
    ran = user.check("-k", HANDSHAKE)
    assert (ran.status, ran.target().verdict, "absent" in ran.output) == (0, "passed", True), ran


def test_a_hook_that_fails_does_not_drop_the_layers_tests(user):
    user.write("conftest.py", "def pytest_configure(): raise ValueError")
    user.write("test_mine.py", PASSING)
    assert user.check("-k", HANDSHAKE).status != 0


def test_no_test_is_imported_without_its_conftest(user):
    user.write("conftest.py", "import absent")
    user.write("tests/test_logic.py", "open('imported', 'w')")
    assert (user.check("-k", HANDSHAKE).status, (user.folder / "imported").exists()) == (0, False)


def test_what_addopts_wants_of_the_unit_tests_is_not_applied_to_the_layers(user):
    user.configure('unit.junit = "unit.xml"\nbuild = ["{python}", "-c", "import time; time.sleep(2.5)"]')
    user.write("pytest.ini", "[pytest]\naddopts = --junitxml=unit.xml --cov=. --cov-fail-under=100\ntimeout = 2")
    earlier = user.write("unit.xml", '<testsuite><testcase name="a"/></testsuite>').read_text()
    user.write("test_mine.py", PASSING)
    ran = user.check("-k", HANDSHAKE)
    assert (ran.status, (user.folder / "unit.xml").read_text()) == (0, earlier), ran


def test_a_file_that_cannot_be_imported_is_no_pass_if_its_fixture_leads_to_ours(user):
    user.write("conftest.py", "import pytest\n@pytest.fixture\ndef shop(mcp_target): pass")
    user.write("test_logic.py", "import absent\ndef test_it(tmp_path): pass")
    user.write("test_mine.py", "import absent\ndef test_it(shop): pass")
    ran = user.check("-k", HANDSHAKE)
    assert [item.id for item in ran.target().items if item.outcome == "missing"] == ["test_mine.py"], ran


def test_quick_keeps_the_checks_that_another_option_asks_for(user):
    listed = user.check("--quick", "--soak=1", "--client=typescript", "--collect-only").output
    assert all(name in listed for name in ("soak.same-answers", "client.lists[typescript")), listed
    assert not any(name in listed for name in ("client.lists\n", "::conditions.", "layer3")), listed


def test_an_option_whose_checks_are_not_selected_is_named(user):
    ran = user.check("-k", f"{HANDSHAKE} or inputs.search", "--soak=1", "--examples=1")
    assert ("--soak had no effect" in ran.output, "--examples had" in ran.output) == (True, False), ran


def test_a_test_that_times_out_names_the_tool(user):
    user.server("def run_echo(self, words): import time; time.sleep(3)")
    user.write(
        "test_mine.py",
        "import asyncio\nasync def test_it(mcp_client): await asyncio.wait_for(mcp_client.call_tool('echo', {'words': ''}), 1)",
    )
    user.check("-k", "test_it").target().fails("test.passes", "no reply to tools/call echo")

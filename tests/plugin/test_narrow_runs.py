"""A run starts only what its selection needs."""

import pytest
from support.fake import LEGACY, MODERN, Fake
from support.inside import judge, needs_the_new_stack

CALL = 'calls = [{ tool = "divide", arguments = { a = 9, b = 3 }, equals = 3 }]\n'
COUNTS = """
def started(self):
    with open("starts", "a") as starts:
        starts.write("x")
"""
TESTS = """
async def test_echo(mcp_client, mcp_target):
    assert (await mcp_client.call_tool("echo", {"words": mcp_target.name})).content[0].text == "fake"

def test_revisions(mcp_target):
    assert len(mcp_target.revisions) == 5
"""
DIES_OF_DISCOVER = """
revisions = LEGACY
def on_line(self, line, client):
    if b"server/discover" in line:
        self.exit(1)
    return super().on_line(line, client)
"""


@pytest.mark.parametrize("server", ["", "revisions = LEGACY"], ids=["current", "old"])
@pytest.mark.parametrize("selected", ["calls.declared", "test_echo"])
def test_one_test_or_call_starts_the_server_once(project, server, selected):
    needs_the_new_stack(selected == "test_echo" and not server)
    project.server(COUNTS + server)
    project.configure(CALL)
    if selected == "test_echo":
        project.write("test_mine.py", TESTS)
    ran = project.check("-k", selected)
    assert (ran.status, (project.folder / "starts").read_text()) == (0, "x"), ran
    assert list(ran.target().facts.revisions) == [LEGACY[-1] if server else MODERN]


def test_a_test_that_asks_still_learns_every_revision(project):
    project.server()
    project.configure()
    project.write("test_mine.py", TESTS)
    assert project.check("-k", "test_revisions").status == 0


@pytest.mark.parametrize("selected", ["calls.declared", "test_echo"])
def test_a_failed_handshake_keeps_its_cause(project, selected):
    needs_the_new_stack(selected == "test_echo")
    project.server(DIES_OF_DISCOVER)
    project.configure(CALL)
    project.write("test_mine.py", TESTS)
    assert project.check("-k", selected).target().cause.check == "handshake.discover-tolerated"


def test_quick_leaves_out_clients_and_conditions_and_is_partial(project):
    project.server()
    project.configure(CALL)
    ran = project.check("--quick")
    assert (ran.status, ran.result["partial"]) == (0, True), ran
    outcomes = {item.check: item.outcome for item in ran.target().items}
    assert outcomes["client.connects"] == outcomes["overlap.all-answered"] == "deselected"
    assert outcomes["calls.declared"] == "passed"
    assert outcomes["discover.named-to-old-clients"] == "skipped"
    assert ran.target().layers["layer3"] == "not_run"


def test_revision_is_partial_and_stays_in_the_rerun_line(project):
    project.server()
    project.configure(CALL.replace("equals = 3", "equals = 4"))
    ran = project.check("--quick", "--revision", LEGACY[2])
    assert f"--revision={LEGACY[2]}" in ran.target().cause.rerun
    assert {item.outcome for item in ran.target().items if item.check == "stateless.new-connection"} == {"deselected"}
    refused = project.check("--revision", "2025")
    assert (refused.status, LEGACY[0] in refused.output) == (4, True)


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("revision", [LEGACY[0], LEGACY[-1], MODERN])
def test_a_healthy_server_has_no_finding_in_any_one_revision(transport, revision):
    needs_the_new_stack(revision == MODERN)
    judged = judge(type("Healthy", (Fake,), {"transport": transport}), options={"revision": revision})
    assert (judged.verdict, judged.findings, judged.facts.revisions) == ("passed", [], {revision: revision}), judged
    judged.passes("handshake.revision-spoken")


@pytest.mark.parametrize("revision", [LEGACY[0], MODERN])
def test_a_revision_that_the_server_lacks_is_not_its_fault(revision):
    class Old(Fake):
        revisions = LEGACY[2:]

    judged = judge(Old, "handshake.completes", options={"revision": revision})
    judged.fails("handshake.revision-spoken", saying=f"it speaks {LEGACY[3]}, {LEGACY[2]}")
    assert judged.verdict == "error"


def test_our_own_modules_are_not_rewritten_by_pytest(project):
    project.server()
    project.configure()
    project.write("conftest.py", "import mcp_layers.engine.probe as ours\nprint('loaded by', type(ours.__loader__).__name__)")
    assert "loaded by SourceFileLoader" in project.check("-s", "-k", "ping.answered").output

"""What only a server's log, or the list of processes, can show."""

import sys

import pytest
from support.fake import Fake
from support.inside import judge, needs_the_new_stack
from support.project import TESTS

TWICE = """
    from {module} import {kind}
    server = {kind}("orchard")
    for _ in range({times}):
        @server.tool()
        def count_the_apples_and_the_pears() -> int: return 1
        @server.resource("orchard://trees")
        def trees() -> str: return "none"
    server.run()
"""


def run(project, only):
    settings = {"command": ["{python}", "server.py"], "env": {"PYTHONPATH": str(TESTS)}}
    return judge(None, only, options={"folder": project.folder}, **settings)


@pytest.mark.parametrize(("module", "kind"), [("fastmcp", "FastMCP"), ("mcp.server.mcpserver", "MCPServer")])
def test_an_sdk_that_was_given_a_name_twice_is_quoted(project, module, kind):
    needs_the_new_stack(kind == "MCPServer")
    project.write("server.py", TWICE.format(module=module, kind=kind, times=2))
    judged = run(project, "server.registers-all")
    judged.fails("server.registers-all", saying="already exists", severity="warning")
    assert [finding.subject for finding in judged.findings] == ["count_the_apples_and_the_pears", "orchard://trees"]


def test_what_a_tool_logs_about_its_own_data_is_not_taken_for_it():
    class Talks(Fake):
        def started(self):
            self.log("Registered tools: 2")

        def tools_call(self, *arguments):
            self.log("Resource already exists: bucket")
            return super().tools_call(*arguments)

    calls = [{"tool": "divide", "arguments": {"a": 1, "b": 2}}]
    judge(Talks, "server.registers-all", "calls.declared", calls=calls).passes("server.registers-all", "calls.declared")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows orphans")
def test_a_process_that_outlives_the_server_is_named(project):
    project.server("def started(self): import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)")
    judged = run(project, "stdio.exits-with-stdin")
    assert judged.findings == [judged.fails("stdio.leaves-no-process", saying="sleep 600", severity="warning")]


def test_a_process_that_follows_the_server_is_not(project):
    follows = "subprocess.Popen(['sh', '-c', 'cat; sleep 0.2'], stdin=subprocess.PIPE)"
    project.server(f"def started(self): import subprocess; self.child = {follows}")
    run(project, "stdio.exits-with-stdin").passes("stdio.leaves-no-process")

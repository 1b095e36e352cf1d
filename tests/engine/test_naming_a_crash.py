"""A server that has crashed is said to have crashed, whatever else follows from that."""

import json
import sys

import pytest
from support.fake import LEGACY, Fake
from support.inside import judge
from support.web import Reply, already_running

ECHO = [{"tool": "echo", "arguments": {"words": "hi"}, "equals": "hi"}]


class Web(Fake):
    transport, revisions = "http", LEGACY


def wedged_by(trigger):
    """Its process runs on, as when the task that serves sessions has died."""

    class Wedged(Web):
        is_wedged = False

        def on_http(self, request, web):
            if self.is_wedged:
                return Reply(500, b"Internal Server Error")
            reply = web.handle(request)
            self.is_wedged = trigger in request.body
            return reply

    return Wedged


def test_a_server_that_discover_breaks_is_not_said_to_take_one_client():
    judged = judge(wedged_by(b"server/discover"), "handshake.*", "server.*", "client.*", calls=ECHO)
    judged.fails("handshake.discover-tolerated", "crashes on it", "error")
    assert judged.cause.check == "handshake.discover-tolerated" and not judged.of("server.many-clients"), judged


def test_a_server_that_an_old_handshake_breaks_is_not_said_to_take_one_client():
    judged = judge(wedged_by(LEGACY[0].encode()), "handshake.*", "server.*")
    judged.fails("server.stays-up", "has stopped serving after initialize", "error")
    assert not judged.of("server.many-clients"), judged


def test_a_server_that_starts_only_once_is_not_said_to_take_one_client():
    starts = []

    class Once(Fake):
        def on_line(self, line, client):
            if self not in starts:
                starts.append(self)
            return super().on_line(line, client) if self is starts[0] else self.exit(1)

    judged = judge(Once, "handshake.*", "server.*")
    judged.fails("server.stays-up", "does not start again, even alone")
    assert not judged.of("server.many-clients"), judged


def test_last_words_on_stdout_are_no_banner(project):
    project.write(
        "dying.py",
        """
        import json, sys
        for line in sys.stdin:
            asked = json.loads(line)
            if asked.get("method") == "tools/call":
                sys.exit(print("Fatal: the index is corrupt") or 3)
            tools = [{"name": "echo", "inputSchema": {"type": "object"}}]
            result = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "d", "version": "1"}}
            if "id" in asked:
                print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result | {"tools": tools}}), flush=True)
        """,
    )
    judged = judge(
        None, "calls.declared", "stdio.stdout-*", command=[sys.executable, str(project.folder / "dying.py")], calls=ECHO
    )
    assert judged.findings == [judged.fails("server.stays-up", "the index is corrupt")]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trigger", "named"), [(b'"id":92', '"id":92'), (b"tools/call", "tools/call echo"), (b"initialize", "initialize")]
)
def test_ending_a_server_that_was_already_running_is_an_error(trigger, named):
    class Frail(Web):
        def on_http(self, request, web):
            if trigger in request.body:
                self.exit(1)
            return web.handle(request)

    with already_running(Frail()) as url:
        judged = judge(None, "calls.declared", "jsonrpc.bad-input", url=url, calls=ECHO)
    assert named in judged.fails("server.stays-up", "has to be started again", "error").message


def test_a_session_that_is_lost_only_for_the_sdk_client_is_reported():
    calls = []

    class Forgetful(Web):
        def on_http(self, request, web):
            if b"tools/call" in request.body:
                calls.append(request)
                if len(calls) == 2:
                    return Reply(404, json.dumps({"error": "no session"}).encode())
            return web.handle(request)

    judge(Forgetful, "calls.declared", "client.calls", calls=ECHO).fails("client.calls", "the FastMCP client", "error")


def test_a_running_server_that_ends_just_after_the_last_answer(project):
    class Late(Web):
        def run_echo(self, words):
            self.stop_serving()
            return super().run_echo(words)

    with already_running(Late()) as url:
        calls = 'calls = [{ tool = "echo", arguments = { words = "a" } }]'
        project.write("mcp-layers.toml", f'[targets.late]\nurl = "{url}"\n{calls}')
        ran = project.check("-k", "calls.declared")
    assert ran.status == 1 and "tools/call echo" in ran.target().fails("server.stays-up").message

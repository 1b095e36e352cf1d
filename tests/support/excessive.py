"""Servers that send too much, or too little. Run one with `python -m support.excessive NAME [PORT]`."""

import itertools
import sys
import threading
import time

from support.fake import LEGACY, Fake, text, tool
from support.hosts import main
from support.web import JSON, STREAM, Reply

MEGABYTE = b"x" * 2**20
NOTICE = b'{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'


class OnCall(Fake):
    """Behaves until a tool is called."""

    revisions = LEGACY[-1:]

    def on_line(self, line, client):
        if b"tools/call" not in line:
            return super().on_line(line, client)
        for chunk in self.chunks():
            self.write(chunk)
        return None

    def on_http(self, request, web):
        return Reply(200, self.chunks(), self.headers) if b"tools/call" in request.body else web.handle(request)


class FloodsStdout(OnCall):
    def chunks(self):
        return itertools.repeat(b"DEBUG still here\n" * 1000)


class FloodsStdoutFromTheStart(Fake):
    def started(self):
        while True:
            self.write(b"DEBUG still here\n" * 1000)


class FloodsWithMessages(OnCall):
    def chunks(self):
        return itertools.repeat((NOTICE + b"\n") * 1000)


class FloodsBetweenRequests(Fake):
    revisions = LEGACY[-1:]

    def notified(self, message, client):
        threading.Thread(target=lambda: [self.write(NOTICE + b"\n") for _ in itertools.count()], daemon=True).start()


class FloodsStderr(OnCall):
    def chunks(self):
        while True:
            self.log("ERROR " + "x" * 100_000)


class EndlessLine(OnCall):
    def chunks(self):
        return itertools.repeat(MEGABYTE)


class EndlessBody(EndlessLine):
    transport, headers = "http", JSON


class EndlessEvent(EndlessLine):
    transport, headers = "http", STREAM


class EndlessStream(OnCall):
    transport, headers = "http", STREAM

    def chunks(self):
        return itertools.repeat(b"data: %s\n\n" % NOTICE * 100)


class EndlessComments(EndlessStream):
    def chunks(self):
        return itertools.repeat(b": keep-alive\n\n" * 1000)


class Drips(OnCall):
    def chunks(self):
        while True:
            yield b" "
            time.sleep(0.05)


class DripsOverHttp(Drips):
    transport, headers = "http", JSON


class EndlessList(Fake):
    revisions, pages = LEGACY[-1:], itertools.count()

    def tools_list(self, params, client):
        page = next(self.pages)
        return {
            "tools": [*self.tools * (page == 0), *(tool(f"t{page}_{n}", safe=False) for n in range(100))],
            "nextCursor": str(page),
        }


class NestsDeeply(Fake):
    def run_echo(self, words):
        return text("NESTED")

    def encode(self, message):
        return super().encode(message).replace(b'"NESTED"', b"[" * 10_000 + b"]" * 10_000)


class NeverReads(Fake):
    def started(self):
        threading.Event().wait()


class StopsReading(Fake):
    revisions = LEGACY[-1:]

    def notified(self, message, client):
        threading.Event().wait()


class ExplodingReferences(Fake):
    doubling = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": {"type": "string"}}
    listed = tool("search", words={"$ref": "#/$defs/d0"})
    listed["inputSchema"]["$defs"] = doubling
    tools = [*Fake.tools, listed]


class ExplodingPattern(Fake):
    words = {"type": "string", "pattern": r"^(a+)+\1$"}
    tools = [Fake.tools[0], tool("echo", words="string") | {"outputSchema": {"type": "object", "properties": {"words": words}}}]

    def run_echo(self, words):
        return text(words) | {"structuredContent": {"words": "a" * 200 + "!"}}


class BacktrackingPattern(ExplodingPattern):
    """Only an engine that backtracks, as Python's does, is held up."""

    words = {"type": "string", "pattern": "^(a+)+$"}
    tools = [Fake.tools[0], tool("echo", words="string") | {"outputSchema": {"type": "object", "properties": {"words": words}}}]


class ExplodingOutputReferences(ExplodingPattern):
    output = {"type": "object", "properties": {"words": {"$ref": "#/$defs/d0"}}, "$defs": ExplodingReferences.doubling}
    tools = [Fake.tools[0], tool("echo", words="string") | {"outputSchema": output}]


SERVERS = {
    name: kind for name, kind in dict(globals()).items() if getattr(kind, "__module__", "") == __name__ and name != "OnCall"
}


def configuration(name, timeout=2):
    http = 'args = ["{port}"]\nurl = "http://127.0.0.1:{port}/mcp"' * (SERVERS[name].transport == "http")
    return f"""
[targets.{name}]
command = ["{{python}}", "-m", "support.excessive", "{name}"]
timeout = {timeout}
startup_timeout = 5
{http}
calls = [{{ tool = "echo", arguments = {{ words = "hi" }}, equals = "hi" }}]
"""


if __name__ == "__main__":
    main(SERVERS[sys.argv.pop(1)])

"""The HTTP transports of the fake server."""

import base64
import contextlib
import json
import queue
import secrets
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from support.fake import MODERN, PREFIX, Client, Exit, Refusal

STREAM = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
JSON = {"Content-Type": "application/json"}


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: object
    body: bytes

    @property
    def message(self):
        with contextlib.suppress(ValueError):
            if isinstance(value := json.loads(self.body), dict):
                return value
        return {}


@dataclass
class Reply:
    status: int
    body: object = b""
    """Bytes, or an iterator of them for a stream."""
    headers: dict = field(default_factory=dict)


class Web:
    def __init__(self, fake):
        self.fake, self.sessions, self.outboxes = fake, {}, []

    def handle(self, request):
        named = [request.headers.get("Origin", "//localhost"), f"//{request.headers.get('Host', 'localhost')}"]
        if any(urlsplit(name).hostname not in ("localhost", "127.0.0.1", "mcp.example.invalid") for name in named):
            return Reply(403)
        return self.older(request) if self.fake.transport == "sse" else self.streamable(request)

    def event(self, message):
        return b"event: message\ndata: %s\n\n" % self.fake.encode(message)

    def refusal(self, request, status, code, why):
        response = self.fake.refuse(request.message.get("id"), Refusal(code, why), Client(None))
        return Reply(status, self.fake.encode(response), dict(JSON))

    def streamable(self, request):
        fake, message, session_id = self.fake, request.message, request.headers.get("Mcp-Session-Id")
        keeps_sessions = fake.uses_sessions and fake.revisions != [MODERN]
        version = request.headers.get("MCP-Protocol-Version")
        if request.path != fake.path:
            return Reply(404)
        if request.method == "DELETE" and keeps_sessions:
            return Reply(200 if self.sessions.pop(session_id, None) else 404)
        if request.method != "POST":
            return Reply(405)
        client, headers = Client(None, version or "2025-03-26"), {}
        if fake.is_modern(message):
            if "id" in message and (wrong := self.wrong_header(request)):
                return self.refusal(request, 400, -32020, f"{wrong} differs from the body")
        elif message.get("method") != "initialize":
            if version and version not in fake.revisions:
                return self.refusal(request, 400, -32600, "Unsupported version")
            if version == MODERN and "id" in message:
                return self.refusal(request, 400, -32602, "_meta is missing")
            if keeps_sessions and version != MODERN and not (client := self.sessions.get(session_id)):
                return self.refusal(request, 404 if session_id else 400, -32600, "No such session")
        ahead = []
        own = Client(ahead.append, client.revision, client.capabilities)
        response = fake.receive(request.body, own)
        if response is None and not ahead:
            return Reply(202)
        if message.get("method") == "initialize" and keeps_sessions and "result" in response:
            headers["Mcp-Session-Id"] = secrets.token_hex(8)
            self.sessions[headers["Mcp-Session-Id"]] = own
        if (fake.streams or ahead) and not own.status:
            primer = [f"id: {secrets.token_hex(4)}\ndata:\n\n".encode()] * (own.revision == "2025-11-25")
            return Reply(200, iter([*primer, *map(self.event, [*ahead, *filter(None, [response])])]), STREAM | headers)
        return Reply(own.status or 200, fake.encode(response), JSON | headers)

    def wrong_header(self, request):
        method, params = request.message.get("method"), request.message.get("params") or {}
        due = {"MCP-Protocol-Version": (params.get("_meta") or {}).get(f"{PREFIX}protocolVersion"), "Mcp-Method": method}
        if method in ("tools/call", "prompts/get", "resources/read"):
            due["Mcp-Name"] = params.get("name") or params.get("uri")
        for name, value in due.items():
            given = request.headers.get(name, "")
            if given.startswith("=?base64?"):
                given = base64.b64decode(given.removeprefix("=?base64?").removesuffix("?=")).decode()
            if value is not None and given != value:
                return name
        return ""

    def older(self, request):
        inbox = f"{self.fake.path}/inbox"
        if (request.method, request.path) == ("GET", self.fake.path):
            outbox, key = queue.Queue(), secrets.token_hex(8)
            self.outboxes.append(outbox)
            self.sessions[key] = Client(lambda message: outbox.put(self.event(message)))
            outbox.put(f"event: endpoint\ndata: {inbox}?{key}\n\n".encode())
            return Reply(200, iter(outbox.get, None), dict(STREAM))
        if (request.method, request.path) != ("POST", inbox) or request.query not in self.sessions:
            return Reply(404)
        self.fake.on_line(request.body, self.sessions[request.query])
        return Reply(202)


def listen(fake, port, on_exit):
    """An HTTP server that is bound, and not yet serving."""
    web = Web(fake)

    class Handler(BaseHTTPRequestHandler):
        def body(self):
            if "Transfer-Encoding" not in self.headers:
                return self.rfile.read(int(self.headers.get("Content-Length") or 0))
            chunks = []
            while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                chunks.append(chunk)
            return b"".join(chunks)

        def serve(self):
            url = urlsplit(self.path)
            try:
                reply = fake.on_http(Request(self.command, url.path, url.query, self.headers, self.body()), web)
            except Exit as ending:
                return on_exit(ending.args[0])
            with contextlib.suppress(OSError):
                self.send_response(reply.status)
                for header in reply.headers.items():
                    self.send_header(*header)
                self.end_headers()
                for chunk in [reply.body] if isinstance(reply.body, bytes) else reply.body:
                    self.wfile.write(chunk)
            return None

        do_GET = do_POST = do_DELETE = do_OPTIONS = serve

        def log_message(self, *_):
            pass

    class Listener(ThreadingHTTPServer):
        request_queue_size = 128

        def server_close(self):
            for outbox in web.outboxes:
                outbox.put(None)
            super().server_close()

    return Listener(("127.0.0.1", port), Handler)


@contextlib.contextmanager
def already_running(fake):
    """Serve a fake that the product has not started, and give its URL. The port closes when the fake exits."""

    def stop(status=None):
        listener.shutdown()
        listener.server_close()

    listener, fake.stop_serving = listen(fake, 0, stop), stop
    threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{listener.server_port}{fake.path}"
    finally:
        stop()

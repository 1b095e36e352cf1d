"""A server without faults, on the standard library alone. A test overrides one thing in it, to provoke one fault."""

import json
from dataclasses import dataclass, field

LEGACY = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"]
MODERN = "2026-07-28"
PREFIX = "io.modelcontextprotocol/"
IDENTITY = {"name": "fake", "version": "1"}
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
JSON_TYPES = {
    "string": (str,),
    "number": (int, float),
    "integer": (int,),
    "boolean": (bool,),
    "array": (list,),
    "object": (dict,),
}


class Refusal(Exception):
    """Raise it for a JSON-RPC error."""

    def __init__(self, code, message, data=None, status=None):
        self.code, self.message, self.data, self.status = code, message, data, status


class Exit(BaseException):
    pass


@dataclass
class Client:
    """One session, or one request from 2026-07-28 on."""

    send: object
    """Sends a message to the client, ahead of the response."""
    revision: str = ""
    capabilities: dict = field(default_factory=dict)
    status: int | None = None
    """The HTTP status that the last refusal asked for."""


def tool(name, safe=True, **properties):
    """Each property is a JSON type or a whole schema, and all are required."""
    fields = {
        key: {"type": kind, "description": f"The {key}."} if isinstance(kind, str) else kind for key, kind in properties.items()
    }
    return {
        "name": name,
        "description": f"Does {name}.",
        "inputSchema": {"type": "object", "properties": fields, "required": list(fields)},
        "annotations": {"readOnlyHint": safe, "openWorldHint": False},
    }


def text(words, is_error=False):
    return {"content": [{"type": "text", "text": str(words)}], "isError": is_error}


class Fake:
    transport = "stdio"
    revisions = [*LEGACY, MODERN]
    path = "/mcp"
    uses_sessions = True
    streams = False
    """Answers each POST with an event stream."""
    page_size = 100
    capabilities = {"tools": {}, "resources": {}, "prompts": {}}
    tools = [tool("divide", a="number", b="number"), tool("echo", words="string")]
    resources = [{"uri": "notes://first", "name": "first"}]
    templates = [{"uriTemplate": "notes://{name}", "name": "note"}]
    prompts = [{"name": "greet", "arguments": [{"name": "who", "required": True}]}]

    # The host sets these two.
    log = None
    write = None
    """Writes bytes to stdout."""

    def started(self):
        pass

    def input_ended(self):
        self.exit(0)

    def exit(self, status):
        raise Exit(status)

    def run_divide(self, a, b):
        try:
            return text(a / b)
        except ArithmeticError as error:
            return text(f"Cannot divide: {error}", is_error=True)

    def run_echo(self, words):
        return text(words)

    # Requests: `tools/call` is handled by tools_call, and so on.

    def initialize(self, params, client):
        known, asked = [revision for revision in self.revisions if revision != MODERN], params.get("protocolVersion")
        if not known:
            raise Refusal(-32022, f"This server speaks only {MODERN}", {"supported": [MODERN], "requested": asked}, 400)
        client.revision, client.capabilities = asked if asked in known else known[-1], params.get("capabilities", {})
        return {"protocolVersion": client.revision, "capabilities": self.capabilities, "serverInfo": IDENTITY}

    def server_discover(self, params, client):
        return {"supportedVersions": [MODERN], "capabilities": self.capabilities}

    def ping(self, params, client):
        return {}

    def logging_setLevel(self, params, client):
        if params.get("level") not in LOG_LEVELS:
            raise Refusal(-32602, "No such level")
        return {}

    def page(self, key, entries, params):
        starts = {f"from-{at}": at for at in range(len(entries))}
        if "cursor" in params and params["cursor"] not in starts:
            raise Refusal(-32602, "No such cursor")
        start = starts.get(params.get("cursor"), 0)
        following = f"from-{start + self.page_size}"
        return {key: entries[start : start + self.page_size]} | ({"nextCursor": following} if following in starts else {})

    def tools_list(self, params, client):
        return self.page("tools", self.tools, params)

    def resources_list(self, params, client):
        return self.page("resources", self.resources, params)

    def resources_templates_list(self, params, client):
        return self.page("resourceTemplates", self.templates, params)

    def prompts_list(self, params, client):
        return self.page("prompts", self.prompts, params)

    def tools_call(self, params, client):
        """Runs the method run_NAME. A tool without one says "done"."""
        name, arguments = params.get("name"), params.get("arguments") or {}
        listed = next((one for one in self.tools if one["name"] == name), None)
        if not listed:
            raise Refusal(-32602, f"Unknown tool: {name}")
        schema = listed["inputSchema"]
        for key in schema.get("required", ()):
            kinds = JSON_TYPES.get(str(schema.get("properties", {}).get(key, {}).get("type")))
            if key not in arguments or (kinds and type(arguments[key]) not in kinds):
                return text(f"Bad or missing {key}", is_error=True)
        run = getattr(self, f"run_{name}", lambda **_: text("done"))
        return run(**{key: value for key, value in arguments.items() if key in schema.get("properties", {})})

    def resources_read(self, params, client):
        if params.get("uri") not in [resource["uri"] for resource in self.resources]:
            raise Refusal(-32602 if client.revision == MODERN else -32002, "No such resource")
        return {"contents": [{"uri": params["uri"], "text": "Buy milk."}]}

    def prompts_get(self, params, client):
        listed = next((one for one in self.prompts if one["name"] == params.get("name")), None)
        given = params.get("arguments") or {}
        if not listed or any(one.get("required") and one["name"] not in given for one in listed.get("arguments", ())):
            raise Refusal(-32602, "No such prompt, or an argument is missing")
        return {"messages": [{"role": "user", "content": {"type": "text", "text": f"Greet {given.get('who')}."}}]}

    # JSON-RPC

    def receive(self, data, client):
        """Bytes in, and the response out, if one is due."""
        try:
            message = json.loads(data)
        except ValueError:
            return self.refuse(None, Refusal(-32700, "That is not JSON", status=400), client)
        if isinstance(message, list) and message and client.revision == "2025-03-26":
            return [response for one in message if (response := self.respond(one, client))] or None
        return self.respond(message, client)

    def respond(self, message, client):
        client.status = None
        if not isinstance(message, dict) or message.get("jsonrpc") != "2.0" or not {"method", "result", "error"} & message.keys():
            id = message.get("id") if isinstance(message, dict) else None
            return self.refuse(id, Refusal(-32600, "That is not a request", status=400), client)
        if "method" not in message or "id" not in message:
            return self.notified(message, client)
        try:
            return {"jsonrpc": "2.0", "id": message["id"], "result": self.result(message, client)}
        except Refusal as refusal:
            return self.refuse(message["id"], refusal, client)

    def notified(self, message, client):
        """Also gets the client's responses."""

    def refuse(self, id, refusal, client):
        client.status = refusal.status
        error = {"code": refusal.code, "message": refusal.message} | ({"data": refusal.data} if refusal.data else {})
        return {"jsonrpc": "2.0", "id": id, "error": error}

    def is_modern(self, message):
        params = message.get("params")
        stated = isinstance(params, dict) and any(key.startswith(PREFIX) for key in params.get("_meta") or ())
        only = self.revisions == [MODERN] or message.get("method") == "server/discover"
        return MODERN in self.revisions and message.get("method") != "initialize" and (stated or only)

    def result(self, request, client):
        method, params, modern = request["method"], request.get("params", {}), self.is_modern(request)
        if not (isinstance(method, str) and isinstance(params, dict)):
            raise Refusal(-32600, "That is not a request", status=400)
        if modern:
            self.read_meta(params.get("_meta") or {}, client)
        family = method.partition("/")[0]
        offered = {"completion": "completions"}.get(family, family) in self.capabilities
        basic = ("server/discover", "subscriptions/listen") if modern else ("initialize", "ping")
        handler = getattr(self, method.replace("/", "_"), None) if (offered and "/" in method) or method in basic else None
        if not handler:
            raise Refusal(-32601, "Method not found", status=404 if modern else None)
        result = handler(params, client)
        return self.modern_result(method, result) if modern else result

    def read_meta(self, meta, client):
        if not {f"{PREFIX}protocolVersion", f"{PREFIX}clientCapabilities"} <= meta.keys():
            raise Refusal(-32602, "_meta is incomplete", status=400)
        if (asked := meta[f"{PREFIX}protocolVersion"]) != MODERN:
            raise Refusal(-32022, "Unsupported version", {"supported": self.revisions, "requested": asked}, 400)
        client.revision, client.capabilities = MODERN, meta[f"{PREFIX}clientCapabilities"]

    def modern_result(self, method, result):
        cacheable = method.endswith(("/list", "/discover", "/read"))
        hints = {"ttlMs": 0, "cacheScope": "private"} if cacheable else {}
        return {"resultType": "complete", "_meta": {f"{PREFIX}serverInfo": IDENTITY}} | hints | result

    def encode(self, message):
        return json.dumps(message, ensure_ascii=False).encode("utf-8", "backslashreplace")

    # Transports

    def on_line(self, line, client):
        if (response := self.receive(line, client)) is not None:
            client.send(response)

    def on_http(self, request, web):
        """Return a web.Reply. `web` has the usual handling, and the sessions."""
        return web.handle(request)

"""A server that starts at once: stdio, or HTTP on the port given. faults.json, in its working folder, says what it gets wrong."""

import base64
import json
import os
import socket
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FAULTS = json.loads(Path("faults.json").read_text())
NUMBERS = {name: {"type": "number", "description": "A number."} for name in "ab"}
SCHEMA = {"type": "object", "properties": NUMBERS, "required": ["a", "b"]}
TOOLS = {"add": lambda a, b: a + b, "multiply": lambda a, b: a * b}


def call(name, arguments, request):
    text = str(TOOLS[name](**arguments) + (name in FAULTS.get("wrong", [])))
    if port := FAULTS.get("hang"):
        socket.create_connection(("127.0.0.1", port)).recv(1)
    if FAULTS.get("echo"):
        login = base64.b64decode(request.headers["X-Login"].split()[1]).decode()
        text = f"{request.path} {login} {request.headers} {os.environ['SERVICE_TOKEN']} {os.environ['DATABASE_URL']} {sys.argv}"
        print(text, file=sys.stderr, flush=True)
    return {"content": [{"type": "text", "text": FAULTS.get("say", text)}]}


def answer(body, request=None):
    try:
        message = json.loads(body)
        method, params = message["method"], message.get("params", {})
    except (ValueError, KeyError, TypeError):
        return {"jsonrpc": "2.0", "id": None, "error": {"code": -32600, "message": "Invalid request"}}
    if "id" not in message:
        return None
    description = FAULTS.get("say", "Works out the result from two numbers, and returns it as text.")
    results = {
        "initialize": lambda: {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": FAULTS.get("say", "adder"), "version": os.environ.get("SERVICE_TOKEN", "1")},
        },
        "ping": dict,
        "tools/list": lambda: {
            "tools": [{"name": n, "description": f"{n}: {description}", "inputSchema": SCHEMA} for n in TOOLS]
        },
        "tools/call": lambda: call(params["name"], params["arguments"], request),
    }
    try:
        outcome = {"result": results[method]()} if method in results else {"error": {"code": -32601, "message": "No such method"}}
    except (KeyError, TypeError):
        outcome = {"error": {"code": -32602, "message": "Invalid parameters"}}
    return {"jsonrpc": "2.0", "id": message["id"], **outcome}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = answer(self.rfile.read(int(self.headers.get("Content-Length", 0))), self)
        self.send_response(200 if reply else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode() if reply else b"")

    def do_GET(self):
        self.send_error(405)


if sys.argv[1:]:
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
for line in sys.stdin.buffer:
    if reply := answer(line):
        print(json.dumps(reply), flush=True)

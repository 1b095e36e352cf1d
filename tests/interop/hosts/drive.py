"""Runs Codex or Gemini CLI on one server, against a mock model that calls each tool once, and prints the model's last request.

Its arguments are the host, the folder that it is installed in, an empty folder, and the server's command.
"""

import json
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Codex:
    program = "@openai/codex/bin/codex.js"
    arguments = ["exec", "--skip-git-repo-check", "Call each tool."]

    def prepare(self, home, address, server):
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(f"""
            model = "mock"
            model_provider = "mock"
            tool_output_token_limit = 10000  # as for the models that it knows
            check_for_update_on_startup = false
            web_search = "disabled"
            analytics.enabled = false
            feedback.enabled = false
            model_providers.mock = {{ name = "mock", base_url = "{address}", env_key = "MOCK_KEY", wire_api = "responses" }}
            mcp_servers.shop = {{ command = {json.dumps(server[0])}, args = {json.dumps(server[1:])}, required = true }}
        """)
        return {"MOCK_KEY": "dummy"}

    def events(self, request):
        items = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}]
        if not any(item.get("type") == "function_call_output" for item in request["input"]):
            groups = [group for group in request["tools"] if "shop" in group.get("name", "")]
            call = {"type": "function_call", "arguments": "{}"}
            items = [
                call | {"namespace": group["name"], "name": tool["name"], "call_id": tool["name"]}
                for group in groups
                for tool in group["tools"]
            ]
        done = [{"type": "response.output_item.done", "item": item} for item in items]
        return [*done, {"type": "response.completed", "response": {"id": "mock"}}]


class Gemini:
    program = "@google/gemini-cli/bundle/gemini.js"
    arguments = ["-m", "gemini-2.5-flash", "-p", "Call each tool."]

    def prepare(self, home, address, server):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False},
            "telemetry": {"enabled": False},
            "mcpServers": {"shop": {"command": server[0], "args": server[1:], "trust": True}},
        }
        (home / ".gemini").mkdir()
        (home / ".gemini/settings.json").write_text(json.dumps(settings))
        return {"GOOGLE_GEMINI_BASE_URL": address, "GEMINI_API_KEY": "dummy", "GEMINI_CLI_TRUST_WORKSPACE": "true"}

    def events(self, request):
        parts = [{"text": "Done."}]
        if not any("functionResponse" in part for content in request["contents"] for part in content["parts"]):
            names = [tool["name"] for group in request["tools"] for tool in group["functionDeclarations"]]
            parts = [{"functionCall": {"name": name, "args": {}}} for name in names if name.startswith("mcp_shop")]
        return [{"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]}]


def main(name, installed, home, *server):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "a host runs only where there is nothing but loopback"
    host, requests = {"codex": Codex, "gemini-cli": Gemini}[name](), []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            kind, body = "application/json", json.dumps({"totalTokens": 1})
            if "countTokens" not in self.path:
                requests.append(request)
                kind, body = "text/event-stream", "".join(f"data: {json.dumps(event)}\n\n" for event in host.events(request))
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    env = {"HOME": home, **host.prepare(Path(home), f"http://127.0.0.1:{model.server_port}", server)}
    command = [shutil.which("node"), Path(installed, "node_modules", host.program), *host.arguments]
    subprocess.run(command, cwd=home, env=env, stdin=subprocess.DEVNULL, stdout=sys.stderr, timeout=300, check=True)
    print(json.dumps(requests[-1]))


main(*sys.argv[1:])

"""The real TypeScript and Java SDKs, which install themselves on the first run."""

import asyncio
import os
import shutil
import threading

import pytest
from mcp_layers.clients.witnesses import client
from mcp_layers.clients.witnesses.install import installed
from mcp_layers.clients.witnesses.sdk import release_named
from mcp_layers.config.load import Configuration
from mcp_layers.config.mistakes import BadConfig
from mcp_layers.engine.findings import Policy
from mcp_layers.report.clients import rows as client_rows
from mcp_layers.runtime.backend import Workspace
from support.fake import Fake, text, tool
from support.inside import judge
from support.web import Reply, listen

pytestmark = pytest.mark.skipif(
    not (os.environ.get("CI") or all(map(shutil.which, ("npm", "mvn", "javac")))), reason="it needs Node.js, Maven and a JDK"
)

TS_1, TS_2, JAVA_1, JAVA_2 = (str(release_named(name)) for name in ("typescript@1", "typescript", "java@1", "java"))
ECHO = {"tool": "echo", "arguments": {"words": "西湖"}, "equals": "西湖"}
DECLARED = {
    "calls": [ECHO, {"tool": "divide", "arguments": {"a": 1, "b": 0}, "error": "zero"}],
    "reads": [{"uri": "notes://first", "contains": "milk"}],
    "prompts": [{"name": "greet", "arguments": {"who": "Ann"}, "contains": "Ann"}],
}


class Legacy(Fake):
    revisions = ["2024-11-05", "2025-11-25"]


class Web(Legacy):
    transport = "http"


def outcomes(judged, name):
    return [item.outcome for item in judged.items if item.id.endswith(f"[{name}]")]


def by_node(request):
    return request.headers.get("User-Agent") == "node"


@pytest.mark.parametrize(
    ("transport", "clients"), [("stdio", [TS_1, JAVA_1]), ("http", [TS_2, JAVA_2]), ("sse", [TS_1, TS_2, JAVA_2])]
)
def test_a_sound_server_suits_them(transport, clients):
    class Guarded(Legacy):
        page_size = 1

        def on_http(self, request, web):
            return web.handle(request) if request.headers.get("X-Api-Key") == "sesame" else Reply(401)

    Guarded.transport = transport
    headers = {} if transport == "stdio" else {"X-Api-Key": "sesame"}
    judged = judge(Guarded, "client.*", clients=clients, headers=headers, **DECLARED)
    assert [outcomes(judged, name) for name in clients] == [["passed"] * 3] * len(clients), judged


def test_a_login_in_the_url_reaches_them():
    class Guarded(Web):
        def on_http(self, request, web):
            return web.handle(request) if request.headers.get("Authorization") == "Basic bWU6cEBzcw==" else Reply(401)

    with listen(Guarded(), 0, None) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        judged = judge(None, "client.connects", clients=[TS_2], url=f"http://me:p%40ss@127.0.0.1:{listener.server_port}/mcp")
        listener.shutdown()
    assert outcomes(judged, TS_2) == ["passed"], judged


def test_a_refused_listing_is_narrowed_to_the_tool_and_the_keyword():
    schema = {"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string", "pattern": "(?P<n>b)"}}}

    class Server(Web):
        tools = [tool(f"tool_{number}", words="string") for number in range(20)]
        tools[7]["outputSchema"] = schema
        tools[12]["inputSchema"]["additionalProperties"] = {"type": "string"}

    judged = judge(Server, "client.lists", clients=["typescript@1", "java@1.1.5"])
    judged.fails(
        "client.lists", saying=rf"{TS_1}.*tools/list.*tool_7, whose outputSchema/properties/b/pattern is [\s\S]*SyntaxError"
    )
    judged.fails("client.lists", saying=r"java@1\.1\.5.*tool_12, whose inputSchema/additionalProperties is [\s\S]*lang\.Boolean")
    assert [finding.subject for finding in judged.findings] == ["typescript@1 tools/list tool_7", "java@1 tools/list tool_12"]


def test_a_refusal_does_not_pass_for_the_declared_error():
    class Server(Legacy):
        tools = [
            tool("when") | {"outputSchema": {"type": "object", "properties": {"v": {"format": "date-time"}}}},
            tool("fails") | {"outputSchema": {"type": "object", "properties": {"v": {"nullable": True}}}},
        ]

        def run_when(self):
            return text("now") | {"structuredContent": {"v": "2026-01-02T03:04:05"}}

        def run_fails(self):
            return text("no", is_error=True)

    judged = judge(Server, "client.calls", clients=["typescript"], calls=[{"tool": "when"}, {"tool": "fails", "error": True}])
    judged.fails("client.calls", saying=rf'{TS_2}\) refuses the result of when[\s\S]*must match format "date-time"')
    judged.fails("client.calls", saying=r'does not send the call of fails[\s\S]*"nullable" cannot be used')


def test_they_repeat_only_what_may_be_repeated():
    made = []

    class Server(Web):
        tools = [*Fake.tools, tool("pay", safe=False), tool("drop", safe=False)]

        def tools_call(self, params, client):
            made.append(params["name"])
            return super().tools_call(params, client)

    judge(Server, "calls.declared", "client.calls", clients=["typescript"], calls=[{"tool": "pay", "once": True}, ECHO])
    assert made == ["pay", "echo", "echo", "echo"]


def test_the_same_expectations_hold():
    class Server(Web):
        def on_http(self, request, web):
            reply = web.handle(request)
            if by_node(request):
                reply.body = reply.body.replace(b"milk", b"tea").replace("西湖".encode(), b"?")
            return reply

    judged = judge(Server, "client.calls", clients=["typescript"], **DECLARED)
    assert [finding.subject for finding in judged.findings] == ["typescript@2 echo", "typescript@2 notes://first"], judged


def test_a_call_that_hangs_is_diagnosed(monkeypatch):
    monkeypatch.setattr(client, "OWN_SECONDS", 2)

    class Server(Web):
        def on_http(self, request, web):
            if request.message.get("method") == "tools/call" and by_node(request):
                threading.Event().wait(30)
            return web.handle(request)

    judged = judge(Server, "client.calls", clients=["typescript"], calls=[ECHO | {"timeout": 2}])
    judged.fails("client.calls", saying=rf"no response through .*{TS_2}.*though it does through ours")


def test_a_client_that_cannot_connect_is_quoted():
    class Server(Fake):
        revisions = ["2026-07-28"]

    judged = judge(Server, "client.connects", clients=["typescript@1"])
    judged.fails("client.connects", saying=rf"{TS_1}\) cannot connect[\s\S]*McpError[\s\S]*does not ask by default")


def test_a_death_is_blamed_on_the_request_that_caused_it():
    class Server(Legacy):
        def respond(self, message, client):
            # Only Java's ids are strings.
            if message.get("method") == "tools/list" and isinstance(message["id"], str):
                self.exit(7)
            return super().respond(message, client)

    judge(Server, "client.lists", clients=["java"]).fails("server.stays-up", saying="status 7 on tools/list")


@pytest.mark.parametrize(("status", "check"), [(401, "auth.credentials-accepted"), (429, "http.rate-limit-ends")])
@pytest.mark.long
def test_being_turned_away_does_not_blame_the_server(status, check):
    class Server(Web):
        def on_http(self, request, web):
            return Reply(status) if by_node(request) or "Java" in request.headers.get("User-Agent", "") else web.handle(request)

    judged = judge(Server, "client.connects", clients=[TS_1, TS_2, JAVA_2])
    assert (judged.verdict, {one.check for one in judged.findings if one.severity == "error"}) == ("error", {check}), judged


def test_they_are_given_the_address_that_users_have_and_not_where_it_redirects():
    class Mounted(Web):
        path = "/mcp/"

        def on_http(self, request, web):
            return Reply(307, headers={"Location": "/mcp/"}) if request.path == "/mcp" else web.handle(request)

    judged = judge(Mounted, "client.connects", path="/mcp", clients=[TS_2, JAVA_2])
    assert (outcomes(judged, TS_2), outcomes(judged, JAVA_2)) == (["passed"], ["failed"]), judged


def test_a_session_may_expire_while_another_client_has_its_turn(monkeypatch):
    monkeypatch.setattr("mcp_layers.clients.http.EXPIRY_SECONDS", 0.1)

    class Forgetful(Web):
        def on_http(self, request, web):
            if b'"initialize"' in request.body:
                web.sessions.clear()
            return web.handle(request)

    judged = judge(Forgetful, "lists.served", "client.connects", "client.lists", clients=[TS_1, JAVA_2, TS_2])
    assert [finding for finding in judged.findings if finding.check.startswith("client.")] == [], judged


def test_the_command_and_its_reports(project):
    project.server('revisions = ["2025-11-25"]\ntools = [tool("a") | {"outputSchema": {"type": "object", "id": "a"}}]')
    project.configure('clients = ["typescript@2"]\nseverity = { "typescript.*" = "note" }')
    ran = project.check("--client", "typescript@1", "--client", "typescript", "-k", "client", "--markdown", "out.md")
    rows = [line.split() for line in ran.output.splitlines() if line.startswith(("client ", "fastmcp ", "typescript@"))]
    assert [row[:3] for row in rows] == [
        ["client", "connect", "list"],
        ["fastmcp", "passed", "passed"],
        [TS_2, "passed", "passed"],
        [TS_1, "passed", "FAILED"],
    ], ran
    assert "--client=typescript@1" in ran.target().cause.rerun
    assert f"| `{TS_1}` | passed | FAILED | not run |" in (project.folder / "out.md").read_text(encoding="utf-8")


def test_the_table_has_a_result_that_the_fastmcp_client_refuses_in_layer_3():
    class Misfit(Fake):
        tools = [tool("count") | {"outputSchema": {"type": "object", "required": ["number"]}}]

        def run_count(self):
            return {"content": [], "structuredContent": {}}

    judged = judge(Misfit, "client.connects", "adapter.*", clients=[TS_2], policy=Policy(keep_going=True))
    assert client_rows([judged.target])[0].words == ["passed", "not run", "FAILED"], judged


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("go", "no client. Choose from java, typescript"),
        *((f"java@{version}", "a major version or an exact one") for version in ("", "1.1", "latest", "1.1.5 -x", "../1", "١")),
        ("typescript@3", "are 1 and 2"),
    ],
)
def test_a_name_that_means_no_release(tmp_path, name, said):
    with pytest.raises(BadConfig, match=said):
        Configuration({"targets": {"a": {"command": ["a"], "clients": [name]}}}, "file", tmp_path)


def test_a_missing_node_is_an_error_that_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    judged = judge(Legacy, "client.connects", clients=["typescript"])
    judged.fails("client.installed", saying="Install Node.js")
    assert judged.verdict == "error"
    assert outcomes(judge(Legacy, "client.connects", clients=["typescript"], optional=True), TS_2) == ["skipped"]


def test_a_failed_download_leaves_nothing_and_uses_the_projects_registry(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / ".npmrc").write_text(f"offline=true\ncache={tmp_path / 'npm'}\n")
    judged = judge(Legacy, "client.connects", clients=["typescript"], options={"folder": tmp_path})
    judged.fails("client.installed", saying=r"could not be installed, because npm failed: .*cache[\s\S]*registry settings")
    assert (judged.verdict, list(tmp_path.glob("cache/mcp-layers/clients/*"))) == ("error", [])


def test_two_runs_install_once_and_later_ones_need_no_npm(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("npm_config_prefer_offline", "true")
    release, progress = release_named("typescript"), [[], []]

    async def both():
        return await asyncio.gather(*(installed(release, Workspace(tmp_path, lines.append)) for lines in progress))

    folder, other = asyncio.run(both())
    assert folder == other and (folder / "node_modules/@modelcontextprotocol/client").is_dir()
    assert [lines[0].split()[0] for lines in progress] == ["installing", "waiting"]
    assert not any("installing" in line for line in progress[1])
    monkeypatch.setenv("PATH", "")
    assert asyncio.run(both()) == [folder, folder]


@pytest.mark.long
def test_what_an_sdk_could_not_read_on_stdio_is_in_the_evidence():
    class Spaced(Fake):
        def encode(self, message):
            return b"\n" + super().encode(message)

    found = judge(Spaced, "client.connects", clients=["java"], timeout=2, startup_timeout=2).fails("client.connects", "java")
    assert found.evidence.exchanges[-1].received[0].startswith("\n{")

"""What init makes of a folder or of a client's file, before it starts anything."""

import json
import os
import subprocess
import sys
import tomllib

import pytest
from mcp_layers.cli.init import find_drafts, go, java, node, python
from mcp_layers.cli.init.draft import Draft, Refused, render, uniquely_named
from mcp_layers.cli.init.sources import HOME
from mcp_layers.model.settings import Settings
from runtime.backends import write

SERVER = "from fastmcp import FastMCP\nmcp = FastMCP('x')\n"
RUNS = "if __name__ == '__main__':\n    mcp.run()\n"


def targets(drafts):
    written = tomllib.loads(render(uniquely_named(list(drafts))))
    Settings.model_validate(written)
    return written["targets"]


def detected(kind, folder, files):
    (target,) = targets(kind.drafts(write(folder, files))).values()
    return target


@pytest.fixture(autouse=True)
def no_active_environment(monkeypatch):
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "API_KEY"):
        monkeypatch.delenv(name, raising=False)


# A stand-in for the SDK shows which code the command reaches, without the seconds that the real one takes to load.
SDK = {"sdk/fastmcp.py": "class FastMCP:\n def __init__(s, *a, **k): s.tools = []\n def run(s, *a, **k): print('ran', s.tools)"}
SCRIPT = '[project]\nname = "shop"\n[project.scripts]\nshop-admin = "shop.admin:main"\nshop-mcp = "shop.app:main"'


@pytest.mark.parametrize(
    ("files", "printed"),
    [
        ({"app.py": SERVER + RUNS, "helper.py": RUNS}, "ran []"),
        ({"app.py": SERVER}, "ran []"),
        ({"tools/服务.py": "\ufeff" + (SERVER + RUNS).replace("\n", "\r\n")}, "ran []"),
        ({"app.py": SERVER, "main.py": "from app import mcp\nmcp.tools = [1]\n" + RUNS}, "ran [1]"),
        (
            {"src/shop/__init__.py": "", "src/shop/app.py": SERVER, "src/shop/__main__.py": "from .app import mcp\nmcp.run()"},
            "ran []",
        ),
        (
            {
                "pyproject.toml": SCRIPT,
                "src/shop/__init__.py": "from .app import main as app",
                "src/shop/app.py": SERVER + "def main(): print('script')",
            },
            "script",
        ),
        ({"app.py": SERVER + RUNS.replace("run()", "run('http', port=int(unknown))")}, "ran []"),
    ],
    ids=["script", "no main", "Windows file", "separate main", "package", "console script", "unknown port"],
)
def test_a_python_server_is_started_its_own_way(tmp_path, files, printed):
    target = detected(python, tmp_path / "project", files)
    path = os.pathsep.join([str(write(tmp_path, SDK) / "sdk"), target.get("env", {}).get("PYTHONPATH", "")])
    command = [word.replace("{python}", sys.executable) for word in target["command"]]
    assert (
        subprocess.check_output(command, cwd=tmp_path / "project", env=os.environ | {"PYTHONPATH": path}, text=True).strip()
        == printed
    )


@pytest.mark.parametrize(
    ("call", "url"),
    [("run(transport='http', port=9000, path='/x')", "http://127.0.0.1:9000/x"), ("run('sse')", "http://127.0.0.1:8000/sse")],
)
def test_a_python_server_with_a_fixed_address_is_reached_there(tmp_path, call, url):
    assert detected(python, tmp_path, {"app.py": SERVER + RUNS.replace("run()", call)})["url"] == url


def test_the_projects_own_interpreter_is_used(tmp_path, monkeypatch):
    files = {"app.py": SERVER + RUNS, "tests/test_app.py": "", ".venv/bin/python": "", ".venv/lib/sdk_server.py": SERVER + RUNS}
    assert detected(python, tmp_path, files) == {"command": [".venv/bin/python", "app.py"]}
    unit = detected(python, tmp_path, {".venv/lib/python3.12/site-packages/pytest/__init__.py": ""})["unit"]
    assert unit["command"][:3] == [".venv/bin/python", "-m", "pytest"]

    monkeypatch.setattr("shutil.which", lambda name: name)
    target = detected(python, tmp_path, {"uv.lock": ""})
    assert (target["build"][:2], target["command"]) == (["uv", "sync"], ["uv", "run", "python", "app.py"])
    assert target["unit"]["command"][:4] == ["uv", "run", "--with", "pytest"]


STDIO = "new StdioServerTransport()"
TSCONFIG = '{ // built\n "compilerOptions": {"outDir": "./build",},}'


@pytest.mark.parametrize(
    ("package", "files", "command"),
    [
        ({"bin": {"tool": "cli.js", "tool-mcp": "dist/mcp.js"}}, {}, ["node", "dist/mcp.js"]),
        ({"scripts": {"start": "node lib/go.js"}}, {}, ["node", "lib/go.js"]),
        ({"main": "index.js"}, {"app.mjs": STDIO}, ["node", "app.mjs"]),
        ({"scripts": {"build": "tsc"}}, {"src/index.ts": STDIO, "tsconfig.json": TSCONFIG}, ["node", "build/index.js"]),
        ({}, {"src/index.ts": STDIO, "src/server.test.ts": STDIO}, ["npx", "--yes", "tsx", "src/index.ts"]),
    ],
)
def test_a_node_server_is_found(tmp_path, package, files, command):
    package = json.dumps(package | {"dependencies": {"@modelcontextprotocol/sdk": "1"}})
    target = detected(node, tmp_path, files | {"package.json": package})
    assert (target["command"], target.get("url"), target.get("unit")) == (command, None, None)


@pytest.mark.parametrize(
    ("script", "runs"),
    [
        ('echo "Error: no test specified" && exit 1', None),
        ("echo 'No tests; yet' && exit 0", None),
        ("true", None),
        ("echo testing && jest", 0),
        ("vitest", 1),
        ("vitest --run", 0),
    ],
)
def test_a_node_test_script_counts_if_it_runs_something_and_gets_no_flag_twice(tmp_path, script, runs):
    package = json.dumps({"bin": "app.js", "scripts": {"test": script}, "dependencies": {"@modelcontextprotocol/sdk": "1"}})
    unit = detected(node, tmp_path, {"package.json": package}).get("unit")
    assert (unit and unit["command"].count("--run")) == runs


@pytest.mark.parametrize(
    ("other", "built"),
    [("cmd/mcp-client", "."), ("testdata/server", "."), ("tools/gen", "."), ("cmd/mcp-server", "./cmd/mcp-server")],
)
def test_a_go_helper_is_not_taken_for_the_server(tmp_path, other, built):
    mains = dict.fromkeys(["main.go", f"{other}/main.go"], "package main\nfunc main() {}")
    assert detected(go, tmp_path, {"go.mod": "github.com/modelcontextprotocol/go-sdk", **mains})["build"][-1] == built


def test_a_server_on_another_sdk_is_found(tmp_path):
    files = {"package.json": '{"dependencies": {"tmcp": "1"}}', "app.js": "new StdioTransport(server).listen()"}
    assert detected(node, tmp_path, files)["command"] == ["node", "app.js"]
    files = {"go.mod": "module shop\nrequire github.com/ThinkInAIXYZ/go-mcp v0.2.0", "main.go": "package main\nfunc main() {}"}
    assert detected(go, tmp_path, files)["command"][0].startswith("{tmp}/server")


def test_a_package_that_only_runs_a_published_program_is_no_server(tmp_path):
    package = '{"name": "shop-mcp", "bin": "run.js", "optionalDependencies": {"shop-mcp-linux-x64": "1"}}'
    assert not list(node.drafts(write(tmp_path, {"package.json": package})))


def test_a_node_server_on_http_is_told_its_port(tmp_path):
    package = '{"dependencies": {"@modelcontextprotocol/sdk": "1"}, "scripts": {"test": "vitest"}}'
    target = detected(node, tmp_path, {"package.json": package, "pnpm-lock.yaml": "", "app.js": "app.listen(process.env.PORT)"})
    assert (target["env"], target["url"]) == ({"PORT": "{port}"}, "http://127.0.0.1:{port}/mcp")
    assert target["unit"]["command"][:4] == ["pnpm", "run", "test", "--run"]


def test_the_server_among_maven_modules_is_found(tmp_path):
    starter, plugin = "<artifactId>spring-ai-starter-mcp-server</artifactId>", "<artifactId>spring-boot-maven-plugin</artifactId>"
    files = {
        "pom.xml": "<packaging>pom</packaging><modules></modules>" + starter,
        "web/pom.xml": f"{plugin}<!-- {starter} -->",
        "apps/tools/pom.xml": f"<artifactId>tools</artifactId>{starter}{plugin}",
    }
    found = targets(java.drafts(write(tmp_path, files)))
    assert {name: (target["module"], target["ignore"]) for name, target in found.items()} == {"tools": ("apps/tools", ["unit.*"])}


def test_the_projects_inside_a_folder_are_not_taken_for_its_own(tmp_path):
    inner = {"a/pyproject.toml": "", "a/app.py": SERVER + RUNS, "b/package.json": "{}", "b/app.js": STDIO}
    write(tmp_path, inner | {"package.json": '{"name": "@modelcontextprotocol/all"}'})
    assert [*python.drafts(tmp_path), *node.drafts(tmp_path)] == []


BOOT = 'plugins {\n  id("org.springframework.boot")\n}\n'
SDK_JAR = "implementation 'io.modelcontextprotocol.sdk:mcp:1'\n"


@pytest.mark.parametrize(
    ("scripts", "module"),
    [
        ({".": BOOT}, None),
        ({".": "plugins { id 'java' }"}, None),
        ({".": BOOT.replace(")", ") apply false"), "tools": SDK_JAR, "apps/server": BOOT}, "apps/server"),
        ({"web": BOOT, "mcp": SDK_JAR + "plugins { id 'application' }", "buildSrc": BOOT + SDK_JAR}, "mcp"),
    ],
)
def test_a_gradle_project_is_named_with_its_servers_module(tmp_path, monkeypatch, scripts, module):
    monkeypatch.setattr("shutil.which", lambda name: name)
    files = {f"{folder}/build.gradle": script for folder, script in scripts.items()}
    files |= {f"{folder}/src/test/java/ToolsTest.java": "" for folder in scripts}
    target = detected(java, tmp_path, files | {"settings.gradle": ""})
    assert target == {"gradle": ".", **({"module": module} if module else {})}


def test_go_gets_a_build(tmp_path):
    main = "package main\nfunc main() {}"
    files = {
        "go.mod": "github.com/modelcontextprotocol/go-sdk",
        "cmd/a/main.go": main,
        "cmd/server/main.go": main,
        "a_test.go": "",
    }
    target = detected(go, tmp_path / "go", files)
    assert (target["build"][-1], target["build"][-2:-1]) == ("./cmd/server", target["command"])


def imported(folder, content, name="mcp.json", said=None):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps({"mcpServers": content}).encode())
    return find_drafts(folder, folder / name, ([] if said is None else said).append)


VS_CODE = """{
  // 工作区
  "inputs": [{"id": "api-key", "type": "promptString"}],
  "servers": {
    "my tools": {"command": "node", "args": ["${workspaceFolder}/a.js", 5], /* ! */ "env": {"A": "${env:B}", "DEBUG": true}},
    "remote": {"type": "sse", "url": "http://127.0.0.1:1/events", "headers": {"Authorization": "Bearer ${input:api-key}"},},
  },
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_vs_code_file_is_read_with_its_comments_and_variables(tmp_path, encoding):
    assert targets(imported(tmp_path, VS_CODE.replace("\n", "\r\n").encode(encoding), ".vscode/mcp.json")) == {
        "my-tools": {"command": ["node", "./a.js", "5"], "env": {"A": "${B}", "DEBUG": "true"}, "optional": True},
        "remote": {
            "url": "http://127.0.0.1:1/events",
            "headers": {"Authorization": "Bearer ${API_KEY}"},
            "transport": "sse",
            "optional": True,
        },
    }


SECRET = "q7Zr2Lw9Xk4Tn8Vb3Hs6Jd1Mf5"


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "x", "env": {"API_KEY": SECRET}},
        {"command": "x", "env": {"DATABASE_URL": f"postgres://me:{SECRET}@db/shop"}},
        {"command": "x", "env": {"HEADERS": json.dumps({"Authorization": f"Bearer {SECRET}", "Version": "2"})}},
        {"command": "x", "env": {"GH": f"ghp_{SECRET}"}},
        {"command": "x", "env": {"API_KEY": SECRET}, "args": [SECRET]},
        {"command": "x", "args": ["--api-key", SECRET]},
        {"command": "x", "args": [f"--password=a&{SECRET}"]},
        {"command": "x", "args": ["run", "-e", f"SLACK_TOKEN={SECRET}", "image"]},
        {"command": "x", "args": ["--header", f"X-Api-Key: {SECRET}"]},
        {"command": "x", "args": [f"Server=db;Password={SECRET};User=me"]},
        {"command": "x", "args": ["mcp-remote", f"https://example.com/s/{SECRET}/mcp"]},
        {"url": f"https://example.com/mcp?user=me&api_key={SECRET}&page=1"},
        {"url": f"https://example.com/s/{SECRET}/mcp"},
        {"url": "https://example.com/mcp", "headers": {"Authorization": f"Bearer {SECRET}"}},
    ],
)
def test_a_secret_becomes_a_variable_that_restores_it(tmp_path, entry):
    (draft,) = imported(tmp_path, {"shop": entry})
    text = render([draft])
    assert SECRET not in text
    restored = json.dumps(draft.settings)
    for name, value in draft.variables.items():
        restored = restored.replace(f"${{{name}}}", value)
    settings = json.loads(restored)
    settings["command"], *settings["args"] = settings.get("command", [None])
    assert {key: settings[key] for key in entry} == entry


def test_what_is_no_secret_stays_and_two_secrets_get_two_names(tmp_path):
    plain = {"TOKEN_URL": "https://example.com/token", "USE_AUTH": "true", "GOOGLE_CREDENTIALS": "/keys/me.json", "PORT": "80"}
    servers = {"a": {"command": "x", "env": {"API_KEY": "one", **plain}}, "b": {"command": "x", "env": {"API_KEY": "two"}}}
    found = targets(imported(tmp_path, servers))
    assert (found["a"]["env"], found["b"]["env"]) == ({"API_KEY": "${API_KEY}", **plain}, {"API_KEY": "${B_API_KEY}"})


def test_an_entry_that_cannot_be_used_is_named_and_the_rest_are_kept(tmp_path):
    said = []
    odd = {"off": {"command": "x", "disabled": True}, "ws": {"url": "ws://x"}, "args": {"command": "x", "args": "y"}, "text": "x"}
    found = targets(imported(tmp_path, odd | {"a.b": {"command": "npx -y 'a b'"}, "a b": {"command": "y"}}, said=said))
    assert found == {"a-b": {"command": ["npx", "-y", "a b"]}, "a-b-2": {"command": ["y"]}}
    assert [line.partition(":")[0] for line in said] == list(odd)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{\n"servers": {,}', "not JSON: line 2"),
        (b"[]", "not a JSON object"),
        (b"{}", "no server under"),
        (b'{"\xe9": 1}', "not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(tmp_path, content, message):
    with pytest.raises(Refused, match=message):
        imported(tmp_path, content)


CODEX = """
model = "any"

[mcp_servers.local]
command = "~/bin/shop"
args = ["--data=~/shop", "~", "a~/b"]
cwd = "~/shop"
env = { MODE = "test" }
startup_timeout_sec = 90

[mcp_servers.remote]
url = "http://127.0.0.1:1/mcp"
bearer_token_env_var = "API_KEY"
http_headers = { X-Region = "eu" }
env_http_headers = { X-Team = "TEAM" }

[mcp_servers.off]
command = "x"
enabled = false
"""
ZED = """{"context_servers": { // mine
  "new": {"source": "custom", "command": "node", "args": ["a.js"], "env": {"A": "$API_KEY", "B": "pa$WORD"}},
  "old": {"command": {"path": "node", "args": ["b.js"], "env": null}, "settings": {}},
  "extension": {"settings": {}},
}}"""
OPENCODE = """{"mcp": {
  "local": {"type": "local", "command": ["node", "{env:HOME}/a.js"], "environment": {"A": "{file:~/keys/api-key}"}},
  "remote": {"type": "remote", "url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer {env:API_KEY}"}}
}}"""
REMOTE = {"url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer ${API_KEY}"}, "optional": True}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            ".codex/config.toml",
            CODEX,
            {
                "local": {
                    "command": [f"{HOME}/bin/shop", f"--data={HOME}/shop", HOME, "a~/b"],
                    "cwd": f"{HOME}/shop",
                    "env": {"MODE": "test"},
                    "startup_timeout": 90,
                },
                "remote": REMOTE | {"headers": REMOTE["headers"] | {"X-Region": "eu", "X-Team": "${TEAM}"}},
            },
        ),
        (
            ".zed/settings.json",
            ZED,
            {
                "new": {"command": ["node", "a.js"], "env": {"A": "${API_KEY}", "B": "pa$WORD"}, "optional": True},
                "old": {"command": ["node", "b.js"]},
            },
        ),
        (
            "opencode.jsonc",
            OPENCODE,
            {"local": {"command": ["node", "${HOME}/a.js"], "env": {"A": "${API_KEY}"}, "optional": True}, "remote": REMOTE},
        ),
    ],
    ids=["Codex", "Zed", "opencode"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_other_clients_files_are_read_with_their_variables(tmp_path, name, content, expected, encoding):
    assert targets(imported(tmp_path, content.replace("\n", "\r\n").encode(encoding), name)) == expected


@pytest.mark.parametrize(
    ("theirs", "ours", "mentioned"),
    [
        ({"disabled_tools": ["wipe"], "tool_timeout_sec": 120}, {"deny": ["wipe"], "timeout": 120}, ""),
        ({"disabledTools": ["wipe"], "startup_timeout_ms": 90_000}, {"deny": ["wipe"], "startup_timeout": 90}, ""),
        ({"excludeTools": ["wipe"], "timeout": 30_000}, {"deny": ["wipe"]}, "`timeout` is left out"),
        ({"enabled_tools": ["read"], "disabled_tools": []}, {}, "only the tools in `enabled_tools`"),
    ],
)
def test_a_clients_limits_are_kept_or_mentioned(tmp_path, theirs, ours, mentioned):
    [draft] = imported(tmp_path, {"shop": {"command": "shop", **theirs}})
    assert targets([draft]) == {"shop": {"command": ["shop"], **ours}}
    assert [mentioned in warning for warning in draft.warnings] == ([True] if mentioned else [])


def test_a_stated_type_outranks_the_look_of_the_address(tmp_path):
    entry = {"type": "http", "url": "http://127.0.0.1:1/sse", "command": "left over"}
    assert targets(imported(tmp_path, {"a": entry})) == {"a": {"url": entry["url"], "transport": "http"}}


def test_broken_toml_is_refused_with_its_line(tmp_path):
    with pytest.raises(Refused, match=r"not TOML.*line 2.*NO-BREAK SPACE"):
        imported(tmp_path, "[mcp_servers.a]\ncommand =\xa01\n".encode(), "config.toml")


def test_what_a_server_says_stays_text():
    odd = 'a"\n[targets.evil]\u2028\x7f'
    schema = {"type": "object", "properties": {odd: {"const": odd}}, "required": [odd]}
    text = render([Draft("a", {"command": ["x"]}, tools=[{"name": odd}, {"name": '查"询', "inputSchema": schema}])])
    assert tomllib.loads(text) == {"targets": {"a": {"command": ["x"], "tools": ['查"询']}}}
    uncommented = "\n".join(line.removeprefix("# ") for line in text.splitlines() if not line.startswith("# T"))
    assert tomllib.loads(uncommented)["targets"]["a"]["calls"] == [{"tool": '查"询', "arguments": {odd: odd}, "contains": "..."}]


@pytest.mark.parametrize(
    ("package", "lock", "manager"),
    [
        ({"packageManager": "npm@10.9.0"}, "bun.lock", "npm"),
        ({"packageManager": "pnpm@9.1.0+sha512.abc"}, "package-lock.json", "pnpm"),
        ({"devEngines": {"packageManager": {"name": "yarn"}}}, "pnpm-lock.yaml", "yarn"),
        ({"packageManager": "unheard-of@1"}, "yarn.lock", "yarn"),
    ],
)
def test_the_package_manager_that_is_named_outranks_a_lock_file(tmp_path, package, lock, manager):
    package = json.dumps(package | {"bin": "a.js", "dependencies": {"@modelcontextprotocol/sdk": "1"}})
    target = detected(node, tmp_path, {"package.json": package, lock: ""})
    assert (target["build"][0][0], target["command"]) == (manager, ["node", "a.js"])


@pytest.mark.parametrize(
    ("login", "oauth", "mentioned"),
    [
        (
            {"oauth": {"clientId": "a", "callbackPort": 8080}},
            {"client_id": "a", "redirect_uri": "http://localhost:8080/callback"},
            "",
        ),
        ({"auth": {"CLIENT_ID": "${env:ID}", "CLIENT_SECRET": "hush"}}, {"client_id": "${ID}"}, "client_secret"),
        ({"oauth": {"enabled": True, "scope": "a b", "tokenUrl": "x"}}, {"scopes": ["a", "b"]}, "tokenUrl"),
        ({"scopes": ["a"], "oauth_resource": "api://shop"}, {"scopes": ["a"], "resource": "api://shop"}, ""),
        ({"oauth": {"redirectUri": "https://example.invalid/back"}}, True, "redirectUri"),
        ({"oauth": {}}, True, ""),
        ({"oauth": False}, None, ""),
        ({"oauth": {"enabled": False, "clientId": "a"}}, None, ""),
        ({"oauth": {}, "headers": {"Authorization": "Bearer ${A}"}}, None, "OAuth"),
        ({"headersHelper": "get-token"}, None, "headersHelper"),
    ],
)
def test_a_clients_login_is_kept_or_mentioned(tmp_path, login, oauth, mentioned):
    (draft,) = imported(tmp_path, {"shop": {"url": "http://127.0.0.1:1/mcp", **login}})
    assert (targets([draft])["shop"].get("oauth"), bool(draft.warnings)) == (oauth, bool(mentioned))
    assert mentioned in "".join(draft.warnings) and "hush" not in render([draft])

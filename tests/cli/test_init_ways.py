"""How init finds the way in which a project serves: its server.json, and its usage."""

import argparse
import json
import tomllib

import pytest
from mcp_layers.cli.init import find_drafts, run, server_json, usage
from mcp_layers.cli.init.draft import Refused
from support.project import TESTS


@pytest.mark.parametrize(
    ("output", "names"),
    [
        (
            "Usage:\n  server [command]\n\nAvailable Commands:\n  help    Help\n  serve   On HTTP\n  stdio   On stdio",
            ["stdio", "serve"],
        ),
        ("usage: -c [-h] [--log LOG] {migrate,serve} ...\n-c: error: the following arguments are required", ["serve"]),
        ("usage: python -m mcp_server [-h] {reset,stdio}", ["stdio"]),
        ("Usage: shop [options] [command]\n\nCommands:\n  mcp-server|m [options]  Start\n  mcp-install  Install", ["mcp-server"]),
        ("shop <command>\n\nCommands:\n  shop serve [port]  Start\n  shop drop <server>  Drop", ["serve"]),
        (" Usage: shop [OPTIONS] COMMAND\n╭─ Commands ─╮\n│ mcp     Serve │\n│ wipe    Wipe  │", ["mcp"]),
        ("usage: node server.js <wipe|stdio>", ["stdio"]),
        ("Usage: shop <command>\r\n\r\n\tserve\tStart it\r\n", ["serve"]),
        ("Unknown command.\nCommands: wipe, serve", ["serve"]),
        ("usage: shop [-h] [--transport {stdio,sse}] <server>\n  --mode stdio|mcp  How\n  -s, --serve  Serve", []),
        (
            "Usage:\n  mcp-server [command]\n\nCommands:\n  start   Wipe, serve\n          stdio too\n  reset-server  Wipe",
            [],
        ),
        ("Traceback (most recent call last):\n    serve\nNameError", []),
    ],
)
def test_only_a_subcommand_that_is_named_for_serving_is_taken(output, names):
    assert usage.subcommands(output) == names


def way(**package):
    return [{key: value for key, value in way.items() if value} for way in server_json.ways({"packages": [package]})]


def test_the_arguments_and_variables_of_a_server_json():
    arguments = [
        {"type": "positional", "value": "serve"},
        {"type": "named", "name": "--mode", "default": "local"},
        {"type": "named", "name": "--app.db", "value": "{dir}/{db}", "variables": {"dir": {"default": "data"}, "db": {}}},
        {"type": "named", "name": "--quiet", "format": "boolean", "value": "true"},
        {"type": "named", "name": "--write", "format": "boolean", "default": False},
        {"type": "named", "name": "--delete-all"},
        {"type": "positional", "value_hint": "target_dir", "is_required": True},
    ]
    variables = [{"name": "TOKEN", "isRequired": True}, {"name": "LEVEL", "default": "info"}, {"name": "PROXY"}]
    docker = [{"name": "--rm"}, {"name": "-e", "value": "KEY={key}", "variables": {"key": {"isRequired": True}}}]
    assert way(package_arguments=arguments, environmentVariables=variables, runtimeArguments=docker) == [
        {
            "args": ["serve", "--mode", "local", "--app.db=data/${DB}", "--quiet", "${TARGET_DIR}"],
            "env": {"TOKEN": "${TOKEN}", "LEVEL": "${LEVEL:-info}", "KEY": "${KEY}"},
        }
    ]


def test_only_a_local_address_is_taken_from_a_server_json():
    port = [{"type": "named", "name": "--port", "default": "3000"}]
    assert way(packageArguments=port, transport={"type": "streamable-http", "url": "http://localhost:{port}/mcp"}) == [
        {"args": ["--port", "{port}"], "url": "http://localhost:{port}/mcp"}
    ]
    for url in ("https://shop.invalid/mcp", "http://localhost.shop.invalid/", "http://localhost:1@shop.invalid/"):
        assert way(transport={"type": "streamable-http", "url": url}) == []


def test_a_server_json_without_source_is_refused(project):
    file = project.write("server.json", json.dumps({"remotes": [{"type": "sse", "url": "https://shop.invalid/sse"}]}))
    with pytest.raises(Refused, match="published package and address are never used"):
        find_drafts(project.folder, file, print)


# The text at its top makes init take it for a server, without the seconds that the real SDK takes to load.
PROGRAM = """
'''
from fastmcp import FastMCP()
'''
import argparse, os, sys
from support.fake import Fake
from support.hosts import main

if __name__ == "__main__":
    print(*sys.argv[1:], file=open("started", "a"))
    %s
    main(Fake)
"""
SUBCOMMANDS = "p = argparse.ArgumentParser(); s = p.add_subparsers(required=True, metavar='COMMAND'); "
SUBCOMMANDS += "s.add_parser('wipe', help='Wipe'); s.add_parser('stdio', help='Serve'); p.parse_args()"


@pytest.fixture
def init(project, monkeypatch, capsys):
    """Runs init in this process, and gives the target, what was printed, and the arguments of each start."""
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PYTHONPATH", str(TESTS))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "SHOP_TOKEN"):
        monkeypatch.delenv(name, raising=False)

    def init(before_serving, package=None, folder="."):
        project.write(f"{folder}/app.py", PROGRAM % before_serving)
        file = package and project.write(f"{folder}/server.json", json.dumps({"packages": [package]}))
        assert (
            run(argparse.Namespace(command=[], url=None, pytest_arguments=[], client_file=None if folder == "." else file)) == 0
        )
        (target,) = tomllib.loads((project.folder / "mcp-layers.toml").read_text("utf-8"))["targets"].values()
        return target, capsys.readouterr().out, set((project.folder / folder / "started").read_text().splitlines())

    return init


NEEDS_TOKEN = {"environmentVariables": [{"name": "SHOP_TOKEN", "isRequired": True}]}


def test_the_subcommand_that_serves_is_found_and_no_other_is_run(init):
    target, _, started = init(SUBCOMMANDS)
    assert (target["args"], target["tools"], started) == (["stdio"], ["divide", "echo"], {"", "--help", "stdio"})


@pytest.mark.parametrize(("folder", "starts"), [(".", {"", "go"}), ("servers/shop", {"go"})], ids=["found", "--from"])
def test_the_arguments_in_server_json_are_given_to_the_local_build(init, folder, starts):
    package = {"identifier": "published", "packageArguments": [{"type": "positional", "value": "go"}], **NEEDS_TOKEN}
    target, said, started = init("assert sys.argv[1:] == ['go']", package, folder)
    assert (target["command"], target["args"], target["tools"]) == (["{python}", "app.py"], ["go"], ["divide", "echo"])
    assert (started, "env" in target, "asks for SHOP_TOKEN" in said) == (starts, False, True)


def test_a_server_json_can_say_that_it_serves_on_http(init):
    port = {"type": "positional", "valueHint": "port", "default": "80"}
    package = {"packageArguments": [port], "transport": {"type": "streamable-http", "url": "http://127.0.0.1:{port}/mcp"}}
    target, _, _ = init("Fake.transport = 'http'", package)
    assert (target["args"], target["url"], target["tools"]) == (["{port}"], "http://127.0.0.1:{port}/mcp", ["divide", "echo"])


def test_a_list_that_the_server_says_is_short_is_not_written_in_silence(init, project):
    line = "Skipping tool pears: its schema is invalid"
    target, said, _ = init(f"print({line!r}, file=sys.stderr, flush=True)")
    assert target["tools"] == ["divide", "echo"]
    for text in (said, (project.folder / "mcp-layers.toml").read_text("utf-8")):
        assert "`tools` may be too short" in text and line in text


def test_when_nothing_answers_that_is_said_and_the_likeliest_way_is_written(init):
    target, said, _ = init(SUBCOMMANDS + "; sys.exit('no token was given')", NEEDS_TOKEN)
    assert (target["args"], target["env"], "tools" in target) == (["stdio"], {"SHOP_TOKEN": "${SHOP_TOKEN}"}, False)
    assert all(words in said for words in ("no token was given", "It did not answer", "environment: SHOP_TOKEN")), said

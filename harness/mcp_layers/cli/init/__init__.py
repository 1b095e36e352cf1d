"""Write a first mcp-layers.toml, for the server in this folder, for a command, or for the servers in a client's configuration."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mcp_layers.cli import BAD_USAGE
from mcp_layers.cli.init.draft import Draft, Refused, render, uniquely_named
from mcp_layers.cli.init.sources import read_data, relative
from mcp_layers.discovery import FILE_NAME

_CLIENT_FILES = (
    *(".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", "mcp.json"),
    *(".codex/config.toml", "opencode.json", "opencode.jsonc", ".zed/settings.json"),
)
_MOST_QUOTED = 10
_BY_HAND = f"""Run it in the server's own folder, give it the server's command after `--`, or write {FILE_NAME} by hand:

    [targets.server]
    command = ["python", "server.py"]"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [-- SERVER COMMAND]"
    parser.add_argument("--url", metavar="URL", help="the address of a server that is running, or that the command starts")
    help = "import the servers of a Claude, Codex, Cursor, opencode, VS Code or Zed file, or the arguments in a server.json"
    parser.add_argument("--from", dest="client_file", type=Path, metavar="FILE", help=help)


def run(arguments: Namespace) -> int:
    config = Path.cwd() / FILE_NAME
    try:
        if os.path.lexists(config):
            raise Refused(f"{FILE_NAME} already exists, and is left as it is. Move it away to start again.")
        drafts = uniquely_named(_drafts_for(arguments, config.parent))
        # It is complete without the tools, in case a server hangs and the user gives up.
        unproven = render(drafts)
        with config.open("x", encoding="utf-8") as file:
            file.write(unproven)
        silent = [draft.name for draft in drafts if not _prove(draft, config.parent)]
        config.write_text(render(drafts), "utf-8")
    except (Refused, OSError) as error:
        _say(f"mcp-layers init: {error}", sys.stderr)
        return BAD_USAGE
    _say(f"\nWrote {FILE_NAME}.")
    for draft in drafts:
        for warning in draft.warnings:
            _say(f"{draft.name}: {warning}")
    if names := sorted({name for draft in drafts for name in draft.variables if name not in os.environ}):
        _say(f"It holds no secret. Set these in your environment: {', '.join(names)}")
    _say(f"Next: make {', '.join(silent)} start, and run mcp-layers check" if silent else "Next: mcp-layers check")
    return 0


def _drafts_for(arguments: Namespace, folder: Path) -> list[Draft]:
    from mcp_layers.cli.init import client

    if arguments.pytest_arguments:
        raise Refused("it takes the options that --help lists, and a server's command after `--`")
    if not (arguments.command or arguments.url):
        return find_drafts(folder, arguments.client_file, _say)
    if arguments.client_file:
        raise Refused("give it either --from, or a command or an address")
    return [client.typed_draft(folder.name, arguments.command, arguments.url)]


def find_drafts(folder: Path, file: Path | None, say: Callable[[str], None]) -> list[Draft]:
    from mcp_layers.cli.init import client, server_json

    if file:
        file = file.expanduser()
        content = read_data(file)
        if not server_json.is_one(content):
            return client.drafts(content, file, folder, say)
        ways = [*server_json.ways(content), {}]
        if found := _projects(file.resolve().parent, folder, ways) or _projects(folder, folder, ways):
            return found
        raise Refused(
            f"found no server's source beside {file}. Its published package and address are never used, "
            f"because they are not the code that you have.\n{_BY_HAND}"
        )
    ways = [{}]
    try:
        ways += server_json.ways(read_data(folder / "server.json")) if (folder / "server.json").is_file() else []
    except Refused as reason:
        say(f"server.json is not used: {reason}")
    if found := _projects(folder, folder, ways):
        return found
    nearby = next((name for name in _CLIENT_FILES if (folder / name).is_file()), None)
    advice = f"To import the servers of {nearby}, run: mcp-layers init --from {nearby}" if nearby else _BY_HAND
    raise Refused(f"found no Maven, Gradle, Python, Node or Go server in {folder}.\n{advice}")


def _projects(project: Path, folder: Path, ways: list[dict[str, Any]]) -> list[Draft]:
    """The servers in `project`, for a configuration in `folder`."""
    from mcp_layers.cli.init import go, java, node, python

    found = [draft for kind in (java, python, node, go) for draft in kind.drafts(project)]
    for draft in found:
        draft.ways = ways
        if project != folder:
            paths = {"cwd": ".", **{key: draft.settings[key] for key in ("maven", "gradle") if key in draft.settings}}
            draft.settings |= {key: relative(project / path, folder) for key, path in paths.items()}
    return found


def _prove(draft: Draft, folder: Path) -> bool:
    """Whether it answered."""
    from mcp_layers.cli.init.proof import Proof
    from mcp_layers.model.problem import clip
    from mcp_layers.model.redaction import Redactor
    from mcp_layers.runtime.left_out import left_out

    lent = {name: value for name, value in draft.variables.items() if value is not None and name not in os.environ}
    redactor = Redactor()
    for value in lent.values():
        redactor.add(value)
    os.environ.update(lent)
    try:
        listing = Proof(draft, folder, lambda text: _say(f"{draft.name}: {redactor.text(text)}")).find()
    finally:
        for name in lent:
            del os.environ[name]
    draft.tools = redactor.data(listing.tools)
    if lines := list(dict.fromkeys(left_out(listing.log).values())):
        draft.warnings.append("Its log says that something was skipped or registered twice, so `tools` may be too short.")
        draft.warnings += [f"The log: {clip(redactor.text(line), 300)}" for line in lines[:_MOST_QUOTED]]
    if not listing.answered:
        draft.warnings.append("It did not answer, so its settings are not proven and its tools are not known.")
        if listing.problem:
            draft.notes.append(f"The last try: {clip(redactor.text(listing.problem), 300)}")
            draft.notes.append('If it lacks a variable, add it: env = { NAME = "${NAME}" }, or a dummy value in its place.')
    return listing.answered


def _say(text: str, stream: Any = None) -> None:
    from mcp_layers.report.text import plain

    print("\n".join(map(plain, text.split("\n"))), file=stream, flush=True)

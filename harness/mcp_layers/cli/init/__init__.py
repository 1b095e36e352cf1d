"""Write a first mcp-layers.toml, for the server in this folder or for those in a client's configuration."""

import os
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from mcp_layers.cli.init.draft import Draft, Refused, render, uniquely_named
from mcp_layers.discovery import FILE_NAME
from mcp_layers.model.problem import counted

_CLIENT_FILES = (".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json", "mcp.json")
_BY_HAND = f"""Run it in the server's own folder, or write {FILE_NAME} by hand. This is enough:

    [targets.server]
    command = ["python", "server.py"]"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--from", dest="client_file", type=Path, metavar="FILE", help="import the servers of a Claude, Cursor or VS Code file"
    )


def run(arguments: Namespace) -> int:
    config = Path.cwd() / FILE_NAME
    try:
        if os.path.lexists(config):
            raise Refused(f"{FILE_NAME} already exists, and is left as it is. Move it away to start again.")
        drafts = uniquely_named(_drafts(config.parent, arguments.client_file))
        # It is complete without the tools, in case a server hangs and the user gives up.
        with config.open("x", encoding="utf-8") as file:
            file.write(render(drafts))
        for draft in drafts:
            draft.tools = _discover(config, draft)
        config.write_text(render(drafts), "utf-8")
    except (Refused, OSError) as error:
        _say(f"mcp-layers init: {error}", sys.stderr)
        return 4
    _say(f"\nWrote {FILE_NAME}.")
    if names := sorted({name for draft in drafts for name in draft.variables if name not in os.environ}):
        _say(f"It holds no secret. Set these in your environment: {', '.join(names)}")
    _say("Next: mcp-layers check")
    return 0


def _drafts(folder: Path, client_file: Path | None) -> list[Draft]:
    from mcp_layers.cli.init import client, go, java, node, python

    if client_file:
        return client.drafts(client_file, folder, _say)
    if found := [draft for kind in (java, python, node, go) for draft in kind.drafts(folder)]:
        return found
    nearby = next((name for name in _CLIENT_FILES if (folder / name).is_file()), None)
    advice = f"To import the servers of {nearby}, run: mcp-layers init --from {nearby}" if nearby else _BY_HAND
    raise Refused(f"found no Maven, Gradle, Python, Node or Go server in {folder}.\n{advice}")


def _discover(config: Path, draft: Draft) -> list[dict[str, Any]]:
    from mcp_layers.model.redaction import Redactor
    from mcp_layers.plugin import standalone

    _say(f"{draft.name}: starting it, to list its tools")
    lent = {name: value for name, value in draft.variables.items() if value is not None and name not in os.environ}
    redactor = Redactor()
    for value in lent.values():
        redactor.add(value)
    os.environ.update(lent)
    try:
        tools: list[dict[str, Any]] = redactor.data(standalone.list_tools(config, draft.name))
    except standalone.CannotStart as error:
        _say(f"{draft.name}: its tools are not known: {redactor.text(str(error))}")
        return []
    finally:
        for name in lent:
            del os.environ[name]
    _say(f"{draft.name}: {counted(len(tools), 'tool')}")
    return tools


def _say(text: str, stream: Any = None) -> None:
    from mcp_layers.report.terminal import plain

    print("\n".join(map(plain, text.split("\n"))), file=stream, flush=True)

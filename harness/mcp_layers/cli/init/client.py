"""Imports the servers from the configuration of Claude, Cursor, VS Code and the clients that share their format."""

import json
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcp_layers.cli.init.draft import Draft, Refused
from mcp_layers.cli.init.secrets import Secrets, variable_name
from mcp_layers.cli.init.sources import read_json
from mcp_layers.model.settings import Target


def drafts(file: Path, folder: Path, say: Callable[[str], None]) -> list[Draft]:
    workspace = _workspace(file.resolve(), folder)
    found, secrets = [], Secrets()
    for name, entry in _servers(read_json(file), file, folder).items():
        try:
            draft = _draft(name, entry, workspace, folder)
            Target.model_validate(draft.settings)
        except Refused as reason:
            say(f"{name}: left out, because {reason}")
        except ValidationError as error:
            first = error.errors()[0]
            say(f"{name}: left out, because {'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}")
        else:
            secrets.take_out(draft)
            found.append(draft)
    if not found:
        raise Refused(f"{file} has no server that can be imported")
    return found


def _servers(content: dict[str, Any], file: Path, folder: Path) -> dict[str, Any]:
    def table(*keys: str) -> dict[str, Any]:
        value: Any = content
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, dict) else {}

    # The last two are in VS Code's settings.json and in ~/.claude.json.
    servers = table("mcpServers") | table("servers") | table("mcp", "servers") | table("projects", str(folder), "mcpServers")
    if not servers:
        raise Refused(f"{file} has no server under `mcpServers` or `servers`")
    return servers


def _workspace(file: Path, folder: Path) -> Path:
    """Where the client starts these servers: the project that the file belongs to, if it belongs to one."""
    if file.parent.name in (".vscode", ".cursor"):
        return folder if file.parents[1] == Path.home() else file.parents[1]
    return file.parent if file.name == ".mcp.json" else folder


def _draft(name: str, entry: Any, workspace: Path, folder: Path) -> Draft:
    if not isinstance(entry, dict):
        raise Refused("it is not an object")
    if entry.get("disabled") is True or entry.get("enabled") is False:
        raise Refused("it is disabled")
    for key, kind in (("args", list), ("env", dict), ("headers", dict), ("command", str), ("cwd", str)):
        if not isinstance(entry.get(key) or kind(), kind):
            raise Refused(f"its `{key}` is not {({list: 'a list', dict: 'an object', str: 'a string'})[kind]}")
    cwd = workspace / _text(entry.get("cwd") or ".", workspace, workspace)

    def text(value: Any) -> str:
        return _text(value, workspace, cwd)

    def texts(key: str) -> dict[str, str]:
        return {inner: text(value) for inner, value in (entry.get(key) or {}).items() if value is not None}

    draft = Draft(name, {})
    if entry.get("command"):
        command = [text(word) for word in [entry["command"], *(entry.get("args") or [])]]
        # Cursor takes a whole command line.
        if len(command) == 1 and not (cwd / command[0]).exists() and "\\" not in command[0]:
            try:
                command = shlex.split(command[0])
            except ValueError:
                raise Refused("its `command` has a quote that is not closed") from None
        draft.settings = {"command": command, "env": texts("env")}
        if cwd != folder:
            draft.settings["cwd"] = _relative(cwd, folder)
    elif url := entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl"):
        draft.settings = {"url": text(url), "headers": texts("headers")}
        if entry.get("type") == "sse":
            draft.settings["transport"] = "sse"
    else:
        raise Refused("it has neither `command` nor `url`")
    if entry.get("envFile"):
        draft.notes.append("The client also loads an `envFile`. Export its variables, which the server then inherits.")
    return draft


def _text(value: Any, workspace: Path, cwd: Path) -> str:
    """With the editors' variables in our form."""

    def replace(match: re.Match[str]) -> str:
        kind, _, name = match[1].partition(":")
        if kind in ("env", "input") and not name.startswith("-"):
            return f"${{{name if kind == 'env' else variable_name(name)}}}"
        known = {
            "workspaceFolder": workspace.as_posix() if match.start() else _relative(workspace, cwd),
            "workspaceFolderBasename": workspace.name,
            "userHome": "${USERPROFILE}" if os.name == "nt" else "${HOME}",
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        return known.get(kind, match[0])

    return re.sub(r"\$\{([^{}]+)\}", replace, value) if isinstance(value, str) else json.dumps(value)


def _relative(path: Path, start: Path) -> str:
    related = path.is_relative_to(start) or start.is_relative_to(path)
    return Path(os.path.relpath(path, start) if related else path).as_posix()

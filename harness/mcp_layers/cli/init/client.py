"""Imports the servers from the configuration of Claude, Codex, Cursor, opencode, VS Code, Zed and clients like them."""

import json
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcp_layers.cli.init.draft import Draft, Refused
from mcp_layers.cli.init.login import keep_login
from mcp_layers.cli.init.secrets import Secrets, variable_name
from mcp_layers.cli.init.sources import HOME, relative, with_home
from mcp_layers.model.settings import Target

_KINDS: dict[str, type] = {"args": list, "command": str, "cwd": str}
_KINDS |= dict.fromkeys(("env", "environment", "headers", "http_headers", "env_http_headers"), dict)
_DENIED_TOOLS = ("disabled_tools", "disabledTools", "excludeTools")
_ONLY_TOOLS = ("enabled_tools", "includeTools")
_KINDS |= dict.fromkeys(_DENIED_TOOLS, list)
_TIMEOUTS = {
    "startup_timeout_ms": ("startup_timeout", 1000),
    "startup_timeout_sec": ("startup_timeout", 1),
    "tool_timeout_sec": ("timeout", 1),
}
_TRANSPORTS = {"sse": "sse", "http": "http", "streamablehttp": "http"}


def drafts(content: dict[str, Any], file: Path, folder: Path, say: Callable[[str], None]) -> list[Draft]:
    workspace = _workspace(file.resolve(), folder)
    found, secrets = [], Secrets()
    for name, entry in _servers(content, file, folder).items():
        try:
            draft = _draft(name, _in_common_form(entry), workspace, folder)
            Target.model_validate(draft.settings)
        except Refused as reason:
            say(f"{name}: left out, because {reason}")
        except ValidationError as error:
            say(f"{name}: left out, because {_first_mistake(error)}")
        else:
            secrets.take_out(draft)
            found.append(draft)
    if not found:
        raise Refused(f"{file} has no server that can be imported")
    return found


def typed_draft(name: str, command: list[str], url: str | None) -> Draft:
    """For a server that is named on the command line. It too is started only as it is given."""
    draft = Draft(name, {key: value for key, value in {"command": command, "url": url}.items() if value})
    try:
        Target.model_validate(draft.settings)
    except ValidationError as error:
        raise Refused(_first_mistake(error)) from None
    Secrets().take_out(draft)
    return draft


def _first_mistake(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the target'}: {first['msg'].removeprefix('Value error, ')}"


def _servers(content: dict[str, Any], file: Path, folder: Path) -> dict[str, Any]:
    def table(*keys: str) -> dict[str, Any]:
        value: Any = content
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, dict) else {}

    servers = table("mcpServers") | table("servers") | table("mcp_servers") | table("context_servers")
    # VS Code's settings.json has them one level deeper than opencode.
    servers |= table("mcp", "servers") if "servers" in table("mcp") else table("mcp")
    # ~/.claude.json has them by project. On Windows its keys have either kind of slash, and the drive in either case.
    for project in table("projects"):
        if Path(project) == folder:
            servers |= table("projects", project, "mcpServers")
    if not servers:
        raise Refused(f"{file} has no server under `mcpServers`, `servers`, `mcp_servers`, `context_servers` or `mcp`")
    return servers


def _workspace(file: Path, folder: Path) -> Path:
    """Where the client starts these servers: the project that the file belongs to, if it belongs to one."""
    if file.parent.name in (".vscode", ".cursor", ".codex", ".zed", ".opencode"):
        return folder if file.parents[1] == Path.home().resolve() else file.parents[1]
    in_a_project = file.name == ".mcp.json" or (file.stem == "opencode" and file.parent.name != "opencode")
    return file.parent if in_a_project else folder


def _in_common_form(entry: Any) -> dict[str, Any]:
    """The entry as Claude would have it."""
    if not isinstance(entry, dict):
        raise Refused("it is not an object")
    command = entry.get("command")
    if isinstance(command, dict):  # Zed, until 2025
        entry = {**entry, **command, "command": command.get("path")}
    elif isinstance(command, list) and command:  # opencode
        entry = {**entry, "command": command[0], "args": command[1:]}
    for key, kind in _KINDS.items():
        if not isinstance(entry.get(key) or kind(), kind):
            raise Refused(f"its `{key}` is not {'a list' if kind is list else 'an object' if kind is dict else 'a string'}")
    headers = {**(entry.get("headers") or {}), **(entry.get("http_headers") or {})}
    headers |= {header: f"${{{name}}}" for header, name in (entry.get("env_http_headers") or {}).items()}
    if name := entry.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{name}}}"
    elif token := entry.get("bearer_token"):
        headers["Authorization"] = f"Bearer {token}"
    url = entry.get("url") or entry.get("serverUrl") or entry.get("httpUrl")
    return {**entry, "env": entry.get("env") or entry.get("environment"), "headers": headers, "url": url}


def _draft(name: str, entry: dict[str, Any], workspace: Path, folder: Path) -> Draft:
    if entry.get("disabled") is True or entry.get("enabled") is False:
        raise Refused("it is disabled")
    given_cwd = with_home(_text(entry.get("cwd") or ".", workspace, workspace))
    cwd = workspace / os.path.expandvars(given_cwd)

    def text(value: Any) -> str:
        return with_home(_text(value, workspace, cwd))

    def texts(key: str) -> dict[str, str]:
        return {inner: text(value) for inner, value in (entry.get(key) or {}).items() if value is not None}

    draft = Draft(name, {})
    transport = _TRANSPORTS.get(re.sub(r"[-_]", "", str(entry.get("type") or entry.get("transport")).lower()))
    if entry.get("command") and not (transport and entry["url"]):
        command = [text(word) for word in [entry["command"], *(entry.get("args") or [])]]
        # Cursor takes a whole command line.
        if len(command) == 1 and not os.path.exists(cwd / os.path.expandvars(command[0])) and "\\" not in command[0]:
            try:
                command = list(map(with_home, shlex.split(command[0])))
            except ValueError:
                raise Refused("its `command` has a quote that is not closed") from None
        draft.settings = {"command": command, "env": texts("env")}
        if cwd != folder:
            draft.settings["cwd"] = given_cwd if given_cwd.startswith("${") else relative(cwd, folder)
    elif entry["url"]:
        draft.settings = {"url": text(entry["url"]), "headers": texts("headers")}
        # Without it, we take an address that ends in /sse for SSE and any other for Streamable HTTP.
        if transport == "sse" or (transport and re.search(r"/sse\b|\$\{", draft.settings["url"])):
            draft.settings["transport"] = transport
        keep_login(entry, draft, text)
    elif "settings" in entry or entry.get("source") == "extension":
        raise Refused("an extension of Zed starts it, and the file does not say how")
    else:
        raise Refused("it has neither `command` nor `url`")
    _keep_limits(entry, draft)
    if entry.get("envFile"):
        draft.notes.append("The client also loads an `envFile`. Export its variables, which the server then inherits.")
    for path in dict.fromkeys(re.findall(r"\{file:([^{}]+)\}", json.dumps(entry, ensure_ascii=False, default=str))):
        draft.warnings.append(f"Set {_file_variable(path)} to the contents of {path}, which the client reads.")
    return draft


def _keep_limits(entry: dict[str, Any], draft: Draft) -> None:
    """Carry over how long the client waits, and which tools it keeps from being called."""
    for theirs, (ours, per_second) in _TIMEOUTS.items():
        if isinstance(entry.get(theirs), int | float):
            draft.settings[ours] = entry[theirs] / per_second if per_second > 1 else entry[theirs]
    if denied := [name for key in _DENIED_TOOLS for name in entry.get(key) or []]:
        draft.settings["deny"] = denied
    for key in _ONLY_TOOLS:
        if entry.get(key) is not None:
            draft.warnings.append(f"The client uses only the tools in `{key}`. Put any that must not be called in `deny`.")
    if entry.get("timeout"):
        draft.warnings.append("The client's `timeout` is left out, since clients differ in its unit. Ours is in seconds.")


def _file_variable(path: str) -> str:
    return variable_name(re.split(r"[/\\]", path)[-1]) or "FILE"


def _text(value: Any, workspace: Path, cwd: Path) -> str:
    """With the clients' variables in our form."""

    def replace(match: re.Match[str]) -> str:
        kind, colon, name = (match[1] or match[2]).partition(":")
        if colon and kind in ("env", "input", "file") and not name.startswith("-"):
            return f"${{{name if kind == 'env' else variable_name(name) if kind == 'input' else _file_variable(name)}}}"
        known = {
            "workspaceFolder": workspace.as_posix() if match.start() else relative(workspace, cwd),
            "workspaceFolderBasename": workspace.name,
            "userHome": HOME,
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        return known.get(kind, match[0])

    if not isinstance(value, str):
        return json.dumps(value, default=str)
    # Elsewhere, a $NAME may be part of a password or of a shell's script.
    value = re.sub(r"^(Bearer )?\$([A-Z_][A-Z0-9_]*)(?=$|/)", r"\1${\2}", value)
    return re.sub(r"\$\{([^{}]+)\}|\{((?:env|file):[^{}]+)\}", replace, value)

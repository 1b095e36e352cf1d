"""Python projects, and folders with just a script."""

import ast
import os
import re
import shutil
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp_layers.cli.init.draft import Draft, Refused
from mcp_layers.cli.init.sources import files_in, likeliest, read

_SDK = re.compile(r"(?m)^\s*(?:from|import) (?:fastmcp|mcp\.server)\b")
_MAKES_SERVER = re.compile(r"\b(?:FastMCP|MCPServer|Server)(?:\[.*\])?\(")
_SERVER_OBJECT = re.compile(r"(?m)^(\w+)(?: *:[^=\n]+)? *= *(?:\w+\.)*(?:FastMCP|MCPServer)\(")
_RUNS_ITSELF = re.compile(r"(?m)^if __name__ *==|^[\w.]+\.run\(|^main\(")
_TEST = re.compile(r"test_.*\.py|.*_test\.py")


def drafts(folder: Path) -> Iterator[Draft]:
    files = files_in(folder, ".py", manifest="pyproject.toml")
    sources = {file.relative_to(folder).as_posix(): read(file) for file in files if not _TEST.fullmatch(file.name)}
    sources = {name: text for name, text in sources.items() if not re.search(r"^tests?/|conftest", name)}
    servers = [name for name, text in sources.items() if _SDK.search(text) and _MAKES_SERVER.search(text)]
    if not (server := likeliest(servers)):
        return
    project = _project(folder)
    python, has_pytest = _interpreter(folder)
    module, env = _module(folder, server)
    settings: dict[str, Any] = {"build": None, "command": None, "url": None, "env": env}
    if python[0] == "uv":
        # Or the download would count as the server's start, and its failure as the server's fault.
        settings["build"] = ["uv", "sync", "--inexact"]
    draft = Draft(str(project.get("name") or folder.name), settings)

    address, variable = _address(sources[server]), _SERVER_OBJECT.search(sources[server])
    entry = _entry(folder, server, sources, project.get("scripts") or {})
    if entry and (address != "" or not variable):
        settings.update(command=[*python, *entry[0]], env=entry[1], url=address or None)
    elif variable:
        settings["command"] = [*python, "-c", f"from {module} import {variable[1]}; {variable[1]}.run('stdio')"]
        if address == "":
            draft.notes.append("This runs it on stdio. To check it over HTTP, give its own `command` and a `url`.")
    else:
        settings["command"] = [*python, server]

    if any(_TEST.fullmatch(file.name) for file in files):
        if python[0] == "uv" and not has_pytest:
            python, has_pytest = ["uv", "run", "--with", "pytest", "python"], True
        if has_pytest:
            draft.unit = {"command": [*python, "-m", "pytest", "--junitxml={tmp}/unit.xml"], "junit": "{tmp}/unit.xml"}
            draft.unit["env"] = env
        else:
            draft.notes.append("Its environment has no pytest. Install it and add a `unit` table, and the tests become layer 1.")
    yield draft


def _project(folder: Path) -> dict[str, Any]:
    try:
        found = tomllib.loads(read(folder / "pyproject.toml"))
    except tomllib.TOMLDecodeError as error:
        raise Refused(f"pyproject.toml is not TOML: {error}") from None
    return dict(found.get("project") or found.get("tool", {}).get("poetry", {}))


def _interpreter(folder: Path) -> tuple[list[str], bool]:
    """The project's own, and whether it has pytest."""
    for tool in ("uv", "poetry"):
        if (folder / f"{tool}.lock").is_file() and shutil.which(tool):
            return [tool, "run", "python"], 'name = "pytest"' in read(folder / f"{tool}.lock")
    for name in (".venv", "venv", "env"):
        for python in (f"{name}/bin/python", f"{name}/Scripts/python.exe"):
            if (folder / python).is_file():
                return [python], any((folder / name).glob("[Ll]ib/**/site-packages/pytest"))
    return ["python" if os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX") else "{python}"], True


def _module(folder: Path, file: str) -> tuple[str, dict[str, str]]:
    """Its name for an import, and the environment in which that finds it."""
    path = Path(file)
    root = path.parent
    while root.parts and (folder / root / "__init__.py").is_file():
        root = root.parent
    name = ".".join(path.relative_to(root).with_suffix("").parts)
    return re.sub(r"\.__(init|main)__$", "", name), {"PYTHONPATH": root.as_posix()} if root.parts else {}


def _entry(
    folder: Path, server: str, sources: dict[str, str], scripts: dict[str, str]
) -> tuple[list[str], dict[str, str]] | None:
    """The interpreter's arguments for the project's own way to start, with their environment."""
    module, env = _module(folder, server)
    if script := likeliest(scripts):
        source, _, function = str(scripts[script]).partition(":")
        return ["-c", f"from {source} import {function.partition('.')[0]}; {function}()"], env
    # The module that starts it may be the one that registers the tools.
    imports_it = re.compile(rf"(?m)^\s*(?:from|import) [\w. ]*\b{re.escape(module.rpartition('.')[2])}\b")
    starters = [name for name in sources if Path(name).stem in ("main", "__main__", "run") and imports_it.search(sources[name])]
    for file in (*starters, server):
        if _RUNS_ITSELF.search(sources[file]):
            module, env = _module(folder, file)
            in_package = (folder / file).with_name("__init__.py").is_file() and "/" in file
            return (["-m", module], env) if in_package else ([file], {})
    return None


def _address(source: str) -> str | None:
    """Where it listens: None if it can speak stdio, and empty if the source does not tell."""
    options: dict[str | None, Any] = {}
    transports: list[Any] = []
    with suppress(SyntaxError, ValueError):
        for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
            name = ast.unparse(call.func)
            runs = re.search(r"\.run(_async)?$", name) and name.partition(".")[0] not in ("asyncio", "anyio", "subprocess")
            if runs or name.endswith(("FastMCP", "MCPServer")):
                options |= {keyword.arg: _literal(keyword.value) for keyword in call.keywords}
            if name == "uvicorn.run":
                transports.append("asgi")
            elif runs:
                given = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "transport")]
                transports.append(_literal(given[0]) if given else None)
    if not transports or not set(transports) <= {"http", "streamable-http", "sse", "asgi"}:
        return None
    path = options.get("path") or options.get("streamable_http_path") or ("/sse" if transports[0] == "sse" else "/mcp")
    port = options.get("port", 8000)
    return f"http://127.0.0.1:{port}{path}" if port and "asgi" not in transports else ""


def _literal(node: ast.expr) -> Any:
    return node.value if isinstance(node, ast.Constant) else None

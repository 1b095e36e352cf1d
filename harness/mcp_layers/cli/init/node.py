"""Node projects, in JavaScript or TypeScript."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_layers.cli.init.draft import Draft
from mcp_layers.cli.init.sources import files_in, likeliest, read, read_data

_SDK = re.compile(r"modelcontextprotocol|mcp")
_STDIO = re.compile(r"Stdio(?:Server)?Transport|serveStdio|transportType: *['\"]stdio")
_DEPENDENCIES = ("dependencies", "devDependencies", "peerDependencies")
_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_RUNS_NOTHING = re.compile(r"""(?:\s*+(?:echo\b(?:"[^"]*"|'[^']*'|[^"'&|;])*+|exit \d|true)\s*+(?:&&|;|$))+""")
_FLAGS_FOR_XML = {
    "vitest(?: run| --run| --coverage)*": ["--run", "--reporter=default", "--reporter=junit", "--outputFile={tmp}/unit.xml"],
    "node --test": ["--test-reporter=junit", "--test-reporter-destination={tmp}/unit.xml"],
}


def drafts(folder: Path) -> Iterator[Draft]:
    if not _SDK.search(read(folder / "package.json")):
        return
    package = read_data(folder / "package.json")
    # Its own name is no sign: it may only fetch and run a published program.
    if not any(_SDK.search(name) for key in _DEPENDENCIES for name in package.get(key) or {}):
        return
    scripts = package.get("scripts") or {}
    manager = _manager(folder, package)
    files = (
        file.relative_to(folder).as_posix()
        for file in files_in(folder, ".ts", ".mts", ".js", ".mjs", ".cjs", manifest="package.json")
    )
    sources = {name: read(folder / name) for name in files if not re.search(r"\.(test|spec|d)\.|\btests?/", name)}
    on_stdio = [name for name, text in sources.items() if _STDIO.search(text)]
    listening = [] if on_stdio else [name for name, text in sources.items() if ".listen(" in text]
    if not (entry := _declared_entry(folder, package) or likeliest(on_stdio or listening)):
        return
    build = [["npm", "install", "--no-save", "--no-audit", "--no-fund"] if manager == "npm" else [manager, "install"]]
    if "build" in scripts:
        build.append([manager, "run", "build"])
        entry = _compiled(entry, folder)
    runner = ["bun"] if manager == "bun" else ["npx", "--yes", "tsx"] if entry.endswith("ts") else ["node"]
    settings = {"build": build, "command": [*runner, entry], **_over_http([sources[name] for name in listening])}
    yield Draft(str(package.get("name") or folder.name).rpartition("/")[2], settings, _unit(scripts.get("test", ""), manager))


def _manager(folder: Path, package: dict[str, Any]) -> str:
    """The one that the package names outranks a lock file, which may be left over from another."""
    engines = package.get("devEngines")
    for_development = engines.get("packageManager") if isinstance(engines, dict) else None
    entries = for_development if isinstance(for_development, list) else [for_development]
    named = [str(package.get("packageManager")).partition("@")[0], *(one.get("name") for one in entries if isinstance(one, dict))]
    locked = [manager for lock, manager in _MANAGERS.items() if (folder / lock).is_file()]
    return next((str(name) for name in (*named, *locked) if name in ("npm", *_MANAGERS.values())), "npm")


def _declared_entry(folder: Path, package: dict[str, Any]) -> str | None:
    programs, scripts = package.get("bin") or {}, package.get("scripts") or {}
    if isinstance(programs, str):
        return programs
    if name := likeliest(programs):
        return str(programs[name])
    if started := re.search(r"\b(?:node|tsx|ts-node|bun(?: run)?) ([\w./-]+\.[cm]?[jt]s)\b", scripts.get("start", "")):
        return started[1]
    # `npm init` writes index.js whether or not there is one.
    main = str(package.get("main", ""))
    return main if (folder / main).is_file() or ("build" in scripts and "/" in main) else None


def _compiled(entry: str, folder: Path) -> str:
    options = read_data(folder / "tsconfig.json").get("compilerOptions", {}) if (folder / "tsconfig.json").is_file() else {}
    if not entry.endswith("ts") or options.get("noEmit") or "outDir" not in options:
        return entry
    root = Path(options.get("rootDir", "src"))
    inner = Path(entry).relative_to(root) if Path(entry).is_relative_to(root) else Path(entry)
    return Path(options["outDir"], inner).as_posix().removesuffix("ts") + "js"


def _over_http(sources: list[str]) -> dict[str, Any]:
    text = "\n".join(sources)
    path = "/sse" if "SSEServerTransport" in text and "StreamableHTTP" not in text else "/mcp"
    if variable := re.search(r"process\.env\.(\w*PORT)\b", text):
        return {"env": {variable[1]: "{port}"}, "url": f"http://127.0.0.1:{{port}}{path}"}
    if port := re.search(r"(?i)(?:\.listen\(|\bport *[=:] *)(\d{2,5})\b", text):
        return {"url": f"http://localhost:{port[1]}{path}"}
    return {}


def _unit(script: str, manager: str) -> dict[str, Any] | None:
    if not script or _RUNS_NOTHING.fullmatch(script):
        return None
    command = [manager, "run", "test"]
    for runner, flags in _FLAGS_FOR_XML.items():
        if re.fullmatch(runner, script):
            # Vitest refuses a flag that is given twice.
            flags = [flag for flag in flags if flag not in script.split()]
            return {"command": [*command, *(["--"] if manager == "npm" else []), *flags], "junit": "{tmp}/unit.xml"}
    written = re.search(r"(?:--test-reporter-destination|--outputFile[.\w]*)[= ]([\w./-]+\.xml)", script)
    return {"command": command, "junit": written and written[1]}

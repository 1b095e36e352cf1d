"""Starts a draft, to prove it. If it does not answer, the project's own ways to serve are tried."""

import asyncio
import os
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mcp_layers.cli.init import usage
from mcp_layers.cli.init.draft import Draft, render
from mcp_layers.config.load import Configuration
from mcp_layers.config.mistakes import BadConfig
from mcp_layers.config.variables import Expansion
from mcp_layers.discovery import FILE_NAME
from mcp_layers.model.problem import counted
from mcp_layers.plugin.tool_listing import Listing, list_tools
from mcp_layers.runtime.backend import BuildFailed, Unavailable, Workspace
from mcp_layers.runtime.kinds import backend_for
from mcp_layers.runtime.log import without_colours
from mcp_layers.runtime.steps import shown

Way = dict[str, Any]
"""Settings that are added to the draft's."""

_USAGE_SECONDS = 20
_USAGE_BYTES = 2**16


class Proof:
    def __init__(self, draft: Draft, folder: Path, say: Callable[[str], None]) -> None:
        self._draft, self._folder, self._say = draft, folder, say
        self._builds: dict[Any, Any] = {}
        self._tried: list[Way] = []

    def find(self) -> Listing:
        """Leave the draft with the way that answered, or else with the likeliest."""
        draft = self._draft
        for way in self._ways():
            if way in self._tried:
                continue
            # Many a server lists its tools without the token that it asks for.
            lacking = [name for name, value in way.get("env", {}).items() if _unset(value)]
            usable = _given({**way, "env": {name: value for name, value in way.get("env", {}).items() if name not in lacking}})
            self._say(f"starting it{_described(usable)}, to list its tools")
            try:
                listing = list_tools(self._configuration(usable), draft.name, self._builds)
            except BadConfig as mistake:
                self._say(str(mistake))
                listing = Listing()
                continue
            self._say(listing.problem or counted(len(listing.tools), "tool"))
            if listing.answered:
                draft.settings = self._settings(usable)
                if lacking:
                    draft.warnings.append(f"server.json asks for {', '.join(lacking)}. The server inherits what you export.")
                return listing
            self._tried.append(way)
            if not (listing.started or _unset(usable)):
                break
        if listing.hint:
            self._say(listing.hint)
        # A way that the project offers is likelier than the bare program, and `check` then says what it lacks.
        likeliest = max(self._tried, key=lambda way: (len(way.get("args", [])), bool(way)), default={})
        draft.settings = self._settings(likeliest)
        draft.variables |= dict.fromkeys(_unset(likeliest))
        return listing

    def _ways(self) -> Iterator[Way]:
        """Each is worked out only when those before it have failed."""
        yield from map(_given, self._draft.ways or [{}])
        if not self._draft.ways:
            return
        env: dict[str, str] = next((way["env"] for way in self._tried if "env" in way and "url" not in way), {})
        for name in self._subcommands([]):
            yield _given({"args": [name], "env": env})
            # As in `tool mcp serve`.
            inner = self._subcommands([name]) if name == "mcp" else []
            yield from (_given({"args": [name, one], "env": env}) for one in inner if one != name)

    def _subcommands(self, args: list[str]) -> list[str]:
        output = asyncio.run(self._output(args))
        if not usage.subcommands(output) and usage.suggests_help(output):
            output = asyncio.run(self._output([*args, "--help"]))
        return usage.subcommands(output)

    def _settings(self, way: Way) -> dict[str, Any]:
        own = self._draft.settings
        if "command" not in own:
            # A jar's endpoint is found when it starts.
            way = {key: way[key] for key in ("args", "env") if key in way}
        address = {"url": None} if way else {}
        return {**own, **address, **way, "env": {**(own.get("env") or {}), **way.get("env", {})}}

    def _configuration(self, way: Way) -> Configuration:
        written = render([replace(self._draft, settings=self._settings(way))])
        return Configuration(tomllib.loads(written), FILE_NAME, self._folder)

    async def _output(self, args: list[str]) -> str:
        """What the program writes, when it is given these arguments and no input."""
        target = self._configuration({"args": args}).settings.targets[self._draft.name]
        backend = backend_for(target, Workspace(self._folder, shared=self._builds), with_unit_tests=False)
        printed = b""
        try:
            await backend.build()
            server = await backend.launch()
            with suppress(TimeoutError):
                async with asyncio.timeout(_USAGE_SECONDS):
                    if server.stdin:
                        server.stdin.close()
                    while server.stdout and len(printed) < _USAGE_BYTES and (more := await server.stdout.read(_USAGE_BYTES)):
                        printed += more
                    await server.wait()
            return f"{without_colours(printed.decode('utf-8', 'replace'))}\n{server.log.since()}"
        except (BuildFailed, Unavailable):
            return ""
        finally:
            await backend.close()


def _given(way: Way) -> Way:
    return {key: value for key, value in way.items() if value}


def _unset(settings: Any) -> list[str]:
    expansion = Expansion(os.environ)
    expansion.of(settings)
    return list(expansion.missing)


def _described(way: Way) -> str:
    words = [*(f"{name}=…" for name in way.get("env", {})), *way.get("args", [])]
    return f" with `{shown(words)}`" if words else f" at {way['url']}" if "url" in way else ""

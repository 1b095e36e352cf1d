"""Finds what in a listing an SDK refuses, by serving it smaller and smaller copies. The real server takes no part."""

import asyncio
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp_layers.clients.base import Raised
from mcp_layers.clients.witnesses.bridge import bridge
from mcp_layers.clients.witnesses.program import Program
from mcp_layers.schema.tree import pointer_to

Path = tuple[str | int, ...]

_MOST_CULPRITS = 5
_SECONDS = 60
_IN_EVERY_ENTRY = re.compile(r"/(?:name|uri|uriTemplate|(?:in|out)putSchema(?:/type)?)")


@dataclass(frozen=True)
class Culprit:
    entry: dict[str, Any]
    raised: Raised
    pointers: list[str]
    """The fields of the entry without which the SDK does not raise this."""


async def narrow(program: Program, method: str, key: str, entries: list[dict[str, Any]]) -> list[Culprit]:
    """The entries that a program, which is not connected, refuses on their own. `key` holds them in a result."""
    copies = _Copies(program, method, key)
    found: list[Culprit] = []
    with suppress(Raised, TimeoutError):
        async with bridge(copies.serve) as where, asyncio.timeout(_SECONDS):
            await program.request("connect", where | {"answers": {}})
            pending = [entries]
            while pending and len(found) < _MOST_CULPRITS:
                if not (raised := await copies.refusal(some := pending.pop())):
                    continue
                if len(some) > 1:
                    pending += [some[len(some) // 2 :], some[: len(some) // 2]]
                elif some:
                    found.append(Culprit(some[0], raised, await copies.needed_fields(some[0], raised)))
    return found


class _Copies:
    def __init__(self, program: Program, method: str, key: str) -> None:
        self._program, self._method, self._key = program, method, key
        self._entries: list[dict[str, Any]] = []

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        async for line in reader:
            request = json.loads(line)
            result: dict[str, Any] = {self._key: self._entries}
            if request["method"] == "initialize":
                result = {
                    "protocolVersion": request["params"]["protocolVersion"],
                    "capabilities": {self._method.partition("/")[0]: {}},
                    "serverInfo": {"name": "copies", "version": "1"},
                }
            if "id" in request:
                writer.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n")

    async def refusal(self, entries: list[dict[str, Any]]) -> Raised | None:
        self._entries = entries
        try:
            await self._program.request(self._method)
        except Raised as raised:
            return raised
        return None

    async def needed_fields(self, entry: dict[str, Any], raised: Raised) -> list[str]:
        least, needed = entry, []
        pending: list[Path] = [(key,) for key in reversed(entry)]
        while pending:
            smaller, field = _without(least, path := pending.pop())
            if _gist(await self.refusal([smaller])) == _gist(raised):
                least = smaller
            else:
                needed.append(path)
                # An array loses its last items first, so that the others keep their places.
                inner = reversed(field) if isinstance(field, dict) else range(len(field) if isinstance(field, list) else 0)
                pending += [(*path, key) for key in inner]
        holders = {path[:-1] for path in needed}
        pointers = (pointer_to(path) for path in needed if path not in holders)
        return [pointer for pointer in pointers if not _IN_EVERY_ENTRY.fullmatch(pointer)]


def _without(value: Any, path: Path) -> tuple[Any, Any]:
    """A copy that lacks a field, and that field."""
    rest = value.copy()
    if len(path) == 1:
        return rest, rest.pop(path[0])
    rest[path[0]], field = _without(value[path[0]], path[1:])
    return rest, field


def _gist(raised: Raised | None) -> str:
    """Taking a field away can bring another refusal, which is not the one we are after."""
    return re.sub(r"\d+", "", str(raised))[:150]

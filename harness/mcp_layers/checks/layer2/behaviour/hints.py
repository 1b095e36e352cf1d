"""What a tool's annotations say of it is true."""

import asyncio
import re
from pathlib import Path

from mcp_layers.engine.calls.reads import first_reads
from mcp_layers.engine.conditions.working import QUICK_SECONDS
from mcp_layers.engine.explore.confirm import Doubt
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.relation import relation
from mcp_layers.engine.explore.steps import Step
from mcp_layers.engine.explore.words import Role
from mcp_layers.engine.request import Request
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import require

_MOST_OBSERVERS = 4
_CLOCK_TICK = 1.1
_SPEC = "schema#toolannotations"
_NO_DATA = re.compile(
    r"(?i)cache|\blogs?\b|\.log|\.lock|\.git/|index|-(?:wal|shm|journal)$|stats|metrics|history|token|session|usage"
)
_MOVES_ON = re.compile(
    r"""(?i)\d{4}-\d\d-\d\d[T ][\d:.]+|\d\d?:\d\d:\d\d|\b\d{10,13}(?:\.\d+)?|(?:version|rev\w*|etag)\W+[\w-]+"""
)


class _Observers:
    """The answers of some other tools and of the first resources, which show the server's state."""

    def __init__(self, tool: Explored, made: Step | None) -> None:
        self._tool, self._made = tool, made
        related = [reader.working for reader in (tool.creator or tool).readers]
        steps = dict.fromkeys([*related, *tool.exploration.quick_reads[: _MOST_OBSERVERS + 1]])
        self._readers = [Explored(tool.exploration, step) for step in steps if step.tool is not tool.tool][:_MOST_OBSERVERS]
        self.steps: dict[str, Step] = {}
        """The latest call of each tool."""

    async def look(self) -> dict[str, str]:
        server = self._tool.exploration.explorer.server
        for reader in self._readers:
            self.steps[reader.name] = await (reader.read(self._made) if self._made else reader.attempt(reader.fixed))
        answers = {name: step.text for name, step in self.steps.items() if step.worked}
        with unasked():
            for read in await first_reads(server):
                answers[read.label] = (await server.play(read)).reply.text
            # What every request changes is a count or a log of the requests.
            await server.play(Request("", server.cheap_method))
        return {name: _MOVES_ON.sub("", text) for name, text in answers.items()}

    async def steady(self) -> dict[str, str]:
        """Return the answers that stay the same for as long as the tool takes."""
        first = await self.look()
        await asyncio.sleep(self._tool.working.sent.seconds if self._tool.working.sent else 0)
        return {name: text for name, text in (await self.look()).items() if first.get(name) == text}

    async def changed(self, steady: dict[str, str]) -> list[str]:
        """Return those that have changed, and then stay as they are. A clock may just have ticked, but it will tick again."""
        now = await self.look() if steady else {}
        changed = [name for name, text in steady.items() if now.get(name) != text]
        if not changed:
            return []
        await asyncio.sleep(_CLOCK_TICK)
        later = await self.look()
        return [name for name in changed if later.get(name) == now.get(name)]

    def shown(self, step: Step, name: str) -> list[Step]:
        return [step, self.steps[name]] if name in self.steps else [step]


def _is_quick(tool: Explored) -> bool:
    return tool.working.sent is not None and tool.working.sent.seconds < 4 * QUICK_SECONDS


async def _a_new_thing_for(tool: Explored) -> Step | None:
    """A change that is made only once, such as a mark that something has been read, shows only on a new thing."""
    takes_one = tool.creator and any(value.source for value in tool.working.values.values())
    return await tool.creator.create() if tool.creator and takes_one and not tool.creator.working.upstream else None


def _read_only(tool: Explored) -> list[str]:
    return ["readOnlyHint"] if tool.tool.says("readOnlyHint") else []


@relation("tools.read-only-changes-nothing", each=_read_only, spec=_SPEC)
async def read_only_changes_nothing(tool: Explored, hint_name: str) -> Doubt | None:
    """A tool that says `readOnlyHint: true` changes no data file and no other answer, and asks its API to change nothing."""
    says, hint = (
        f"{tool.name} says {hint_name}: true, but",
        "Hosts run such a tool without asking. Remove the hint, or the effect.",
    )
    for earlier in tool.exploration.steps_of(tool.tool):
        if any(request.method in ("DELETE", "PUT", "PATCH") for request in earlier.upstream):
            step = await tool.exploration.explorer.play(earlier)
            for request in (request for request in step.upstream if request.method in ("DELETE", "PUT", "PATCH")):
                return tool.doubt(f"{says} it sends {request}", step, hint=hint, despite_the_sandbox=True)
    made = await _a_new_thing_for(tool)
    observers = _Observers(tool, made)
    steady = await observers.steady() if _is_quick(tool) else {}
    require(steady or tool.copy, "there is no other answer that it could change")
    step, files = await tool.call_and_see_the_files(tool.pointed_at(made) if made else None)
    for name in await observers.changed(steady):
        return tool.doubt(f"{says} a call of it changes the answer of {name}", *observers.shown(step, name), hint=hint)
    for path, change in files.items():
        if _is_data(tool, step, path, change):
            return tool.doubt(f"{says} a call of it has {change} the file {path.name}", step, hint=hint)
    return None


def _is_data(tool: Explored, step: Step, path: Path, change: str) -> bool:
    """A read may fill a cache, write a log or set up an empty store."""
    if change == "created":
        return any(str(value.value).endswith(path.name) for value in step.values.values())
    folder = next((folder for folder in tool.exploration.explorer.paths.folders if path.is_relative_to(folder)), None)
    return folder is not None and not _NO_DATA.search(path.relative_to(folder).as_posix())


def _idempotent(tool: Explored) -> list[str]:
    return ["idempotentHint"] if tool.tool.says("idempotentHint") and tool.role is not Role.READS and _is_quick(tool) else []


@relation("behaviour.idempotent", each=_idempotent, spec=_SPEC)
async def idempotent(tool: Explored, hint_name: str) -> Doubt | None:
    """A second call of a tool that says `idempotentHint: true`, with the same arguments, changes nothing more."""
    made = await _a_new_thing_for(tool) if tool.role is not Role.CREATES else None
    first = await tool.call_with(tool.pointed_at(made) if made else None)
    observers = _Observers(tool, made or first)
    steady = await observers.steady()
    require(steady, "there is no answer that it could change")
    second = await tool.exploration.explorer.call(tool.tool, first.fixed_values, tool.slots)
    for name in await observers.changed(steady) if second.worked else ():
        message = f"{tool.name} says {hint_name}: true, but the same call made twice changes the answer of {name} again"
        hint = "Hosts send such a call again after a failure. Remove the hint, or the second effect."
        return tool.doubt(message, first, *observers.shown(second, name), hint=hint)
    return None

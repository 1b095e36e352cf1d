"""The calls that have been answered once and may be sent again: repeatable declared ones, and plain invented ones."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.invented_calls import survey
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.repeats import repeatable
from mcp_layers.model import modern
from mcp_layers.model.matching import Reply
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Call


@dataclass(frozen=True, eq=False)
class Known:
    label: str
    tool: str
    arguments: dict[str, Any]
    first: Exchange
    declared: Call | None = None
    held_up: bool = False
    """It timed out, and the server answered nothing else for a while."""

    @property
    def seconds(self) -> float:
        return self.first.seconds

    @property
    def timeout(self) -> float | None:
        return self.declared.timeout if self.declared else None

    @property
    def succeeded(self) -> bool:
        return self.first.succeeded and not Reply.of(self.first.reply).is_error

    @property
    def asks_for_input(self) -> bool:
        asked = (frame.message.get("method") for frame in self.first.frames if "id" in frame.message)
        retried = "inputResponses" in self.first.params or self.first.result.get("resultType") == "input_required"
        return retried or any(method not in (None, "ping") for method in asked)


async def declared_calls(server: Probe) -> list[Known]:
    """As they went on the newest revision, in the file's order."""
    newest, memo = Probe(server.run, server.run.sessions.spoken[0]), server.run.memo
    known = []
    for label, call in (await repeatable(newest) if server.settings.calls else {}).items():
        if ("declared call", label) not in memo:  # its own item was not selected
            memo["declared call", label] = await newest.call(call.tool, call.arguments, timeout=call.timeout)
        known.append(Known(label, call.tool, call.arguments, memo["declared call", label], call))
    return known


async def known_calls(server: Probe) -> list[Known]:
    """The declared ones first. An invented one may have timed out."""
    known = await declared_calls(server)
    with suppress(NotApplicable):
        made = await survey(server)
        if made.limited:
            return []
        once = {call.tool for call in server.settings.calls if call.once}
        plain = (trial for trial in made.trials if trial.case.kind == "required-only" and trial.tool not in once)
        known += [Known(trial.tool, trial.tool, trial.case.arguments, trial.exchange, held_up=trial.held_up) for trial in plain]
    return known


async def start(server: Probe, session: Session, call: Known, more: dict[str, Any] | None = None) -> Exchange:
    """Send it without waiting. `more` is added to its params."""
    schema = (await server.tools()).get(call.tool, {}).get("inputSchema")
    headers = dict(modern.parameter_headers(schema, call.arguments)) if server.revision == MODERN else {}
    params = {"name": call.tool, "arguments": call.arguments, **(more or {})}
    return session.start(session.message("tools/call", params), headers=headers)


def is_read_only(tool: dict[str, Any]) -> bool:
    return as_object(tool.get("annotations")).get("readOnlyHint") is True

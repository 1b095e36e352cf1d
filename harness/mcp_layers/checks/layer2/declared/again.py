"""A declared call that may be repeated still works the second time."""

from collections.abc import AsyncIterator
from itertools import dropwhile

from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.calls.declared import declared_calls, repeatable_as_first_sent
from mcp_layers.engine.calls.replay import replay, trace, with_progress
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import Sent
from mcp_layers.engine.turned_away import sounds_busy
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.result import Rank
from mcp_layers.model.settings import Severity

_SLOW_SECONDS = 1
_HINTS: dict[Severity, str] = {
    "error": "It says `once = false`, so look for what its first call leaves behind.",
    "warning": "Look for what its first call leaves behind, such as a closed connection or a used-up iterator.",
    "note": "That may be right, as when a name must be unique. Declare a call that can be repeated too, if there is one.",
}


@check("calls.repeatable", rank=Rank.CALL, when=lambda target: bool(target.calls))
async def repeatable(server: Probe) -> AsyncIterator[Problem]:
    """A declared call that has worked, and says `once = false` or only reads, does not fail when it is repeated."""
    declared = declared_calls(server)
    first = {sent.request.label: sent for sent in await repeatable_as_first_sent(server, with_flows=True)}
    affordable = [label for label, sent in first.items() if sent.seconds < _SLOW_SECONDS or declared.calls[label].once is False]
    sequence = declared.in_whole_flows(affordable)
    require(sequence, "no quick declared call can be repeated")
    async for again in replay(server, sequence, with_progress(server)):
        label = again.request.label
        if first[label].succeeded and not again.succeeded:
            severity = await _severity(server, first[label], again)
            steps = {first[label].exchange: "the first time", again.exchange: "fails"}
            yield Problem(
                subject=label,
                severity=None if severity == "error" else severity,
                message=f"{again.tool} works once, and fails when it is repeated",
                actual=again.reply.shown,
                hint=_HINTS[severity],
                evidence=evidence(*steps, steps=steps),
            )


async def _severity(server: Probe, first: Sent, again: Sent) -> Severity:
    """It is a note wherever something else explains the error: the flow, another session, a later call, or chance."""
    declared, permissions, label = declared_calls(server), server.permissions, first.request.label
    call, *later = (declared.calls[other] for other in dropwhile(label.__ne__, declared.calls))
    if not (call.once is False or permissions.only_reads(call.tool)) or declared.is_in_a_flow(label):
        return "note"
    writers = [other for other in later if not permissions.only_reads(other.tool)]
    if again.exchange.conversation is not first.exchange.conversation or any(other.once is not False for other in writers):
        return "note"
    if any(third.succeeded for third in await trace(server, [again.request], with_progress(server))):
        return "note"
    is_certain = call.once is False and all(other.tool == call.tool for other in writers) and not sounds_busy(again.reply)
    return "error" if is_certain else "warning"

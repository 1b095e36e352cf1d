"""The declared calls work for clients of the older revisions too."""

from collections.abc import AsyncIterator
from itertools import dropwhile

from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.clients.raw.session import asking_for_progress
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.engine.gate import is_read_only
from mcp_layers.engine.known_calls import Known, declared_calls, in_turn, is_steady
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.engine.sampling import unasked
from mcp_layers.engine.view import per_target
from mcp_layers.model import tasks
from mcp_layers.model.flows import flows
from mcp_layers.model.labels import calls_of
from mcp_layers.model.matching import Reply, unmet
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL

REPEATABLE = rule(
    "calls.repeatable",
    "A declared call that has worked, and is not `once`, does not fail when it is repeated.",
    severity="warning",
)

_SLOW_SECONDS = 1
# It brought structured content, resource links and elicitation. A tool that needs them cannot work before it.
_RICH_SINCE = "2025-06-18"


@check("calls.every-revision", rank=Rank.CALL, revisions=ALL, when=lambda target: bool(target.calls))
async def every_revision(server: Probe) -> AsyncIterator[Problem]:
    """A repeatable declared call gives what is expected in each revision that the server speaks."""
    spoken = server.spoken
    if not (calls := await declared_calls(server, with_flows=True)):
        raise NotApplicable("no declared call can be repeated")
    # The newest revision has had them. It gets them again only if it is alone, so that some call asks for progress.
    next_in_line = spoken[:2][-1]
    require(server.revision <= next_in_line, "no declared call could be repeated on an older revision")
    tools, takes_dear_ones = await server.tools(), server.revision == next_in_line and len(spoken) > 1
    linked = flows(calls_of(server.settings))
    chosen = {
        call.label: call
        for call in calls
        if call.tool in tools
        and (takes_dear_ones or not (call.seconds > _SLOW_SECONDS or call.asks_for_input))
        # Without structured content, its flow might break off half way.
        and not (server.revision < _RICH_SINCE and call.label in linked and "structuredContent" in call.first.result)
        # A tool that needs a task cannot work in a revision where the server has none.
        and not (call.first.steps and not tasks.are_offered(server.revision, server.capabilities))
    }
    labels, made, all_broke = [call.label for call in calls], 0, True
    for made, (label, declared) in enumerate(in_turn(server, chosen), 1):
        call, whole = chosen[label], labels[made - 1] == label
        with unasked():
            exchange = await server.call(call.tool, declared.arguments, timeout=call.timeout, meta=asking_for_progress())
        mismatch = unmet(declared, server.reply_to(exchange))
        broke = mismatch is not None and mismatch.key == "success"
        all_broke &= broke
        if not mismatch or (server.revision < _RICH_SINCE and _needs_more(call, mismatch.key)):
            continue
        # After a call was left out, the state may not be what the later ones expect.
        if not (whole or await _are_read_only(server, calls)):
            continue
        if len(spoken) > 1 and await _is_steady(server, call.label):
            all_broke = False
            yield Problem(
                subject=call.label,
                message=f"{named(exchange).removeprefix('tools/call ')} works in {spoken[0]}, but not in an older revision",
                severity="warning" if call.asks_for_input else None,
                expected=mismatch.expected,
                actual=f"in {server.revision}: {mismatch.actual}",
                hint="Make it work there, or do not agree to that revision.",
                evidence=evidence(call.first, exchange),
            )
        elif broke:
            yield await _not_repeatable(server, call, exchange)
    require(made, "no declared call is quick enough to repeat")
    require(not all_broke, "the declared calls fail when they are repeated")


async def _not_repeatable(server: Probe, call: Known, repetition: Exchange) -> Problem:
    is_promised = await _breaks_a_promise(server, call.label)
    return Problem(
        check=REPEATABLE,
        subject=call.label,
        severity=None if is_promised else "note",
        message=f"{call.tool} fails when it is repeated, so other revisions and clients are not tested with it",
        actual=server.reply_to(repetition).shown,
        hint="It says `once = false`, so look for what its first call leaves behind."
        if is_promised
        else "That may be right, as when a name must be unique. Declare a call that can be repeated too, if there is one.",
        evidence=evidence(call.first, repetition),
    )


@per_target
async def _breaks_a_promise(server: Probe, label: str) -> bool:
    """It says `once = false`, and neither a later call nor the want of the first session's state explains its error."""
    calls = calls_of(server.settings)
    call, *later = (calls[other] for other in dropwhile(label.__ne__, calls))
    if call.once is not False or label in flows(calls) or server.takes_one_client:
        return False
    tools = await server.newest.tools()
    if not all(other.once is False or is_read_only(tools.get(other.tool, {})) for other in later):
        return False
    with unasked():
        return server.reply_to(await server.newest.call(call.tool, call.arguments, timeout=call.timeout)).is_error


def _needs_more(call: Known, unmet_key: str) -> bool:
    result = call.first.result
    only_text = all(block.get("type") == "text" for block in as_objects(result.get("content")))
    if call.asks_for_input or not only_text:
        return True
    # Whether the expectation rests on the structured content.
    plain = Reply.of({"result": {key: value for key, value in result.items() if key != "structuredContent"}})
    return unmet_key != "success" and call.declared is not None and unmet(call.declared, plain) is not None


async def _are_read_only(server: Probe, calls: list[Known]) -> bool:
    tools = await server.tools()
    return all(is_read_only(tools.get(call.tool, {})) for call in calls)


@per_target
async def _is_steady(server: Probe, label: str) -> bool:
    """Finding out costs a new client, so it is done once."""
    with unasked():
        return await is_steady(server, label)

"""The declared calls work for clients of the older revisions too."""

from collections.abc import AsyncIterator

from mcp_layers.clients.exchange import as_objects, evidence
from mcp_layers.engine.calls.declared import declared_calls, repeatable_as_first_sent
from mcp_layers.engine.calls.direct_control import holds_for_a_new_client
from mcp_layers.engine.calls.replay import replay, with_progress
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import Request, Sent
from mcp_layers.engine.turned_away import unasked
from mcp_layers.engine.view import per_target
from mcp_layers.model import tasks
from mcp_layers.model.matching import Mismatch, unmet
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL

_SLOW_SECONDS = 1
# It brought structured content, resource links and elicitation. A tool that needs them cannot work before it.
_RICH_SINCE = "2025-06-18"


@check(
    "calls.every-revision", rank=Rank.CALL, revisions=ALL, repeats_held_back_calls=True, when=lambda target: bool(target.calls)
)
async def every_revision(server: Probe) -> AsyncIterator[Problem]:
    """A repeatable declared call gives what is expected in each revision that the server speaks."""
    first = {sent.request.label: sent for sent in await repeatable_as_first_sent(server, with_flows=True)}
    require(first, "no declared call can be repeated")
    require(server.revision < server.spoken[0], "no declared call could be repeated on an older revision")
    tools = await server.tools()
    fitting = [label for label, sent in first.items() if sent.tool in tools and _can_be_played_here(server, sent)]
    sequence = declared_calls(server).in_whole_flows(fitting)
    require(sequence, "no declared call is quick enough to repeat")
    only_reads = all(server.permissions.only_reads(sent.tool) for sent in first.values())
    due, is_in_step, is_judged = iter(first), True, False
    async for again in replay(server, sequence, with_progress(server)):
        label, mismatch = again.request.label, again.mismatch
        # After a call was left out, the state may not be what the later ones expect.
        is_in_step &= next(due) == label
        is_judged |= mismatch is None or mismatch.key != "success"
        if mismatch is None or (server.revision < _RICH_SINCE and _needs_a_richer_revision(first[label], mismatch)):
            continue
        if (is_in_step or only_reads) and await _holds_on_the_newest(server, again.request):
            is_judged = True
            steps = {first[label].exchange: "on the newest revision", again.exchange: "fails"}
            yield Problem(
                subject=label,
                message=f"{named(again.exchange).removeprefix('tools/call ')} works in {server.spoken[0]}, "
                "but not in an older revision",
                severity="warning" if first[label].asked_for_input else None,
                expected=mismatch.expected,
                actual=f"in {server.revision}: {mismatch.actual}",
                hint="Make it work there, or do not agree to that revision.",
                evidence=evidence(*steps, steps=steps),
            )
    require(is_judged, "the declared calls fail when they are repeated")


def _can_be_played_here(server: Probe, first: Sent) -> bool:
    # A dear call is repeated on one older revision only.
    if (first.seconds > _SLOW_SECONDS or first.asked_for_input) and server.revision != server.spoken[1]:
        return False
    # Without structured content, its flow might break off half way.
    feeds_on_structure = declared_calls(server).is_in_a_flow(first.request.label) and "structuredContent" in first.exchange.result
    if feeds_on_structure and server.revision < _RICH_SINCE:
        return False
    return not first.became_a_task or tasks.are_offered(server.revision, server.capabilities)


def _needs_a_richer_revision(first: Sent, mismatch: Mismatch) -> bool:
    result = first.exchange.result
    if first.asked_for_input or any(block.get("type") != "text" for block in as_objects(result.get("content"))):
        return True
    assert first.request.declared
    without_structure = Reply.of({"result": {key: value for key, value in result.items() if key != "structuredContent"}})
    return mismatch.key != "success" and unmet(first.request.declared, without_structure) is not None


@per_target
def _verdicts(server: Probe) -> dict[str, bool]:
    return {}


async def _holds_on_the_newest(server: Probe, call: Request) -> bool:
    """Finding out costs a new client, so it is done once for each call."""
    known = _verdicts(server)
    if call.label not in known:
        with unasked():
            known[call.label] = await holds_for_a_new_client(server, call)
    return known[call.label]

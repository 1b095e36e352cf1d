"""How calls find their tool: every listed name does, an unknown one does not, and `arguments` is optional."""

import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress

from mcp_layers.checks.common.lists import offered
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.explore.exploration import try_for_one_result
from mcp_layers.engine.explore.known import known_calls
from mcp_layers.engine.explore.survey import case_of, survey
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import Sent
from mcp_layers.engine.turned_away import unasked
from mcp_layers.engine.unknown_names import NO_SUCH_TOOL, answered_alike, call_unknown, says_unknown_tool
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Rank

_MOST_TRIED_BARE = 5


@check("tools.unknown-refused", severity="warning", spec="server/tools#error-handling")
async def unknown_refused(server: Probe) -> AsyncIterator[Problem]:
    """A call of a tool that does not exist gets a JSON-RPC error."""
    await offered(server)
    exchange = await call_unknown(server)
    if exchange.succeeded:
        flagged = server.reply_to(exchange).is_error
        yield Problem(
            message="a call of an unknown tool gets " + ("a result with isError" if flagged else "a success, without isError"),
            # Most SDKs do so, and clients take it.
            severity="note" if flagged else None,
            expected="error -32602",
            actual=exchange.summary,
            hint="" if flagged else "A client records the call as done.",
            evidence=evidence(exchange),
        )


@check("tools.listed-callable", phase=Phase.INVENTED, rank=Rank.LISTING, spec="server/tools#calling-tools")
async def listed_callable(server: Probe) -> AsyncIterator[Problem]:
    """The server knows each tool that it lists, when that tool is called."""
    answered = (await survey(server)).answered
    require(answered, "no call with our own arguments was answered")
    unknown = await call_unknown(server)

    def is_like_unknown(sent: Sent) -> bool:
        return NO_SUCH_TOOL in unknown.summary and answered_alike(sent.exchange, unknown)

    # The wording proves something only if the server has other words for other failures.
    has_other_words = any(sent.reply.is_error and not is_like_unknown(sent) for sent in answered)
    valid: dict[str, list[Sent]] = {}
    for sent in answered:
        if case_of(sent).valid:
            valid.setdefault(sent.tool, []).append(sent)
    lost = [
        own[0]
        for own in valid.values()
        if all(_says_unknown(sent) or (has_other_words and is_like_unknown(sent)) for sent in own)
    ]
    # A server may withdraw a tool as it runs.
    still_listed = [tool.get("name") for tool in (await server.list_again("tools/list")).entries] if lost else []
    for sent in (sent for sent in lost if sent.tool in still_listed):
        yield Problem(
            subject=sent.tool,
            severity=None if answered_alike(sent.exchange, unknown) or sent.exchange.code == -32601 else "warning",
            message=f"{sent.tool} is listed, but the server does not know it when it is called",
            actual=sent.reply.shown,
            hint="Make the list and the dispatch from one table.",
            evidence=evidence(sent.exchange),
        )


@check("tools.some-call-succeeds", phase=Phase.INVENTED, severity="warning")
async def some_call_succeeds(server: Probe) -> AsyncIterator[Problem]:
    """Some call of some tool gives a result without an error."""
    declared = declared_calls(server)
    require(not declared.failed, "a declared call has failed, which has been reported")
    tried = declared.sent
    with suppress(NotApplicable):
        tried += [sent for sent in (await survey(server)).answered if case_of(sent).valid]
        if not server.has_given_a_result and not (await survey(server)).is_rate_limited:
            await try_for_one_result(server)
    require(tried, "no tool was called")
    if server.has_given_a_result or all(sent.exchange.wants_input for sent in tried):
        return
    # An error that the user has not foreseen tells more.
    unforeseen = [sent for sent in tried if not sent.request.declared] or tried
    commonest = Counter(sent.reply.shown for sent in unforeseen).most_common(1)[0][0]
    example = next(sent for sent in unforeseen if sent.reply.shown == commonest)
    yield Problem(
        message=f"every call fails, so no tool has been seen to work: {example.tool} says {show(commonest, 200)}",
        actual=commonest,
        hint="If the server lacks a key or a service, give it that. If it only needs real arguments, declare a call.",
        evidence=evidence(example.exchange),
    )


def _says_unknown(sent: Sent) -> bool:
    """Also in a result that is not flagged as an error, if that is all it says."""
    unflagged = re.fullmatch(rf"(?i)\W*(?:error\W+)?unknown tool\W+{re.escape(sent.tool)}\W*", sent.reply.text[:300])
    return bool(unflagged) or says_unknown_tool(sent.exchange, sent.reply)


# A note, because agents always send the key, and the TypeScript SDK needs it.
@check("tools.arguments-optional", phase=Phase.INVENTED, severity="note", spec="server/tools#calling-tools")
async def arguments_optional(server: Probe) -> AsyncIterator[Problem]:
    """A call that works with empty `arguments` also works without that key. It warns if that call is a declared one."""
    bare = {
        sent.tool: sent
        for sent in await known_calls(server)
        if sent.succeeded and not sent.request.arguments and sent.seconds < 1
    }
    if not bare:
        raise NotApplicable("no tool that we may call works without arguments")

    def fails(exchange: Exchange) -> bool:
        return server.reply_to(exchange).is_error

    declared = {call.tool for call in server.settings.calls if not (call.arguments or call.arguments_from or call.error)}
    for name in sorted(bare, key=lambda name: name not in declared)[:_MOST_TRIED_BARE]:
        with unasked():
            without = await server.complete("tools/call", {"name": name})
            empty = await server.call(name, {}) if fails(without) else without
        if fails(without) and not fails(empty):
            said = Reply.of(without.reply).shown
            yield Problem(
                subject=name,
                severity="warning" if name in declared else None,
                message=f'{name} works with "arguments": {{}}, but fails when arguments is left out',
                actual=said,
                hint="The key is optional, and the Python SDK's client leaves it out. Read a missing one as {}.",
                evidence=evidence(empty, without),
            )

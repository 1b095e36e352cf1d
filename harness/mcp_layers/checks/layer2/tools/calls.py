"""How calls find their tool: every listed name does, an unknown one does not, and `arguments` is optional."""

import re
from collections.abc import AsyncIterator

from mcp_layers.checks.common.lists import offered
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.invented_calls import Trial, survey
from mcp_layers.engine.known_calls import known_calls
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import unasked
from mcp_layers.engine.unknown_names import NO_SUCH_TOOL, answered_alike, call_unknown, says_unknown_tool
from mcp_layers.model.matching import Reply
from mcp_layers.model.problem import NotApplicable, Problem, require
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
    require(trials := (await survey(server)).answered, "no call with our own arguments was answered")
    unknown = await call_unknown(server)

    def is_like_unknown(trial: Trial) -> bool:
        return NO_SUCH_TOOL in unknown.summary and answered_alike(trial.exchange, unknown)

    # The wording proves something only if the server has other words for other failures.
    has_other_words = any(trial.reply.is_error and not is_like_unknown(trial) for trial in trials)
    valid: dict[str, list[Trial]] = {}
    for trial in trials:
        valid.setdefault(trial.tool, []).extend([trial] * trial.case.valid)
    lost = [
        own[0]
        for own in valid.values()
        if own and all(_says_unknown(trial) or (has_other_words and is_like_unknown(trial)) for trial in own)
    ]
    # A server may withdraw a tool as it runs.
    still_listed = [tool.get("name") for tool in (await server.list_again("tools/list")).entries] if lost else []
    for trial in (trial for trial in lost if trial.tool in still_listed):
        yield Problem(
            subject=trial.tool,
            severity=None if answered_alike(trial.exchange, unknown) or trial.exchange.code == -32601 else "warning",
            message=f"{trial.tool} is listed, but the server does not know it when it is called",
            actual=trial.reply.shown,
            hint="Make the list and the dispatch from one table.",
            evidence=evidence(trial.exchange),
        )


def _says_unknown(trial: Trial) -> bool:
    """Also in a result that is not flagged as an error, if that is all it says."""
    unflagged = re.fullmatch(rf"(?i)\W*(?:error\W+)?unknown tool\W+{re.escape(trial.tool)}\W*", trial.reply.text[:300])
    return bool(unflagged) or says_unknown_tool(trial.exchange, trial.reply)


# A warning, because agents always send the key, and the TypeScript SDK needs it.
@check("tools.arguments-optional", phase=Phase.INVENTED, severity="warning", spec="server/tools#calling-tools")
async def arguments_optional(server: Probe) -> AsyncIterator[Problem]:
    """A call that works with empty `arguments` also works without that key."""
    bare = {call.tool: call for call in await known_calls(server) if call.succeeded and not call.arguments and call.seconds < 1}
    if not bare:
        raise NotApplicable("no tool that we may call works without arguments")

    def fails(exchange: Exchange) -> bool:
        return server.reply_to(exchange).is_error

    for name in list(bare)[:_MOST_TRIED_BARE]:
        with unasked():
            without = await server.complete("tools/call", {"name": name})
            empty = await server.call(name, {}) if fails(without) else without
        if fails(without) and not fails(empty):
            said = Reply.of(without.reply).shown
            yield Problem(
                subject=name,
                message=f'{name} works with "arguments": {{}}, but fails when arguments is left out',
                actual=said,
                hint="The key is optional, and the Python SDK's client leaves it out. Read a missing one as {}.",
                evidence=evidence(empty, without),
            )

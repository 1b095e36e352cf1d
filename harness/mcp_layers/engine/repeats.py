"""Which declared calls another client or revision may repeat, and whether a difference then proves anything."""

from typing import Any

from mcp_layers.checks.layer2.declared.results import calls_of
from mcp_layers.checks.layer2.tools.results import output_problems
from mcp_layers.engine.connect.diagnosis import fingerprint
from mcp_layers.engine.probe import Probe
from mcp_layers.model.matching import Reply, unmet
from mcp_layers.model.settings import Call


async def repeatable(server: Probe) -> dict[str, Call]:
    """By label, in the file's order. A call that failed when it was judged is left out, since that has been reported."""
    tools, run = await server.tools(), server.run
    failed = run.memo.get("failed calls", [])
    # The same call without `once` elsewhere in the file does not make it harmless.
    once = [(call.tool, call.arguments) for call in server.settings.calls if call.once]
    return {
        label: call
        for label, call in calls_of(server.settings).items()
        if call.tool in tools
        and (call.tool, call.arguments) not in once
        and label not in failed
        and not _breaks_its_schema(server, label, tools[call.tool])
        and fingerprint("tools/call", {"name": call.tool, "arguments": call.arguments}) not in run.sessions.fatal
    }


def _breaks_its_schema(server: Probe, label: str, tool: dict[str, Any]) -> bool:
    """That has been reported too."""
    memo, key = server.run.memo, ("breaks its schema", label)
    if key not in memo and (exchange := memo.get(("declared call", label))):
        memo[key] = any(output_problems(exchange, tool, server.run))
    return bool(memo.get(key))


async def is_steady(server: Probe, call: Call) -> bool:
    """Whether a new direct client that repeats the calls up to this one gets what is declared, twice running.

    If it does not, the result depends on the server's state, and a repeat that differs shows no fault.
    """
    newest = Probe(server.run, server.run.sessions.spoken[0])
    calls = list((await repeatable(newest)).values())
    earlier = calls[: next((at for at, other in enumerate(calls) if other is call), 0)]
    async with newest.fresh() as direct:
        for other in earlier:
            await direct.call(other.tool, other.arguments, timeout=other.timeout)
        for _ in range(2):
            exchange = await direct.call(call.tool, call.arguments, timeout=call.timeout)
            if unmet(call, Reply.of(exchange.reply, server.settings.error_pattern)):
                return False
    return True

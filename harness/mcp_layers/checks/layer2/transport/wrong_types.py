"""A request that is well-formed JSON-RPC, but has a field of the wrong type, costs only that request."""

from collections.abc import AsyncIterator
from typing import Any

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.calls.experiment import Proof, experiment
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.unknown_names import NO_SUCH_PROMPT, NO_SUCH_TOOL
from mcp_layers.model.problem import Found, Problem, require
from mcp_layers.runtime.log import error_line

_PATIENCE = 1
# No tool is named, so that none can run with its defaults.
_REQUESTS: dict[str, tuple[str, dict[str, Any]]] = {
    "whose arguments are a string": ("tools/call", {"name": NO_SUCH_TOOL, "arguments": '{"a": 1}'}),
    "whose arguments are an array": ("tools/call", {"name": NO_SUCH_TOOL, "arguments": [1]}),
    "whose name is an object": ("prompts/get", {"name": {"a": 1}}),
    "whose cursor is a number": ("tools/list", {"cursor": 1}),
    "whose uri is a number": ("resources/read", {"uri": 1}),
    "whose arguments are a number": ("prompts/get", {"name": NO_SUCH_PROMPT, "arguments": 1}),
}


@check("jsonrpc.wrong-types-survived", phase=Phase.ILLEGAL, spec="basic#error-codes")
async def wrong_types_survived(server: Probe) -> AsyncIterator[Problem]:
    """After a request with a wrongly typed field, the server still serves."""
    require(server.settings.launched, "the server is somebody else's, and this could end it")
    for what, (method, params) in _REQUESTS.items():
        if method.partition("/")[0] not in server.capabilities:
            continue
        seen: list[list[Exchange]] = []

        async def stops_serving(method: str = method, params: dict[str, Any] = params, seen: Any = seen) -> bool:
            seen.append(await _send_and_go_on(server, method, params))
            return bool(seen[-1])

        async def stops_by_itself() -> bool:
            return bool(await _send_and_go_on(server, server.cheap_method, {}))

        if await stops_serving() and await experiment(treatment=stops_serving, control=stops_by_itself) is Proof.SHOWN:
            wrong, following = seen[-1]
            yield Problem(
                subject=f"{method} {what}",
                message=f"the server no longer serves after an invalid {method} {what}",
                expected="an error for that request, and a server that goes on serving",
                actual=error_line(wrong.conversation.log.since(wrong.log_mark)) or following.summary,
                hint="Models and clients do send such requests. Check the type, and answer with -32602.",
                evidence=evidence(wrong, following),
            )
            return


async def _send_and_go_on(server: Probe, method: str, params: dict[str, Any]) -> list[Exchange]:
    """Return the request and the next one, if that is not served. The server is then replaced."""
    async with server.throwaway() as client:
        session = await client.session()
        usual = await client.send(await client.message(client.cheap_method))
        require(usual.succeeded, "the server does not serve as it is")
        wrong = await client.send(await client.message(method, params), timeout=_PATIENCE)
        following = await client.send(await client.message(client.cheap_method))
        is_running = session.server.status is None
        if following.succeeded or following.is_unwelcome or (is_running and await _serves_a_new_client(server)):
            return []
        await client.retire(session)
    await server.restart()
    return [wrong, following]


async def _serves_a_new_client(server: Probe) -> bool:
    """Over HTTP, a server may end the session that has misbehaved."""
    if server.transport == "stdio":
        return False
    try:
        with server.on_purpose():
            return (await server.greet(server.revision, {})).agreed is not None
    except Found:
        return False

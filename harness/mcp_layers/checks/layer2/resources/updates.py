"""A client that subscribes to a resource hears of its changes."""

import asyncio
from collections.abc import AsyncIterator

from mcp_layers.checks.common.observing import observers
from mcp_layers.clients.exchange import as_object, comes, evidence
from mcp_layers.clients.frames import Frame
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.gate import is_read_only
from mcp_layers.engine.known_calls import known_calls
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import PATIENCE, unasked
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.revisions import ALL, MODERN

_MOST_CALLS = 8


@check(
    "resources.updates-delivered", phase=Phase.INVENTED, severity="warning", revisions=ALL, spec="server/resources#subscriptions"
)
async def updates_delivered(server: Probe) -> AsyncIterator[Problem]:
    """When a call changes a resource, a client that has subscribed to it gets `notifications/resources/updated`."""
    server.once_for_each_era()
    require(as_object(server.capabilities.get("resources")).get("subscribe") is True, "the server takes no subscriptions")
    tools, known = await server.tools(), await known_calls(server.newest)
    calls = [call for call in known if call.succeeded and call.tool in tools and not is_read_only(tools[call.tool])]
    require(calls, "no call that may be repeated changes anything")
    async with server.fresh(capabilities={}) as client:
        session, watching, heard = await client.session(), await observers(client), asyncio.Event()
        with session.hearing(lambda frame: heard.set() if _is_update(frame) else None), unasked():
            require(await _subscribe(session, [observer.name for observer in watching]), "the subscription was not taken")
            before = [await observer.answer() for observer in watching]
            for call in calls[:_MOST_CALLS]:
                await client.call(call.tool, call.arguments, timeout=call.timeout)
            # A resource that differs at every read has not been changed.
            changed = [
                observer
                for observer, earlier in zip(watching, before, strict=True)
                if (now := await observer.answer()) != earlier and now == await observer.answer()
            ]
            require(changed, "no call that may be repeated changes a resource")
            await comes(heard, min(PATIENCE, server.settings.timeout))
    if not heard.is_set():
        yield Problem(
            subject=changed[0].name,
            message=f"the resource {changed[0].name} changes, but a client that has subscribed to it is not notified",
            expected="notifications/resources/updated",
            hint="Send it to each subscriber after a change, or do not declare resources.subscribe.",
            evidence=evidence(*changed[0].asked[:2]),
        )


def _is_update(frame: Frame) -> bool:
    return frame.message.get("method") == "notifications/resources/updated"


async def _subscribe(session: Session, uris: list[str]) -> bool:
    if session.revision == MODERN:
        listen, first = await session.listen({"resourceSubscriptions": uris})
        return bool(first and not listen.error)
    if isinstance(session.connection, StreamableConnection):
        # Some servers send the status only with the first event.
        await comes(session.connection.listen().settled, 1)
    return all([(await session.request("resources/subscribe", {"uri": uri})).succeeded for uri in uris])

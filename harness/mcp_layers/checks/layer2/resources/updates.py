"""A client that subscribes to a resource hears of its changes."""

import asyncio
from collections.abc import AsyncIterator

from mcp_layers.clients.exchange import as_object, comes, evidence
from mcp_layers.clients.frames import Frame
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.calls.reads import first_reads
from mcp_layers.engine.calls.replay import trace
from mcp_layers.engine.explore.known import known_calls
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import PATIENCE
from mcp_layers.engine.turned_away import unasked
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
    calls = [
        sent.request for sent in known if sent.succeeded and sent.tool in tools and not server.permissions.only_reads(sent.tool)
    ]
    require(calls, "no call that may be repeated changes anything")
    async with server.fresh(capabilities={}) as client:
        session, reads, heard = await client.session(), await first_reads(client), asyncio.Event()
        with session.hearing(lambda frame: heard.set() if _is_update(frame) else None), unasked():
            require(await _subscribe(session, [read.label for read in reads]), "the subscription was not taken")
            before = await trace(client, reads)
            await trace(client, calls[:_MOST_CALLS])
            after, again = await trace(client, reads), await trace(client, reads)
            # A resource that differs at every read has not been changed.
            changed = [
                (old, new) for old, new, same in zip(before, after, again, strict=True) if old.reply != new.reply == same.reply
            ]
            require(changed, "no call that may be repeated changes a resource")
            await comes(heard, min(PATIENCE, server.settings.timeout))
    if not heard.is_set():
        old, new = changed[0]
        yield Problem(
            subject=old.request.label,
            message=f"the resource {old.request.label} changes, but a client that has subscribed to it is not notified",
            expected="notifications/resources/updated",
            hint="Send it to each subscriber after a change, or do not declare resources.subscribe.",
            evidence=evidence(old.exchange, new.exchange),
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

"""Plays a sequence of requests in order, through any client."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable

from mcp_layers.clients.raw.session import asking_for_progress
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, Sent
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import Blocked, Found
from mcp_layers.model.reply import Reply

Sender = Callable[[Request], Awaitable[Sent]]
"""A client's way of sending one request, such as `Probe.play` or `SharedClient.play`."""


async def replay(server: Probe, sequence: Iterable[Request], send: Sender | None = None) -> AsyncIterator[Sent]:
    """Send each request with the values that this very replay has got, by default through our own client.

    A request is left out if a result that it needs has not come.
    """
    results: dict[str, Reply] = {}
    for planned in sequence:
        try:
            request = planned.filled(results)
        except (Blocked, Found):
            continue
        with server.permissions.repeating(request):
            sent = await (send or server.play)(request)
        # Another value than the declared one will do, so that what has been created is also deleted.
        expects_an_error = bool(request.declared and request.declared.error)
        if request.name and sent.reached_the_wire and sent.reply.is_error == expects_an_error:
            results[request.name] = sent.reply
        yield sent


async def trace(server: Probe, sequence: Iterable[Request], send: Sender | None = None) -> list[Sent]:
    """Replay a sequence to its end, and return all that came of it."""
    return [sent async for sent in replay(server, sequence, send)]


def with_progress(server: Probe) -> Sender:
    """Return a sender for repetitions that the user did not ask for. It asks for progress, so that those rules see some."""

    async def send(request: Request) -> Sent:
        with unasked():
            return await server.play(request, meta=asking_for_progress())

    return send

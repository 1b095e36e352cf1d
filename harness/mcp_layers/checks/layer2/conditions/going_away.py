"""A client goes away at any point. On stdio that ends the server, which `stdio.exits-with-stdin` judges."""

import asyncio
from contextlib import suppress

from mcp_layers.clients.exchange import Exchange, comes
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.conditions.families import Family
from mcp_layers.engine.conditions.trial import Trial
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.revisions import ALL, LEGACY

condition = Family(
    "conditions.client-leaves",
    "A server goes on giving the same answers after a client goes away, at whatever point.",
    revisions=ALL,
    transports={"http", "sse"},
).condition

_STATUS_SECONDS = 0.3
_REOPENING_SECONDS = (0, 0.05, 0.2, 0.75, 1.5)
"""The TypeScript client gives up after as long."""


@condition("after a client hangs up in the middle of a request, and so drops the connection")
async def hang_up(trial: Trial) -> None:
    """Catch the error of a write to a closed connection, and give back locks and slots in a `finally`."""
    slowest = max(trial.requests, key=lambda one: (one.method == "tools/call", one.seconds))
    async with trial.cut_off("all", slowest):
        await trial.midway(slowest)
    # When this has ended, so has the first, if it ran on.
    trial.afterwards = [slowest, trial.request]


@condition("after a client disconnects with a reset in the middle of a request")
async def reset(trial: Trial) -> None:
    """Handle the socket's errors, such as ECONNRESET and EPIPE, and give back locks and slots in a `finally`."""
    async with trial.cut_off("all", reset=True):
        await trial.midway()


@condition("after a client hangs up at the first byte of a response")
async def unread_response(trial: Trial) -> None:
    """Catch the error of a write to a closed connection, also for the later parts of a response."""
    async with trial.cut_off("all", reset=True) as answer:
        with suppress(TimeoutError):
            await asyncio.wait_for(answer.read(1), trial.patience)


@condition("after a client hangs up when it has sent half the body of a request")
async def half_a_body(trial: Trial) -> None:
    """Take a body that ends early as the end of that request alone."""
    async with trial.cut_off("half the body"):
        await asyncio.sleep(0.005)


@condition("after a client opens a connection and hangs up before its headers are whole")
async def half_the_headers(trial: Trial) -> None:
    """Health checks and browsers do this. Take an empty read as the end of that connection alone."""
    async with trial.cut_off("nothing"), trial.cut_off("half the headers"):
        await asyncio.sleep(0.005)


@condition("after a client ends its session and disconnects while its request is running", revisions=LEGACY)
async def session_ends_early(trial: Trial) -> None:
    """Drop the response to a session that has gone, and give back what its request held."""
    other = await trial.another_client()
    trial.give_up(trial.send(by=other))
    await trial.midway()
    await trial.server.close(other)


@condition("after a client closes its GET stream and so disconnects from it", transports={"http"}, revisions=LEGACY)
async def stream_closed(trial: Trial) -> None:
    """A session outlives its streams. End it only on DELETE, or when it has been idle."""
    other = await trial.another_client()
    # Some servers send the status only with the first event, and this needs none.
    other.connection.abandon(await _listen(trial, other, _STATUS_SECONDS / 6))
    await asyncio.sleep(0.01)
    await trial.ask(by=other)


@condition("after a client closes its GET stream", transports={"http"}, revisions=LEGACY, severity="warning")
async def stream_reopened(trial: Trial) -> None:
    """Free the session's stream when its connection closes, or let a new stream replace the old one."""
    other = await trial.another_client()
    if trial.server.streams_open_silently or (first := await _listen(trial, other)).status is None:
        raise NotApplicable("the stream's status comes only with its first event")
    other.connection.abandon(first)
    for pause in _REOPENING_SECONDS:
        await asyncio.sleep(pause)
        again = await _get(trial, other)
        if again.status in (None, 200) or again.is_unheard:
            return
    trial.shown.append(again)
    trial.doubt(again, other, f"it cannot open the stream again, and gets HTTP {again.status}")


async def _listen(trial: Trial, client: Session, seconds: float = _STATUS_SECONDS) -> Exchange:
    trial.shown.append(stream := await _get(trial, client, seconds))
    if stream.status not in (None, 200) or stream.failure:
        raise NotApplicable("the server has no GET stream")
    return stream


async def _get(trial: Trial, client: Session, seconds: float = _STATUS_SECONDS) -> Exchange:
    assert isinstance(client.connection, StreamableConnection)
    stream = client.connection.listen()
    await comes(stream.settled, seconds + 10 * min(one.seconds for one in trial.requests))
    return stream

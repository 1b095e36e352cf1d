"""Another client does something at the same moment. On stdio each client has a process of its own."""

import asyncio

from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.conditions.families import Family
from mcp_layers.engine.conditions.trial import Trial
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.revisions import ALL, LEGACY

condition = Family(
    "conditions.other-clients",
    "A client gets the same answers whatever other clients do at the same moment.",
    revisions=ALL,
    transports={"http", "sse"},
).condition


@condition("while a second client uses the same request id at the same moment", overlaps=True, needs_time=True)
async def same_ids(trial: Trial) -> None:
    """Every client counts its ids from the same number. Keep what is under way for each session, and not for the process."""
    other = await trial.another_client()
    rest = [one for one in trial.quick if one is not trial.request]
    # A server may run only one slow call at a time, so such a call meets a request of another kind.
    is_slow = trial.request not in trial.quick
    for theirs in [one for one in rest if one.method != "tools/call"][:1] if is_slow else [*rest[:2], trial.request]:
        trial.send(id=(id := trial.new_id()))
        if is_slow:
            await trial.midway()
        await trial.ask(theirs, other, id=id)


@condition("when another client cancels a request of its own with the same id", revisions=LEGACY, needs_time=True)
async def cancelled_id(trial: Trial) -> None:
    """A request id means something only within its session. Keep cancellations for each session."""
    other = await trial.another_client()
    before, during = [await other.wait(other.start(other.message("ping", id=trial.new_id()))) for _ in range(2)]
    await other.cancel(before)
    await trial.ask(id=before.message["id"])
    trial.send(id=during.message["id"])
    await trial.midway()
    await other.cancel(during)
    trial.shown.append(other.conversation.latest or during)


@condition("while another client is in the middle of its handshake, and when it then leaves", revisions=LEGACY)
async def unfinished_handshake(trial: Trial) -> None:
    """Keep whether the handshake is done for each session, and not for the process."""
    await trial.another_client(send_initialized=False)
    await trial.ask()


@condition("after another client has connected with the oldest revision and other capabilities", revisions=LEGACY)
async def different_client(trial: Trial) -> None:
    """Keep the revision and the client's capabilities for each session, and not for the process."""
    await trial.another_client(trial.server.spoken[-1], roots={}, sampling={})
    for request in [trial.request, *(one for one in trial.quick if one.method.endswith("/list"))]:
        await trial.ask(request)


@condition("when two clients connect at the same moment", revisions=LEGACY, overlaps=True)
async def simultaneous_handshakes(trial: Trial) -> None:
    """Make each session's transport and id from its own request, and not in a variable that all share."""
    for other in await asyncio.gather(trial.another_client(), trial.another_client(), return_exceptions=True):
        if isinstance(other, BaseException):
            raise other
        await trial.ask(by=other)


@condition("when another client ends its session during a request", revisions=LEGACY)
async def other_session_ends(trial: Trial) -> None:
    """When a session ends, close only what is its own."""
    other = await trial.another_client()
    trial.send()
    await trial.midway()
    await trial.server.close(other)


@condition("while another client holds its GET stream open", transports={"http"}, revisions=LEGACY)
async def other_stream_open(trial: Trial) -> None:
    """Send each response on the POST of its request, and let no stream hold a lock that others need."""
    if trial.server.has_failed("http.served-while-listening"):
        raise NotApplicable("this has already been found")
    other = await trial.another_client()
    assert isinstance(other.connection, StreamableConnection)
    trial.shown.append(other.connection.listen())
    await other.is_served(trial.patience)
    await trial.ask()


@condition("while another client is slow to send the body of its request")
async def slow_sender(trial: Trial) -> None:
    """Serve connections side by side, and take no lock before a request has been read."""
    async with trial.cut_off("half the body"):
        await asyncio.sleep(0.005)
        await trial.ask()

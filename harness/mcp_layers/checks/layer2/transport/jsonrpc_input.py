"""JSON-RPC, as the server takes it: every form of id, what it does not know, and what is no message at all."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object, as_objects, evidence
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.connect.diagnosis import has_ended, how_it_ended
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.revisions import ALL, BATCHING, MODERN
from mcp_layers.runtime.log import error_line

# SDKs count from 0, and other clients use digits in a string, words, or the time in milliseconds.
_IDS = (0, 1_800_000_000_000, "7", "request-8")
_RARE_IDS = ("é-西湖-😀", -1)
_UNKNOWN = "mcp-layers/no-such-method"
_BAD_INPUT: dict[str, tuple[bytes, int]] = {
    "a message without a method": (b'{"jsonrpc":"2.0","id":91,"params":{}}', -32600),
    "text that is not JSON": (b'{"jsonrpc":"2.0","id":92,"method":', -32700),
}
_SPOILED_SECONDS = 3


@check("jsonrpc.any-id", revisions=ALL, spec="basic#requests")
async def any_id(server: Probe) -> AsyncIterator[Problem]:
    """A request is served whatever string or integer its id is, 0 included."""
    server.once_for_each_era()
    usual, session = await server.request(server.cheap_method), await server.session()
    for id in (*_IDS, *_RARE_IDS):
        # jsonrpc.id-echoed watches what becomes of the id.
        exchange = await server.send(await server.message(server.cheap_method, id=id), legal=True)
        if exchange.response and exchange.succeeded == usual.succeeded:
            continue
        if exchange.response or not any(frame.is_response for frame in exchange.frames):
            misread = exchange.code == -32700 and not str(id).isascii()
            yield Problem(
                check="jsonrpc.utf-8" if misread else None,
                severity="warning" if id in _RARE_IDS and not misread else None,
                message=f"a request with the id {show(id)} is not served"
                + (": the server does not read its input as UTF-8" if misread else ", though others are"),
                expected="the same response for every string or integer id",
                actual=exchange.summary,
                hint="" if misread else "Only a message with no id at all is a notification. Keep an id as the value it came as.",
                evidence=evidence(exchange),
            )
        if exchange.failure and session.server.status is None:
            await server.recover(session)
        return


@check("jsonrpc.unknown-method", severity="warning", revisions=ALL, spec="basic#error-codes")
async def unknown_method(server: Probe) -> AsyncIterator[Problem]:
    """An unknown method is answered with -32601, and over HTTP from 2026-07-28 on with the status 404."""
    server.once_for_each_era()
    exchange = await server.attempt(_UNKNOWN)
    needs_404 = server.revision == MODERN and server.transport == "http"
    if exchange.code != -32601 or (needs_404 and exchange.status != 404):
        how = f"HTTP {exchange.status}" if exchange.code == -32601 or not exchange.response else _outcome(exchange)
        yield Problem(
            # The Python SDK 1 gives this code.
            severity="note" if exchange.code == -32602 else None,
            message=f"an unknown method is answered with {how}",
            expected="HTTP 404 with the error -32601" if needs_404 else "the error -32601",
            actual=exchange.summary,
            hint="Clients take -32601 to mean that a feature is missing, and anything else as a failure.",
        )


@check("jsonrpc.unknown-notification", revisions=ALL, spec="basic#notifications")
async def unknown_notification(server: Probe) -> AsyncIterator[Problem]:
    """The server goes on serving after a notification that it does not know."""
    server.once_for_each_era()
    await server.request(server.cheap_method)
    session = await server.session()
    exchange = await session.notify(f"notifications/{_UNKNOWN}")
    following = await session.request(server.cheap_method)
    if following.failure:
        problem = await _stopped(server, session, "an unknown notification", exchange, following)
        yield replace(problem, hint="Ignore it. Clients send the notifications of newer revisions and of extensions.")


@check(
    "jsonrpc.batches",
    phase=Phase.DAMAGING,
    severity="note",
    revisions=[BATCHING],
    transports={"stdio", "http"},
    spec="basic#batching",
)
async def batches(server: Probe) -> AsyncIterator[Problem]:
    """Under 2025-03-26, the one revision that has them, a batch of requests is answered."""
    # Common clients send none, and common SDKs take none, so the session is one that may be lost.
    async with server.throwaway() as client:
        batch = [await client.message("ping"), await client.message("ping")]
        exchange, answers, stopped = await _send_and_go_on(client, batch, "a batch")
    if stopped:
        yield stopped
    elif not all(request["id"] in [answer.get("id") for answer in answers] for request in batch):
        expected = "a response to each request"
        yield Problem(message="a batch is not answered", expected=expected, actual=exchange.summary, evidence=evidence(exchange))


@check("jsonrpc.bad-input", phase=Phase.DAMAGING, severity="warning", spec="basic#error-codes")
async def bad_input(server: Probe) -> AsyncIterator[Problem]:
    """Input that is not JSON is refused with -32700, JSON that is no request with -32600, and the server goes on serving."""
    for what, (body, code) in _BAD_INPUT.items():
        async with server.throwaway() as client:
            exchange, answers, stopped = await _send_and_go_on(client, body, what)
        if stopped:
            yield stopped
            return
        status, codes = exchange.status or 0, [as_object(answer.get("error")).get("code") for answer in answers]
        if status >= 500 or (status < 400 and code not in codes):
            yield Problem(
                subject=what,
                severity="note",
                message=f"{what} is answered with HTTP {status}" if status >= 500 else f"{what} is not refused with {code}",
                expected=f"the error {code}",
                actual=exchange.summary,
                evidence=evidence(exchange),
            )


async def _send_and_go_on(client: Probe, message: Any, what: str) -> tuple[Exchange, list[dict[str, Any]], Problem | None]:
    """All that came until a later request was answered, or the problem if none is."""
    patience = min(client.settings.timeout, _SPOILED_SECONDS)
    exchange = await client.send(message, timeout=patience)
    following = await client.send(await client.message(client.cheap_method), timeout=patience)
    if following.failure:
        problem = await _stopped(client, await client.session(), what, exchange, following)
        return exchange, [], replace(problem, subject=what, severity="warning")
    values = [frame.value for frame in exchange.frames + following.frames]
    return exchange, [answer for value in values for answer in as_objects(value if isinstance(value, list) else [value])], None


async def _stopped(client: Probe, session: Session, what: str, exchange: Exchange, following: Exchange) -> Problem:
    """Blame a message after which nothing is served, and let the next client have another server."""
    server = session.server
    outcome = how_it_ended(server.status or 0) if await has_ended(server, following) else "stops serving"
    problem = Problem(
        message=f"the server {outcome} after {what}",
        expected="it goes on serving",
        actual=error_line(server.log.since(exchange.log_mark)) or following.summary,
        evidence=evidence(exchange, following),
    )
    await client.retire(session)
    return problem


def _outcome(exchange: Exchange) -> str:
    return "a result" if exchange.succeeded else f"the error {show(exchange.code)}"

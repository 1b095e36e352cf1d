"""The lifecycle of the revisions that have a handshake: what is negotiated, and that the server keeps to it."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine.connect.diagnosis import with_log
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.greeting import Greeting
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model import modern
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, FUTURE, LEGACY, MODERN
from mcp_layers.runtime.log import error_line

_CURRENT_CAPABILITIES: dict[str, Any] = {
    "roots": {"listChanged": True},
    "sampling": {"context": {}, "tools": {}},
    "elicitation": {"form": {}, "url": {}},
    "tasks": {"list": {}, "cancel": {}, "requests": {"sampling": {"createMessage": {}}, "elicitation": {"create": {}}}},
    "experimental": {"com.example/trial": {}},
}
_RICH_CAPABILITIES = _CURRENT_CAPABILITIES | {"extensions": {"com.example/extension": {}}, "somethingNewer": {"option": True}}
_NEEDS = {"sampling/createMessage": "sampling", "elicitation/create": "elicitation", "roots/list": "roots"}


@check(
    "handshake.version-negotiated",
    phase=Phase.NEW_CLIENTS,
    rank=Rank.CONNECTION,
    revisions=LEGACY,
    newest_only=True,
    spec="basic/lifecycle#version-negotiation",
)
async def version_negotiated(server: Probe) -> AsyncIterator[Problem]:
    """Asked for a revision that it lacks, the server answers with one that it has."""
    future = await _future_greeting(server)
    if not future.exchange.succeeded and not await _takes_rich_capabilities(server):
        future = await _greet(server, FUTURE, "{}")
    greetings = {asked: server.greetings.get(asked) for asked in reversed(LEGACY)} | {FUTURE: future}
    for asked, greeting in greetings.items():
        # Silence on a real revision was blamed when it was asked for.
        if greeting and not greeting.agreed and (asked == FUTURE or not greeting.exchange.failure):
            yield _not_negotiated(server, asked, greeting.exchange)
            if not greeting.exchange.succeeded and not future.exchange.succeeded:
                return
    if future.agreed and future.agreed < server.revision:
        message = f"an unknown revision is answered with {future.agreed}, though the server has the newer {server.revision}"
        yield Problem(subject="latest", severity="note", message=message, evidence=evidence(future.exchange))


def _not_negotiated(server: Probe, asked: str, exchange: Exchange) -> Problem:
    given = exchange.result.get("protocolVersion")
    if given == FUTURE:
        message = f"the server echoes any protocolVersion: it claims the invented revision {FUTURE}"
    elif exchange.succeeded:
        message = (
            f"asked for the revision {asked}, the server answers with the protocolVersion {show(given)}, which has no handshake"
        )
    else:
        message = f"the server refuses the protocol version {asked}, instead of answering with one that it has"
    # The specification also shows a refusal, which locks out only the clients that ask for that revision.
    harmless = not exchange.succeeded and not exchange.failure and asked != LEGACY[-1]
    return Problem(
        subject=asked,
        severity="warning" if harmless else None,
        message=message,
        expected=f'"protocolVersion": "{server.revision}"',
        actual=exchange.summary,
        hint="Answer with the client's revision if the server has it, and otherwise with the server's newest.",
        evidence=evidence(exchange),
    )


@check(
    "handshake.any-capabilities", phase=Phase.NEW_CLIENTS, rank=Rank.CONNECTION, revisions=ALL, spec="schema#clientcapabilities"
)
async def any_capabilities(server: Probe) -> AsyncIterator[Problem]:
    """The server takes a client that declares current capabilities, and ignores those that it does not know."""
    server.once_for_each_era()
    if server.revision != MODERN and await _takes_rich_capabilities(server):
        return
    if (rich := await _declare(server, _RICH_CAPABILITIES)).succeeded:
        return
    current = await _declare(server, _CURRENT_CAPABILITIES)
    refused, which = (rich, "capabilities that it does not know") if current.succeeded else (current, "current capabilities")
    logged = error_line(refused.log)
    yield Problem(
        message=f"the server refuses a client that declares {which}",
        expected=f"{refused.method} succeeds, as it does without them",
        actual=with_log(refused.summary, logged),
        hint=advice(
            server,
            "Ignore unknown fields at every depth, or the server stops working when its clients are updated.",
            spring="Older MCP Java SDKs refuse unknown fields. Upgrade io.modelcontextprotocol.sdk.",
        ),
        evidence=evidence(refused),
    )


@per_target
async def _greet(server: Probe, revision: str, capabilities: str) -> Greeting:
    """Once for each question, since on stdio it costs a start. The capabilities are JSON."""
    return await server.greet(revision, json.loads(capabilities))


async def _future_greeting(server: Probe) -> Greeting:
    """A healthy server answers both questions in one handshake."""
    return await _greet(server, FUTURE, json.dumps(_RICH_CAPABILITIES))


async def _takes_rich_capabilities(server: Probe) -> bool:
    if (await _future_greeting(server)).exchange.succeeded or (await _declare(server, _RICH_CAPABILITIES)).succeeded:
        return True
    if not (await _declare(server, {})).succeeded:
        raise NotApplicable("the server takes no further client")
    return False


async def _declare(server: Probe, capabilities: dict[str, Any]) -> Exchange:
    if server.revision == MODERN:
        return await server.attempt("server/discover", {"_meta": {modern.CAPABILITIES: capabilities}})
    return (await _greet(server, server.revision, json.dumps(capabilities))).exchange


@watch("handshake.awaits-initialized", severity="warning", revisions=LEGACY, spec="basic/lifecycle#initialization")
def awaits_initialized(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """The server sends no request but `ping` before the client has sent `notifications/initialized`."""
    require(exchange.method == "initialize")
    for frame in exchange.frames:
        if "id" in frame.message and (method := frame.message.get("method", "ping")) != "ping":
            message = f"the server sends the request {method} before the handshake has ended"
            yield Problem(subject=str(method), message=message, actual=frame.text(), hint="Wait for notifications/initialized.")


@watch("handshake.only-negotiated", severity="warning", revisions=LEGACY, spec="basic/lifecycle#operation")
def only_negotiated(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """The server asks a client only for what the client has declared, and announces only the changes that it has declared."""
    require(any("method" in frame.message for frame in exchange.frames))
    conversation = exchange.conversation
    for frame in exchange.frames:
        method = str(frame.message.get("method"))
        if method in _NEEDS and _NEEDS[method] not in conversation.client_capabilities:
            message = f"the server sends {method} to a client that has not declared {_NEEDS[method]}"
            yield Problem(subject=method, message=message, actual=frame.text(), hint="Look at the client's capabilities first.")
        elif method.startswith("notifications/") and method.endswith("/list_changed"):
            listing = method.split("/")[1]
            if not as_object(conversation.server_capabilities.get(listing)).get("listChanged"):
                message = f"the server sends {method}, which clients ignore unless it declares {listing}.listChanged"
                yield Problem(subject=method, message=message, actual=frame.text())


@check("ping.answered", phase=Phase.LISTS, revisions=LEGACY, spec="basic/utilities/ping#behavior-requirements")
async def ping_answered(server: Probe) -> AsyncIterator[Problem]:
    """`ping` is answered with an empty result."""
    ping = await server.request("ping")
    if not ping.succeeded:
        hint = "Clients that watch a connection with ping take an error for a dead server."
        yield Problem(message="ping fails", expected='"result": {}', actual=ping.summary, hint=hint)
    elif ping.result.keys() - {"_meta"}:
        message = "ping has a result that is not empty, which the TypeScript client refuses"
        yield Problem(severity="warning", message=message, expected='"result": {}', actual=ping.summary)

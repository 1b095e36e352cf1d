"""The basics of 2026-07-28, in which there is no handshake and each request says everything in its `_meta`."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from mcp_layers.checks.common.refusals import is_refused, refusal_missing
from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model import modern
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import FUTURE, MODERN

_DEFINED_CODES = (-32020, -32021, -32022)
_RETIRED_CODES = (-32002, -32042)


@watch("stateless.no-requests", revisions=[MODERN], rank=Rank.SHAPE, spec="basic/transports/stdio#receiving-messages")
def no_requests(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """From 2026-07-28 on, the server sends no requests of its own."""
    require(exchange.frames)
    for frame in exchange.frames:
        if "id" in frame.message and "method" in frame.message:
            yield Problem(
                subject=str(frame.message["method"]),
                message=f"during {exchange.title}, the server sends {frame.message['method']}, which is never answered",
                actual=frame.text(),
                hint='Return a result with "resultType": "input_required" instead.',
            )


# A warning, because SDK clients always send it.
@check("meta.client-info-optional", severity="warning", revisions=[MODERN], spec="basic#meta")
async def client_info_optional(server: Probe) -> AsyncIterator[Problem]:
    """A request without `clientInfo` in its `_meta` is served."""
    exchange = await server.attempt("server/discover", {"_meta": {modern.CLIENT_INFO: None}})
    if not exchange.succeeded:
        yield Problem(
            message="a request without clientInfo, which is optional, fails", expected="a result", actual=exchange.summary
        )


@check("meta.required-fields", phase=Phase.ILLEGAL, severity="warning", revisions=[MODERN], spec="basic#meta")
async def required_fields(server: Probe) -> AsyncIterator[Problem]:
    """A request whose `_meta` lacks the revision or the client's capabilities is refused with -32602, and over HTTP with 400."""
    # To a server that has a handshake too, a request without the revision is one of the older kind.
    required = [modern.CAPABILITIES, modern.VERSION] if server.has_no_handshake else [modern.CAPABILITIES]
    async with server.throwaway() as client:
        for key in required:
            exchange = await client.send(await client.message(_plain_method(server), {"_meta": {key: None}}))
            # A revision that is missing from the body also differs from its header.
            if not is_refused(exchange, -32602) and not (key == modern.VERSION and is_refused(exchange, -32020)):
                message = f"a request without {key} in its _meta is not refused with -32602"
                yield refusal_missing(server, exchange, -32602, message, subject=key)


@check(
    "meta.unknown-version",
    phase=Phase.ILLEGAL,
    severity="warning",
    revisions=[MODERN],
    spec="basic/versioning#protocol-version-negotiation",
)
async def unknown_version(server: Probe) -> AsyncIterator[Problem]:
    """A revision that the server lacks is refused with -32022, whose data says what is supported and what was requested."""
    async with server.throwaway() as client:
        exchange = await _ask_for_the_future(client)
    if exchange.succeeded and server.transport == "stdio":
        # Some SDKs look only at the first request of a process, which is where a newer client would ask.
        async with server.fresh(greet=False) as client:
            exchange = await _ask_for_the_future(client, server.first_timeout)
    data, asked = as_object(exchange.error.get("data")), f"a request for the invented revision {FUTURE}"
    if exchange.succeeded and exchange.method != "server/discover":
        message = f"{asked} is served, so a newer client takes the answers for its own version's"
        yield replace(refusal_missing(server, exchange, -32022, message), severity="error")
    elif not is_refused(exchange, -32022):
        yield refusal_missing(server, exchange, -32022, f"{asked} is not refused with -32022, which names the versions to use")
    elif not (isinstance(data.get("supported"), list) and MODERN in data["supported"] and data.get("requested") == FUTURE):
        yield Problem(
            message="the error -32022 does not tell a client which revision to use instead",
            expected=show({"supported": [MODERN], "requested": FUTURE}),
            actual=exchange.summary,
            evidence=evidence(exchange),
        )


async def _ask_for_the_future(client: Probe, timeout: float | None = None) -> Exchange:
    request = await client.message(_plain_method(client), {"_meta": {modern.VERSION: FUTURE}})
    return await client.send(request, headers={"MCP-Protocol-Version": FUTURE}, timeout=timeout)


def _plain_method(server: Probe) -> str:
    return next(iter(server.declared_lists), "server/discover")


@watch("meta.server-info", severity="warning", revisions=[MODERN], spec="basic#meta")
def server_info(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """From 2026-07-28 on, every result names the server in its `_meta`."""
    require(exchange.succeeded)
    if exchange.legal and modern.SERVER_INFO not in as_object(exchange.result.get("_meta")):
        message = f"the result of {exchange.method} does not name the server"
        yield Problem(message=message, expected=f"{modern.SERVER_INFO} in _meta", actual=exchange.summary)


@watch("jsonrpc.error-codes", severity="warning", revisions=[MODERN], spec="basic#error-codes")
def error_codes(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """From 2026-07-28 on, the codes from -32000 to -32099 are used only as the specification defines them."""
    require(exchange.error)
    code, data = exchange.code, as_object(exchange.error.get("data"))
    if type(code) is not int or not -32099 <= code <= -32000:
        return
    said = f"{exchange.method} fails with the code {code}"
    if code in _RETIRED_CODES or (code <= -32020 and code not in _DEFINED_CODES):
        hint = "A missing resource is -32602 now." if code == -32002 else "Choose codes outside -32768 to -32000."
        yield Problem(subject=str(code), message=f"{said}, which {MODERN} reserves", actual=exchange.summary, hint=hint)
    elif code > -32020 and exchange.legal:
        yield Problem(
            subject=str(code),
            severity="note",
            message=f"{said}, from a range that new servers should not use",
            actual=exchange.summary,
        )
    elif code == -32021 and not data.get("requiredCapabilities"):
        yield Problem(subject=str(code), message=f"{said}, without data.requiredCapabilities", actual=exchange.summary)
    elif code == -32021 and not is_refused(exchange, code) and exchange.http and not exchange.http.events:
        yield Problem(subject=str(code), message=f"{said}, and HTTP {exchange.status} instead of 400", actual=exchange.summary)


@watch("results.known-type", rank=Rank.SHAPE, revisions=[MODERN], spec="basic#resulttype")
def known_type(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A `resultType` is `complete` or `input_required`, unless an extension that both sides declare adds others."""
    require("resultType" in exchange.result)
    stated = exchange.result.get("resultType")
    if not isinstance(stated, str) or stated in ("complete", "input_required"):
        return
    asked = exchange.declared
    if not as_object(asked.get("extensions")).keys() & as_object(target.capabilities_in(MODERN).get("extensions")).keys():
        message = f"{exchange.title} has the resultType {show(stated)}, which clients must take as invalid"
        yield Problem(subject=stated, message=message, expected='"complete" or "input_required"', actual=exchange.summary)

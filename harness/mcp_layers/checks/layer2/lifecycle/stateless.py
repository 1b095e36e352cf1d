"""The basics of 2026-07-28, in which there is no handshake and each request says everything in its `_meta`."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace

from mcp_layers.checks.layer2.transport.jsonrpc import META_KEY
from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine.listing import Listing, declared_lists, read_pages
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.target import TargetRun
from mcp_layers.model import modern
from mcp_layers.model.problem import NotApplicable, Problem, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import FUTURE, LEGACY, MODERN

_DEFINED_CODES = (-32020, -32021, -32022)
_RETIRED_CODES = (-32002, -32042)


@check("discover.served", order=8, severity="warning", transports={"http"}, spec="server/discover")
async def discover_served(server: Probe) -> AsyncIterator[Problem]:
    """A server that serves the requests of 2026-07-28 also answers `server/discover`."""
    sessions = server.run.sessions
    if MODERN in sessions.spoken or not (lists := declared_lists(server)):
        return
    async with Probe(server.run, MODERN).fresh(greet=False) as client:
        (await client.session()).conversation.spoiled = True
        listed = await client.send(await client.message(lists[0]))
    if "resultType" in listed.result:
        discover = sessions.greetings[MODERN].exchange
        yield Problem(
            message=f"the server serves {listed.method} as {MODERN} does, but not server/discover, so clients fall back",
            expected=f"a result whose supportedVersions has {MODERN}",
            actual=discover.summary,
            evidence=evidence(listed, discover),
        )


@check(
    "discover.named-to-old-clients",
    severity="warning",
    revisions=[MODERN],
    spec="basic/versioning#backward-compatibility-with-initialization-based-versions",
)
async def named_to_old_clients(server: Probe) -> AsyncIterator[Problem]:
    """A server that speaks only 2026-07-28 names that revision when it refuses `initialize`."""
    if server.run.sessions.spoken != [MODERN]:
        raise NotApplicable("the server accepts initialize")
    refusal = server.run.sessions.greetings[LEGACY[-1]].exchange
    if MODERN not in (refusal.response.text(10_000) if refusal.response else refusal.summary):
        yield Problem(
            message="the refusal of initialize does not say which revision the server speaks",
            expected=f"an error that names {MODERN}",
            actual=refusal.summary,
            hint="It is all that the user of an older client gets to see.",
            evidence=evidence(refusal),
        )


@check("discover.extension-ids", severity="warning", revisions=[MODERN], spec="basic/versioning#extension-negotiation")
async def extension_ids(server: Probe) -> AsyncIterator[Problem]:
    """The id of each extension has a prefix, as in `com.example/audit`."""
    for id in as_object(server.capabilities.get("extensions")):
        if not ((match := META_KEY.fullmatch(id)) and match["prefix"]):
            proof = evidence(server.run.sessions.greetings[MODERN].exchange)
            message = f"the extension id {show(id)} is not a prefix and a name"
            yield Problem(subject=id, message=message, expected="an id such as com.example/audit", actual=id, evidence=proof)


@check("stateless.new-connection", order=6, rank=Rank.LISTING, revisions=[MODERN], spec="basic#statelessness")
async def new_connection(server: Probe) -> AsyncIterator[Problem]:
    """A new connection is served without `server/discover`, and gets the same tools, resources and prompts."""
    known = {method: await server.listing(method) for method in declared_lists(server)}
    known = {method: listing for method, listing in known.items() if not listing.problem}
    if not known:
        raise NotApplicable("the server serves no list")
    async with server.fresh(greet=False) as client:
        # For handshake.any-capabilities, which comes next.
        await server.run.servers.launch_spare()
        first = await client.send(await client.message(next(iter(known))), legal=True, timeout=_with_a_start(server))
        if first.failure == "closed" and server.transport == "stdio" and not server.run.sessions.exclusive:
            # Perhaps a second copy cannot run at all, which opening a session finds out.
            await server.run.servers.stop((await client.session()).server)
            await server.run.sessions.discard(await server.run.sessions.open(MODERN))
            if server.run.sessions.exclusive:
                return
        if not first.succeeded:
            yield Problem(
                message=f"{first.method} fails as the first request of a connection, though it works after server/discover",
                expected="a list",
                actual=first.summary,
                hint="A client need not call server/discover. Take the revision and capabilities from each request's _meta.",
                evidence=evidence(first),
            )
            return
        others = {method: await read_pages(client, method) for method in known}
    for method, other in others.items():
        # A list may change with time, so a difference counts only if the first connection has not seen it either.
        if _names(other) != _names(known[method]) and _names(await read_pages(server, method)) == _names(known[method]):
            yield Problem(
                subject=method,
                severity="warning",
                message=f"{method} differs from one connection to another, though clients share one cached list",
                actual=f"only one of them has {', '.join(sorted(_names(other) ^ _names(known[method])))}",
                evidence=evidence(known[method].pages[0], other.pages[0]),
            )


def _names(listing: Listing) -> set[str]:
    return {str(entry.get("uri") or entry.get("uriTemplate") or entry.get("name")) for entry in listing.entries}


@watch("stateless.no-requests", revisions=[MODERN], rank=Rank.SHAPE, spec="basic/transports/stdio#receiving-messages")
def no_requests(exchange: Exchange, run: TargetRun) -> Iterator[Problem]:
    """From 2026-07-28 on, the server sends no requests of its own."""
    for frame in exchange.frames:
        if "id" in frame.message and "method" in frame.message:
            yield Problem(
                subject=str(frame.message["method"]),
                message=f"during {exchange.title}, the server sends {frame.message['method']}, which is never answered",
                actual=frame.text(),
                hint='Return a result with "resultType": "input_required" instead.',
            )


# A warning, because SDK clients always send it.
@check("meta.client-info-optional", order=33, severity="warning", revisions=[MODERN], spec="basic#meta")
async def client_info_optional(server: Probe) -> AsyncIterator[Problem]:
    """A request without `clientInfo` in its `_meta` is served."""
    exchange = await server.attempt("server/discover", {"_meta": {modern.CLIENT_INFO: None}})
    if not exchange.succeeded:
        yield Problem(
            message="a request without clientInfo, which is optional, fails", expected="a result", actual=exchange.summary
        )


@check("meta.required-fields", order=80, severity="warning", revisions=[MODERN], spec="basic#meta")
async def required_fields(server: Probe) -> AsyncIterator[Problem]:
    """A request whose `_meta` lacks the revision or the client's capabilities is refused with -32602, and over HTTP with 400."""
    # To a server that has a handshake too, a request without the revision is one of the older kind.
    required = [modern.CAPABILITIES, *[modern.VERSION] * (server.run.sessions.spoken == [MODERN])]
    async with server.throwaway() as client:
        for key in required:
            exchange = await client.send(await client.message(_plain_method(server), {"_meta": {key: None}}))
            # A revision that is missing from the body also differs from its header.
            if not is_refused(exchange, -32602) and not (key == modern.VERSION and is_refused(exchange, -32020)):
                message = f"a request without {key} in its _meta is not refused with -32602"
                yield refusal_missing(server, exchange, -32602, message, subject=key)


@check(
    "meta.unknown-version", order=80, severity="warning", revisions=[MODERN], spec="basic/versioning#protocol-version-negotiation"
)
async def unknown_version(server: Probe) -> AsyncIterator[Problem]:
    """A revision that the server lacks is refused with -32022, whose data says what is supported and what was requested."""
    async with server.throwaway() as client:
        exchange = await _ask_for_the_future(client)
    if exchange.succeeded and server.transport == "stdio":
        # Some SDKs look only at the first request of a process, which is where a newer client would ask.
        async with server.fresh(greet=False) as client:
            exchange = await _ask_for_the_future(client, _with_a_start(server))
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


def _with_a_start(server: Probe) -> float:
    """The time-out for a connection's first request."""
    return server.settings.timeout + 2 * server.settings.startup_timeout * (server.transport == "stdio")


def _plain_method(server: Probe) -> str:
    return next(iter(declared_lists(server)), "server/discover")


def is_refused(exchange: Exchange, code: int) -> bool:
    return exchange.code == code and (exchange.conversation.transport != "http" or exchange.status == 400)


def refusal_missing(server: Probe, exchange: Exchange, code: int, message: str, subject: str = "") -> Problem:
    return Problem(
        subject=subject,
        message=message,
        expected=f"HTTP 400 with the error {code}" if server.transport == "http" else f"the error {code}",
        actual=exchange.summary,
        evidence=evidence(exchange),
    )


@watch("meta.server-info", severity="warning", revisions=[MODERN], spec="basic#meta")
def server_info(exchange: Exchange, run: TargetRun) -> Iterator[Problem]:
    """From 2026-07-28 on, every result names the server in its `_meta`."""
    if exchange.succeeded and exchange.legal and modern.SERVER_INFO not in as_object(exchange.result.get("_meta")):
        message = f"the result of {exchange.method} does not name the server"
        yield Problem(message=message, expected=f"{modern.SERVER_INFO} in _meta", actual=exchange.summary)


@watch("jsonrpc.error-codes", severity="warning", revisions=[MODERN], spec="basic#error-codes")
def error_codes(exchange: Exchange, run: TargetRun) -> Iterator[Problem]:
    """From 2026-07-28 on, the codes from -32000 to -32099 are used only as the specification defines them."""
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
def known_type(exchange: Exchange, run: TargetRun) -> Iterator[Problem]:
    """A `resultType` is `complete` or `input_required`, unless an extension that both sides declare adds others."""
    stated = exchange.result.get("resultType")
    if not isinstance(stated, str) or stated in ("complete", "input_required"):
        return
    asked = as_object(as_object(exchange.params.get("_meta")).get(modern.CAPABILITIES))
    if not as_object(asked.get("extensions")).keys() & as_object(run.sessions.capabilities[MODERN].get("extensions")).keys():
        message = f"{exchange.title} has the resultType {show(stated)}, which clients must take as invalid"
        yield Problem(subject=stated, message=message, expected='"complete" or "input_required"', actual=exchange.summary)

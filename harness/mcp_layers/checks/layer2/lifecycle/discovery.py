"""How a client of 2026-07-28 begins: with `server/discover`, or with any other request."""

from collections.abc import AsyncIterator

from mcp_layers.clients.exchange import as_object, evidence
from mcp_layers.engine.listing import Listing
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.modern import META_KEY
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import LEGACY, MODERN


@check("discover.served", phase=Phase.NEW_CLIENTS, severity="warning", transports={"http"}, spec="server/discover")
async def discover_served(server: Probe) -> AsyncIterator[Problem]:
    """A server that serves the requests of 2026-07-28 also answers `server/discover`."""
    if server.options.revision not in (None, MODERN):
        raise NotApplicable("--revision names another revision")
    if MODERN in server.spoken:
        return
    require(lists := server.declared_lists, "the server has no list to ask for")
    async with server.on(MODERN).fresh(greet=False) as client:
        (await client.session()).conversation.spoiled = True
        listed = await client.send(await client.message(lists[0]))
    require("resultType" in listed.result, f"the server does not serve {MODERN}")
    discover = server.greetings[MODERN].exchange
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
    if not server.has_no_handshake:
        raise NotApplicable("the server is not known to refuse initialize")
    refusal = server.greetings[LEGACY[-1]].exchange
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
    require(server.capabilities.get("extensions"), "the server declares no extensions")
    for id in as_object(server.capabilities.get("extensions")):
        if not ((match := META_KEY.fullmatch(id)) and match["prefix"]):
            proof = evidence(server.greetings[MODERN].exchange)
            message = f"the extension id {show(id)} is not a prefix and a name"
            yield Problem(subject=id, message=message, expected="an id such as com.example/audit", actual=id, evidence=proof)


@check("stateless.new-connection", phase=Phase.NEW_CLIENTS, rank=Rank.LISTING, revisions=[MODERN], spec="basic#statelessness")
async def new_connection(server: Probe) -> AsyncIterator[Problem]:
    """A new connection is served without `server/discover`, and gets the same tools, resources and prompts."""
    known = {method: await server.listing(method) for method in server.declared_lists}
    known = {method: listing for method, listing in known.items() if not listing.problem}
    if not known:
        raise NotApplicable("the server serves no list")
    async with server.fresh(greet=False) as client:
        first = await client.send(await client.message(next(iter(known))), legal=True, timeout=server.first_timeout)
        if first.failure == "closed" and server.transport == "stdio" and not server.takes_one_client:
            # Perhaps a second copy cannot run at all, which opening a session finds out.
            await server.retire(await client.session())
            async with server.fresh():
                if server.takes_one_client:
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
        others = {method: await client.list_again(method) for method in known}
    for method, other in others.items():
        # A list may change with time, so a difference counts only if the first connection has not seen it either.
        if _names(other) != _names(known[method]) and _names(await server.list_again(method)) == _names(known[method]):
            yield Problem(
                subject=method,
                severity="warning",
                message=f"{method} differs from one connection to another, though clients share one cached list",
                actual=f"only one of them has {', '.join(sorted(_names(other) ^ _names(known[method])))}",
                evidence=evidence(known[method].pages[0], other.pages[0]),
            )


def _names(listing: Listing) -> set[str]:
    return {str(entry.get("uri") or entry.get("uriTemplate") or entry.get("name")) for entry in listing.entries}

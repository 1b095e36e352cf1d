"""Requests from web pages: foreign ones are refused, and those that the server allows can speak MCP."""

from collections.abc import AsyncIterator

from mcp_layers.clients.exchange import EVENT_STREAM, Exchange, evidence
from mcp_layers.clients.http import SESSION_ID, is_loopback
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.revisions import ALL, LEGACY

# These are only the values of a header. Nothing is sent to them.
_FOREIGN_PAGE = "http://mcp-layers.invalid"
_LOCAL_PAGE = "http://localhost:6274"


@check(
    "http.origin-checked",
    phase=Phase.ILLEGAL,
    severity="warning",
    revisions=ALL,
    transports={"http", "sse"},
    spec="basic/transports/streamable-http",
)
async def origin_checked(server: Probe) -> AsyncIterator[Problem]:
    """A request with a foreign `Origin` is refused, from 2025-11-25 on with 403."""
    server.once_for_each_era()
    exchange = await _sent_with(server, {"Origin": _FOREIGN_PAGE})
    if _is_served(exchange):
        yield Problem(
            message="a request with a foreign Origin is served, so a web page can reach the server through DNS rebinding",
            expected=f"HTTP 403 for Origin: {_FOREIGN_PAGE}",
            actual=f"HTTP {exchange.status}",
            hint=advice(
                server,
                "Refuse a request whose Origin header is present and not on an allow-list.",
                spring="Spring AI does not check it by default. Add a servlet filter that refuses unknown origins.",
            ),
            evidence=evidence(exchange),
        )
    elif exchange.status != 403 and server.revision >= LEGACY[-1]:
        message = "a request with a foreign Origin is refused, but not with 403"
        yield Problem(severity="note", message=message, expected="HTTP 403", actual=exchange.summary, evidence=evidence(exchange))


@check(
    "http.host-checked",
    phase=Phase.ILLEGAL,
    severity="warning",
    transports={"http", "sse"},
    spec="basic/transports/streamable-http",
)
async def host_checked(server: Probe) -> AsyncIterator[Problem]:
    """A server on a loopback address refuses a request with a foreign `Host`."""
    require(is_loopback((await server.session()).endpoint.url), "the server is not on a loopback address")
    require("host" not in map(str.lower, server.settings.headers), "the target names a public host")
    require(not server.has_failed("http.origin-checked"), "the same opening has been found with a foreign Origin")
    foreign = {"Host": _FOREIGN_PAGE.removeprefix("http://")}
    exchange = await _sent_with(server, foreign)
    if _is_served(exchange):
        yield Problem(
            message="a request with a foreign Host is served, which is how one arrives through DNS rebinding",
            expected=f"HTTP 403 or 421 for Host: {foreign['Host']}",
            actual=f"HTTP {exchange.status}",
            hint="On a loopback address, accept only localhost, 127.0.0.1 and [::1]. A browser sends no Origin with such a GET.",
            evidence=evidence(exchange),
        )


@check(
    "http.cors-complete",
    phase=Phase.ILLEGAL,
    severity="warning",
    revisions=ALL,
    transports={"http"},
    spec="https://fetch.spec.whatwg.org/#http-cors-protocol",
)
async def cors_complete(server: Probe) -> AsyncIterator[Problem]:
    """A server that allows a web page's origin also allows MCP's headers, and lets the page read the session id."""
    server.once_for_each_era()
    page = {"Origin": next((value for name, value in server.settings.headers.items() if name.lower() == "origin"), _LOCAL_PAGE)}
    async with server.throwaway() as client:
        served = await client.send(await client.message(server.cheap_method), headers=page)
        assert served.http
        if not (served.http.ok and _listed(served, "allow-origin") & {"*", page["Origin"].lower()}):
            raise NotApplicable("the server does not allow web pages")
        needed = {name.lower() for name in served.http.headers} - {"accept", "origin", "host"}
        asking = page | {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": ",".join(sorted(needed))}
        # A browser sends none of the request's own headers with its preflight.
        preflight = await client.http("OPTIONS", headers={**dict.fromkeys(needed), **asking})
    allowed = _listed(preflight, "allow-headers")
    if blocked := sorted(needed - allowed if "*" not in allowed else ()):
        yield Problem(
            subject="Access-Control-Allow-Headers",
            message=f"the server allows web pages, but its preflight does not allow {', '.join(blocked)}",
            actual=", ".join(sorted(allowed)) or preflight.summary,
            evidence=evidence(preflight),
        )
    elif not (_is_served(preflight) and _listed(preflight, "allow-origin") & {"*", page["Origin"].lower()}):
        message = "the server allows web pages, but refuses the preflight that a browser sends first"
        hint = "Answer OPTIONS with 204 and Access-Control-Allow-Origin, before any check of credentials."
        yield Problem(subject="preflight", message=message, actual=preflight.summary, hint=hint, evidence=evidence(preflight))
    if SESSION_ID in served.http.headers and not _listed(served, "expose-headers") & {"*", SESSION_ID.lower()}:
        message = f"the server allows web pages, but does not expose {SESSION_ID} to them"
        yield Problem(subject="Access-Control-Expose-Headers", message=message, evidence=evidence(served))


async def _sent_with(server: Probe, foreign: dict[str, str]) -> Exchange:
    async with server.throwaway() as client:
        exchange = await client.send(await client.message(server.cheap_method), headers=foreign)
        if server.transport == "sse" and _is_served(exchange):
            # A page that cannot open the stream never learns where to post.
            exchange = await client.http("GET", headers={"Accept": EVENT_STREAM, **foreign})
    return exchange


def _is_served(exchange: Exchange) -> bool:
    # On SSE, the response can come on the stream before the POST has its status.
    return exchange.http.ok if exchange.http and exchange.status else exchange.response is not None


def _listed(exchange: Exchange, name: str) -> set[str]:
    value = exchange.http.reply_headers.get(f"access-control-{name}", "") if exchange.http else ""
    return {entry.strip().lower() for entry in value.split(",")} - {""}

"""What a 401 means: the login's fault if the target has `oauth`, and otherwise whether a client could log in."""

import asyncio
from dataclasses import dataclass, field, replace

from mcp_layers.clients.base import Endpoint
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.http import is_loopback, origin
from mcp_layers.clients.oauth import discovery
from mcp_layers.clients.oauth.discovery import Resource, WrongResource, challenge
from mcp_layers.clients.oauth.login import Login
from mcp_layers.clients.oauth.sdk_demands import metadata_problems
from mcp_layers.clients.oauth.steps import Broken, Step
from mcp_layers.clients.oauth.web import OutOfReach, Web, is_own, is_safe, outcome
from mcp_layers.model.problem import Problem
from mcp_layers.model.redaction import Redactor

TURNS_AWAY = (302, 303, 403)
"""These statuses can only mean that a token is missing. With any other, it takes a login to tell."""


def login_problem(login: Login, exchange: Exchange) -> Problem | None:
    """Which step of the login is behind a request that was turned away, if any is."""
    assert exchange.http
    if exchange.status == 401 and login.failure:
        return login.failure.problem
    if exchange.status == 401 and login.tokens:
        return token_refused(login, exchange, Step.USE).problem
    return no_challenge(exchange) if exchange.status in TURNS_AWAY and not login.tokens else None


def no_challenge(exchange: Exchange) -> Problem:
    message = f"without a token, {outcome(exchange)}, and only a 401 makes a client log in"
    return Broken(
        Step.CHALLENGE, message, exchange, expected='HTTP 401, with WWW-Authenticate: Bearer resource_metadata="…"'
    ).problem


def token_refused(login: Login, exchange: Exchange, step: Step) -> Broken:
    assert exchange.http and login.flow.found
    return Broken(
        step,
        f"{exchange.title} gets HTTP {exchange.status} with a token that the issuer has just made",
        exchange,
        # A third party may have ignored `resource`, and made a token for another audience.
        to_blame=is_own(login.flow.found[1].name, login.flow.url),
        actual=challenge(exchange, "error_description") or "",
        hint="Compare the issuer, audience and scopes that the server expects with those that its metadata names.",
    ).after(login.flow.trail)


@dataclass
class Reading:
    """What the metadata on a server's own origin says, with no login."""

    offers_login: bool = True
    problems: list[Problem] = field(default_factory=list)
    issuer_unjudged: str = ""
    """Why the issuer's metadata was not read."""


async def read_metadata(endpoint: Endpoint, redactor: Redactor, refusal: Exchange) -> Reading:
    url, unjudged = endpoint.url, "the server names no authorization server"
    async with Web(
        url, {}, endpoint.server.log, endpoint.settings.timeout, redactor, lambda one: origin(one) == origin(url)
    ) as web:
        try:
            resource = await discovery.find_resource(web, refusal)
        except OutOfReach as elsewhere:
            message = "the OAuth metadata is on another origin, so it was not checked"
            note = Problem(check=Step.RESOURCE.check, severity="note", message=message, actual=str(elsewhere))
            return Reading(
                challenge(refusal, "resource_metadata") is not None, [replace(note, evidence=evidence(refusal))], message
            )
        except Broken as broken:
            # A server that is tried on this machine may well be set up for its public address.
            named = origin(broken.name)[:2] if isinstance(broken, WrongResource) and broken.name else origin(url)[:2]
            deployed = is_loopback(url) and named != origin(url)[:2] and not challenge(refusal, "resource_metadata")
            return Reading(True, [replace(broken.plain, severity="warning" if deployed else None)], unjudged)
        readings = [await _read_issuer(web, resource, name, refusal) for name in resource.issuers[:5]]
        # One issuer that works is enough.
        return min(readings, key=lambda reading: len(reading.problems))


async def _read_issuer(web: Web, resource: Resource, name: str, refusal: Exchange) -> Reading:
    try:
        if resource.has_metadata and is_safe(name, web.server):
            web.require_reach(name)
        issuer = await discovery.find_issuer(web, resource, name)
        if not issuer.has_metadata:
            return Reading(False, [_no_metadata(refusal, resource.read)], "the server names no authorization server")
        is_for_machines = issuer.lists("grant_types_supported") == ["client_credentials"]
        warning = None if is_for_machines else discovery.require_codes(web, issuer)
        refused = metadata_problems(web.server, resource, issuer, uses_codes=not is_for_machines)
        if refused and not warning:
            warning = replace(refused[0], check=Step.ISSUER.check, severity="warning")
    except OutOfReach:
        if is_loopback(name) and not await _listens(name):
            return Reading(problems=[_absent(name, resource.read)])
        return Reading(issuer_unjudged="the authorization server is on another origin, which only `oauth = true` contacts")
    except Broken as broken:
        warning = replace(broken.plain, severity="warning")
    return Reading(problems=[warning] if warning else [])


async def _listens(url: str) -> bool:
    """Nothing is sent, since whatever has that port may not be the user's issuer."""
    scheme, host, port = origin(url)
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(host, port or (443 if scheme == "https" else 80)), 5)
    except TimeoutError:
        return True
    except OSError:
        return False
    writer.close()
    return True


def _absent(name: str, read: Exchange) -> Problem:
    return Problem(
        check=Step.ISSUER.check,
        severity="warning",
        message=f"nothing listens at the authorization server {name}, so no client can log in",
        hint="Start it, or correct authorization_servers in the server's resource metadata.",
        evidence=evidence(read),
    )


def _no_metadata(refusal: Exchange, read: Exchange) -> Problem:
    assert refusal.http
    problem = Problem(check=Step.RESOURCE.check, evidence=evidence(refusal, read))
    if "www-authenticate" in refusal.http.reply_headers:
        message = "the server has no OAuth metadata, so no client can log in by itself"
        return replace(problem, severity="note", message=message, hint="That is right if users are handed a fixed token or key.")
    return replace(
        problem,
        severity="warning",
        message="the 401 has no WWW-Authenticate header and the server has no OAuth metadata, so no login can begin",
        expected='WWW-Authenticate: Bearer resource_metadata="…", or Bearer alone for a fixed token',
        actual="no WWW-Authenticate header",
    )

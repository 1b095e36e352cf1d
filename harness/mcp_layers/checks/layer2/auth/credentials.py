"""A protected server keeps out those without credentials, and tells them where to get some."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from mcp_layers.checks.common.other_tokens import ask_in, requests_to_try, try_with
from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.oauth.steps import Step
from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.calls.guests import NEEDS_CREDENTIALS
from mcp_layers.engine.connect import oauth
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.view import per_target
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, MODERN
from mcp_layers.model.secrets import credential_headers

_NOT_A_TOKEN = "mcp-layers-not-a-token"
_EXPIRED = "an expired token"
_DISCOVERY = "basic/authorization/authorization-server-discovery"


_IF_PROTECTED: dict[str, Any] = {
    "phase": Phase.DAMAGING,
    "transports": {"http", "sse"},
    "when": lambda target: bool(credential_headers(target)),
}


@check(
    NEEDS_CREDENTIALS,
    rank=Rank.ACCESS,
    revisions=ALL,
    spec="basic/authorization#token-requirements",
    repeats_held_back_calls=True,
    **_IF_PROTECTED,
)
async def required(server: Probe) -> AsyncIterator[Problem]:
    """A server for which credentials are configured refuses a call without them."""
    server.once_for_each_era()
    without = dict.fromkeys(credential_headers(server.settings))
    tried = await try_with(server, server.revision, None)
    # A call that is made only once has had its try before it was made.
    tried = [*declared_calls(server).tried_without_credentials.values(), *tried]
    if not any(_got_in(server, exchange) for exchange in tried):
        if borrowed := await _in_anothers_session(server, without):
            message = f"{borrowed.title} succeeds without credentials, in a session that was opened with them"
            hint = "Check the credentials of every request. A session id is no proof of identity."
            yield _admitted(borrowed, message, hint=hint)
        return
    calls = [exchange for exchange in tried if exchange.method == "tools/call"]
    require(calls, "the lists are open, which may be meant, and no call may be made")
    admitted = {exchange.subject: exchange for exchange in calls if _got_in(server, exchange)}
    # Tools may be public beside protected ones, and a key may only raise a quota.
    should_be_closed = (
        any(call.tool in admitted for call in server.settings.calls) or admitted.keys() >= (await server.tools()).keys()
    )
    is_certain = _has_bearer(server) and should_be_closed and all(_got_in(server, exchange) for exchange in calls)
    for exchange in admitted.values():
        problem = _admitted(exchange, f"{exchange.title} succeeds without credentials", "If that is meant, ignore this check.")
        yield replace(problem, severity=None if is_certain else "warning")


@check(
    "auth.bad-token-refused",
    rank=Rank.ACCESS,
    revisions=ALL,
    spec="basic/authorization#token-handling",
    repeats_held_back_calls=True,
    **_IF_PROTECTED,
)
async def bad_token_refused(server: Probe) -> AsyncIterator[Problem]:
    """A server that needs credentials answers invalid ones with 401."""
    server.once_for_each_era()
    if all(_got_in(server, exchange) for exchange in await try_with(server, server.revision, None)):
        raise NotApplicable("the server needs no credentials")
    for what, token in (await _bad_tokens(server)).items():
        tried = await try_with(server, server.revision, token)
        refused = [exchange for exchange in tried if not _got_in(server, exchange)]
        # Servers allow for clocks that differ, so a token that has only just expired may still work.
        if not refused and what != _EXPIRED:
            hint = "Verify the whole token, with its signature if it has one."
            yield _admitted(tried[0], f"{tried[0].title} succeeds with {what}", hint=hint)
            return
        if refused and refused[0].status != 401 and _has_bearer(server):
            got = f"HTTP {refused[0].status}" if refused[0].status else "no response"
            yield Problem(
                # A fixed token is never renewed.
                severity=None if server.settings.oauth else "warning",
                message=f"{what} gets {got} and not 401, so a client whose token has expired does not renew it",
                expected="HTTP 401",
                actual=refused[0].summary,
                hint="Catch whatever verifying a token can raise.",
                evidence=evidence(refused[0]),
            )
            return


@check(Step.RESOURCE.check, spec=f"{_DISCOVERY}#authorization-server-location", **_IF_PROTECTED)
async def oauth_metadata(server: Probe) -> AsyncIterator[Problem]:
    """A 401 leads to OAuth metadata that names this server as its resource, and an authorization server."""
    for problem in (await _reading(server)).problems:
        yield problem


@check(Step.ISSUER.check, spec=f"{_DISCOVERY}#authorization-server-metadata-discovery", **_IF_PROTECTED)
async def issuer_metadata(server: Probe) -> AsyncIterator[Problem]:
    """The authorization server has metadata with its own name, its endpoints and PKCE. Without `oauth`, this only warns."""
    reading = await _reading(server)
    if reading.issuer_unjudged:
        raise NotApplicable(reading.issuer_unjudged)
    for problem in reading.problems:
        yield problem


@per_target
async def _reading(server: Probe) -> oauth.Reading:
    if server.settings.oauth:
        return oauth.Reading(problems=(await server.logged_in()).flow.remarks)
    tried = await try_with(server, server.revision, None)
    if not (refusal := next((exchange for exchange in tried if exchange.status == 401), None)):
        raise NotApplicable("the server never answers 401")
    return await oauth.read_metadata((await server.session()).endpoint, server.redactor, refusal)


async def _bad_tokens(server: Probe) -> dict[str, str]:
    tokens = {"an invented token": _NOT_A_TOKEN}
    if server.settings.oauth:
        login = await server.logged_in()
        real = (await login.require()).access_token
        # In a JWT, this is the signature. Its very last character has bits that do not count.
        at = max(len(real.rstrip("=")) - 4, 0)
        server.redactor.add(spoiled := real[:at] + ("b" if real[at] in "aA" else "a") + real[at + 1 :])
        tokens["a token with one character changed"] = spoiled
        if login.earlier and login.earlier[0].seconds_left < 0:
            tokens[_EXPIRED] = login.earlier[0].access_token
    return tokens


def _has_bearer(server: Probe) -> bool:
    return bool(server.settings.oauth) or any(value.lower().startswith("bearer ") for value in server.settings.headers.values())


def _got_in(server: Probe, exchange: Exchange) -> bool:
    return exchange.succeeded and not server.reply_to(exchange).is_error


def _admitted(exchange: Exchange, message: str, hint: str) -> Problem:
    # Not the result, which was meant to be private.
    return Problem(
        subject=exchange.subject, message=message, expected="HTTP 401", actual="a result", hint=hint, evidence=evidence(exchange)
    )


async def _in_anothers_session(server: Probe, without: HeaderChanges) -> Exchange | None:
    """A call that succeeds when only the handshake had credentials."""
    method, params, headers = (await requests_to_try(server))[0]
    if method != "tools/call" or server.revision == MODERN:
        return None
    async with server.throwaway() as client:
        exchange = await ask_in(await client.session(), method, params, {**headers, **without})
    return exchange if _got_in(server, exchange) else None

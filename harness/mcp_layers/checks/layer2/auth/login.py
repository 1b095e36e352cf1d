"""The steps of a login. The first 401 sets it off, and clients/oauth reports the step that breaks under its rule here."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from mcp_layers.checks.common.other_tokens import try_with
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.oauth.grants import Grants
from mcp_layers.clients.oauth.sdk_demands import metadata_problems
from mcp_layers.clients.oauth.steps import POSSIBLE, Broken, NeedsPerson, Step
from mcp_layers.clients.oauth.store import Registration
from mcp_layers.clients.oauth.web import OutOfReach, document, is_own
from mcp_layers.engine.connect.oauth import login_problem, token_refused
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.model.problem import Found, NotApplicable, Problem
from mcp_layers.model.result import Rank

_PAGE = "basic/authorization"
_CODES = f"{_PAGE}/security-considerations#authorization-code-protection"
_SDKS = "auth.sdks-can-log-in"
_STEP: dict[str, Any] = {"transports": {"http", "sse"}, "rank": Rank.CONNECTION}
# An issuer may answer a misused code by revoking the client's tokens, so these come late.
_WITH_OAUTH: dict[str, Any] = {"transports": {"http", "sse"}, "phase": Phase.DAMAGING, "when": lambda target: bool(target.oauth)}

rule(
    Step.CHALLENGE.check,
    "A request without a token gets 401, which makes a client log in.",
    spec=f"{_PAGE}#error-handling",
    **_STEP,
)
rule(
    Step.REGISTRATION.check,
    "An issuer that offers registration gives a new client an id.",
    spec=f"{_PAGE}/client-registration#dynamic-client-registration",
    **_STEP,
)
rule(
    Step.AUTHORIZATION.check,
    "The authorization endpoint shows a page, or sends the browser back with a code, the `state` and the right `iss`.",
    spec=f"{_PAGE}#authorization-response-validation",
    **_STEP,
)
rule(Step.TOKEN.check, "The token endpoint gives a Bearer token.", spec=f"{_PAGE}#authorization-flow-steps", **_STEP)
rule(
    POSSIBLE,
    "A login needs no person, the `oauth` table fits the issuer, and a third party's issuer does its part.",
    blames_server=False,
    **_STEP,
)


@check(Step.USE.check, spec=f"{_PAGE}#token-handling", rank=Rank.CONNECTION, **_WITH_OAUTH)
async def token_accepted(server: Probe) -> AsyncIterator[Problem]:
    """A login goes through, and the server accepts its token."""
    login = await server.logged_in()
    exchange = await server.send(await server.message(server.cheap_method), legal=True)
    if problem := login_problem(login, exchange):
        yield problem


@check(_SDKS, spec=f"{_PAGE}#authorization-flow-steps", **_WITH_OAUTH)
async def sdks_can_log_in(server: Probe) -> AsyncIterator[Problem]:
    """The TypeScript and Python SDKs accept the login's metadata, and the issuer's replies."""
    login = await server.logged_in()
    flow, tokens = login.flow, await login.require()
    assert flow.found
    problems = metadata_problems(flow.url, *flow.found, uses_codes=flow.settings.grant == "authorization_code")
    if refusal := await flow.registration_refusal():
        problems.append(Problem(subject=Step.REGISTRATION.title, message=refusal))
    if tokens.sdk_refusal:
        hint = ""
        if flow.store.read().tokens:
            hint = "This was seen when the stored tokens were made. Once it is mended, run `mcp-layers login` again."
        problems.append(Problem(subject=Step.TOKEN.title, message=tokens.sdk_refusal, hint=hint))
    is_third_partys = not is_own(flow.found[1].name, flow.url)
    for problem in problems:
        # The server writes the resource metadata, and the issuer's name in it.
        if is_third_partys and problem.subject not in (Step.RESOURCE.title, "issuer"):
            yield replace(problem, check=POSSIBLE, message=f"{problem.message}, at a third party")
        else:
            yield problem
    if flow.settings.resource is not None:
        message = "the SDKs send the server's URL as `resource`, and this login does not show that the issuer takes it"
        yield Problem(subject="resource", severity="note", message=message)


@check(Step.REFRESH.check, spec=f"{_PAGE}#refresh-tokens", **_WITH_OAUTH)
async def token_refreshed(server: Probe) -> AsyncIterator[Problem]:
    """A refresh token gets a new access token, which the server accepts."""
    async with _separate_grant(server) as (grants, client):
        first = await grants.by_code(client, *await _code(grants, client))
        if not first.refresh_token:
            raise NotApplicable("the issuer gives no refresh token")
        tokens = await grants.by_refresh(client, first)
        if tokens.sdk_refusal and not first.sdk_refusal:
            yield Problem(check=_SDKS, subject=Step.REFRESH.title, message=f"at a refresh, {tokens.sdk_refusal}")
        tried = await try_with(server, server.revision, tokens.access_token)
        if (refused := next((one for one in tried if one.status in (401, 403, 500)), None)) and tokens.seconds_left > 1:
            yield replace(token_refused(await server.logged_in(), refused, Step.REFRESH).problem, waivable=True)


@check("auth.verifier-checked", spec=_CODES, **_WITH_OAUTH)
async def verifier_checked(server: Probe) -> AsyncIterator[Problem]:
    """A code is refused unless it comes with its PKCE verifier."""
    async with _separate_grant(server) as (grants, client):
        # A stand-in for a real issuer may not know PKCE, and says so by leaving it out of its metadata.
        stands_in = not (grants.issuer.lists("code_challenge_methods_supported") or grants.is_in_the_server)
        for what in ("a wrong PKCE verifier", "no PKCE verifier"):
            code, verifier = await _code(grants, client)
            exchange = await grants.redeem(client, code, verifier[::-1] if "wrong" in what else "")
            if problem := _unless_refused(exchange, f"a code with {what}", "Compare the verifier's SHA-256 with the challenge."):
                yield replace(problem, severity="warning") if stands_in else problem
                return


@check("auth.code-used-once", spec=_CODES, **_WITH_OAUTH)
async def code_used_once(server: Probe) -> AsyncIterator[Problem]:
    """A code is refused when it is used a second time."""
    async with _separate_grant(server) as (grants, client):
        code, verifier = await _code(grants, client)
        await grants.by_code(client, code, verifier)
        exchange = await grants.redeem(client, code, verifier)
        if problem := _unless_refused(exchange, "a code that is used twice", "Delete a code when it is first used."):
            yield problem


@asynccontextmanager
async def _separate_grant(server: Probe) -> AsyncIterator[tuple[Grants, Registration]]:
    """For experiments, which leave the run's own tokens alone and never reach a third party."""
    flow = (await server.logged_in()).flow
    if flow.settings.grant != "authorization_code":
        raise NotApplicable("the login uses client credentials, and no code")
    assert flow.client
    try:
        async with flow.web(within=lambda url: is_own(url, flow.url)) as web:
            grants = flow.grants(web)
            for address in (grants.issuer.name, grants.issuer.endpoint(web, "token")):
                web.require_reach(address)
            yield grants, flow.client
    except OutOfReach:
        raise NotApplicable("a third party's issuer is not probed") from None
    except NeedsPerson:
        raise NotApplicable("a separate grant needs a person") from None
    except Broken as broken:
        # The run itself is logged in, so the user may choose to put up with this.
        raise Found(replace(broken.problem, waivable=True)) from None


async def _code(grants: Grants, client: Registration) -> tuple[str, str]:
    asked = grants.authorization(client)
    return await grants.code_at_once(asked), asked.verifier


def _unless_refused(exchange: Exchange, what: str, hint: str) -> Problem | None:
    problem = Problem(expected="HTTP 400, with the error invalid_grant", actual=exchange.summary, evidence=evidence(exchange))
    if document(exchange).get("access_token"):
        return replace(problem, message=f"{what} gets a token, so a stolen code would too", hint=hint)
    if (exchange.status or 500) >= 500:
        return replace(problem, message=f"the token endpoint fails on {what}", severity="warning")
    return None

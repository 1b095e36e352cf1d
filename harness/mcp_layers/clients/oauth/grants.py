"""What a client asks of an issuer: a registration, a code, and tokens. Authlib writes the requests, and Web carries them."""

import contextlib
import json
import math
import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import origin, redirect_of
from mcp_layers.clients.oauth.discovery import Issuer, Resource
from mcp_layers.clients.oauth.sdk_demands import registration_refusal, token_refusal
from mcp_layers.clients.oauth.steps import Broken, NeedsPerson, Step
from mcp_layers.clients.oauth.store import WITH_SECRET, Registration, Tokens
from mcp_layers.clients.oauth.web import Web, document, is_own, outcome, succeeded
from mcp_layers.model.problem import show
from mcp_layers.model.settings import OAuth

_ABOUT_THE_CLIENT = ("invalid_client", "unauthorized_client", "unsupported_grant_type")
_ABOUT_THE_GRANT = ("invalid_grant", "invalid_scope", "invalid_target")
_ENTRAS_CODE_FOR_A_WRONG_RESOURCE = "AADSTS9010010"


@dataclass(frozen=True)
class Authorization:
    """One request for a code."""

    url: str
    state: str
    verifier: str = field(repr=False)


@dataclass(frozen=True)
class Grants:
    """Each method raises Broken."""

    web: Web
    resource: Resource
    issuer: Issuer
    settings: OAuth

    @property
    def scope(self) -> str:
        asked = self.resource.scope.split() if self.settings.scopes is None else self.settings.scopes
        # Some issuers give no refresh token without it.
        offline = asked and self.settings.scopes is None and self.settings.grant == "authorization_code"
        more = ["offline_access"] * bool(offline and "offline_access" in self.issuer.lists("scopes_supported"))
        return " ".join(dict.fromkeys([*asked, *more]))

    @property
    def _resource_parameter(self) -> dict[str, str]:
        if self.settings.resource is False:
            return {}
        return {"resource": self.settings.resource or self.resource.name}

    @property
    def is_in_the_server(self) -> bool:
        return origin(self.issuer.name) == origin(self.web.server)

    def configured_client(self) -> Registration | None:
        settings = self.settings
        if not settings.client_id:
            return None
        method = self._method(*WITH_SECRET) if settings.client_secret else "none"
        return Registration(
            client_id=settings.client_id,
            client_secret=settings.client_secret or "",
            method=method,
            redirect_uri=settings.redirect_uri,
        )

    def _method(self, *preferred: str) -> str:
        default = ["client_secret_basic"] * self.issuer.has_metadata  # as RFC 8414 has it
        offered = self.issuer.lists("token_endpoint_auth_methods_supported") or default
        return next((method for method in preferred if method in offered), preferred[0])

    async def register(self) -> Registration:
        own_client = f"Register a client with the redirect URI {self.settings.redirect_uri}, and give `oauth` its `client_id`."
        if not self.issuer.metadata.get("registration_endpoint"):
            message = "the issuer does not let clients register themselves"
            actual = "no registration_endpoint"
            raise Broken(Step.REGISTRATION, message, self.issuer.read, to_blame=False, actual=actual, hint=own_client)
        asked_method = self._method("none", *WITH_SECRET)
        wish = {
            "client_name": "mcp-layers",
            "application_type": "native",
            "redirect_uris": [self.settings.redirect_uri],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": asked_method,
        } | ({"scope": self.scope} if self.scope else {})
        address = self.issuer.endpoint(self.web, "registration")
        exchange = await self.web.fetch(
            Step.REGISTRATION, "POST", address, {"Content-Type": "application/json"}, json.dumps(wish)
        )
        given = {key: value for key, value in document(exchange).items() if isinstance(value, str)}
        if not (succeeded(exchange) and given.get("client_id")):
            if not self.issuer.has_metadata and exchange.status in (401, 404, 405):
                message = f"the server has no OAuth metadata, and {outcome(exchange)}"
                hint = "Serve /.well-known/oauth-protected-resource. For a fixed token, use `headers` in place of `oauth`."
                raise Broken(Step.RESOURCE, message, self.resource.read, self.issuer.read, exchange, hint=hint)
            is_closed = exchange.status in (401, 403)
            raise self.web.broken(
                Step.REGISTRATION,
                outcome(exchange) + " without a client_id" * succeeded(exchange),
                exchange,
                to_blame=not (is_closed or self._is_users_mistake(given.get("error"))),
                expected="HTTP 201, with a client_id",
                hint=own_client * is_closed,
            )
        secret, method = given.get("client_secret", ""), given.get("token_endpoint_auth_method", "")
        if method not in ("none", *WITH_SECRET):
            method = self._method(*WITH_SECRET)
        return Registration(
            client_id=given["client_id"],
            client_secret=secret,
            method=method if secret else "none",
            redirect_uri=self.settings.redirect_uri,
            sdk_refusal=registration_refusal(exchange, asked_method),
        )

    def authorization(self, client: Registration) -> Authorization:
        from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
        from authlib.oauth2.rfc7636 import create_s256_code_challenge

        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        more = {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
        address = self.issuer.endpoint(self.web, "authorization")
        more |= self._resource_parameter
        url = prepare_grant_uri(address, client.client_id, "code", client.redirect_uri, self.scope, state, **more)
        return Authorization(url, state, verifier)

    async def code_at_once(self, asked: Authorization) -> str:
        """Follow the redirects, as a browser would. Raise NeedsPerson at a page."""
        browser = {"Accept": "text/html, */*"}
        way = await self.web.follow(Step.AUTHORIZATION, asked.url, browser, until=self.settings.redirect_uri)
        last, shown = way[-1], dict.fromkeys([way[0], way[-1]])
        assert last.http
        if back := redirect_of(last):
            return self.code_in(back, asked, *shown)
        self._raise_if_resource_refused(Step.AUTHORIZATION, document(last), *shown)
        asks_who = last.status in (401, 403) and "error" not in document(last)
        # A third party's sign-in page may well turn away whatever is not a browser.
        if last.http.ok or asks_who or (len(way) > 1 and last.status and not is_own(last.http.url, self.web.server)):
            raise NeedsPerson(Step.AUTHORIZATION, "a person has to sign in", *shown, to_blame=False, actual=outcome(last))
        may_be_unknown = bool(self.settings.client_id and 400 <= (last.status or 0) < 500)
        raise self.web.broken(
            Step.AUTHORIZATION,
            outcome(last),
            *shown,
            to_blame=not may_be_unknown,
            expected="a redirect back with a code, or a page on which to sign in",
            hint=f"Check `client_id`, and that its redirect URI is {self.settings.redirect_uri}." * may_be_unknown,
        )

    def code_in(self, back: str, asked: Authorization, *shown: Exchange) -> str:
        """`back` is the address to which the issuer has sent the browser."""
        self.web.hide_in(back)
        given, step, metadata = dict(parse_qsl(urlsplit(back).query)), Step.AUTHORIZATION, self.issuer.metadata
        name = metadata.get("issuer", self.issuer.name)
        # This keeps one issuer's code from another's token endpoint.
        if given.get("iss", None if metadata.get("authorization_response_iss_parameter_supported") is True else name) != name:
            message = "the redirect back does not name the issuer in `iss`, so clients discard it"
            raise self.web.broken(step, message, *shown, expected=show(name), actual=show(given.get("iss")))
        self._raise_if_resource_refused(step, given, *shown)
        if error := given.get("error"):
            to_blame = not (error == "access_denied" or self._is_users_mistake(error))
            actual = given.get("error_description", error)
            raise self.web.broken(step, f"the redirect back has the error {error}", *shown, to_blame=to_blame, actual=actual)
        if given.get("state") != asked.state:
            message = "the redirect back does not have the `state` that was sent, so clients discard it"
            raise self.web.broken(step, message, *shown, expected="the same state", actual=show(given.get("state")))
        if "code" not in given:
            raise self.web.broken(step, "the redirect back has no code", *shown, actual=f"it has {', '.join(given)}")
        return given["code"]

    async def redeem(self, client: Registration, code: str, verifier: str) -> Exchange:
        return await self._ask(client, "authorization_code", redirect_uri=client.redirect_uri, code=code, code_verifier=verifier)

    async def by_code(self, client: Registration, code: str, verifier: str) -> Tokens:
        return self._tokens(Step.TOKEN, client, await self.redeem(client, code, verifier))

    async def by_secret(self, client: Registration) -> Tokens:
        return self._tokens(Step.TOKEN, client, await self._ask(client, "client_credentials", scope=self.scope))

    async def by_refresh(self, client: Registration, old: Tokens) -> Tokens:
        new = self._tokens(Step.REFRESH, client, await self._ask(client, "refresh_token", refresh_token=old.refresh_token))
        return new.model_copy(update={"refresh_token": new.refresh_token or old.refresh_token, "scope": old.scope})

    async def _ask(self, client: Registration, grant: str, **fields: str) -> Exchange:
        from authlib.oauth2.auth import ClientAuth
        from authlib.oauth2.rfc6749.parameters import prepare_token_request

        form = prepare_token_request(grant, **self._resource_parameter, **fields)
        proof, address = (
            ClientAuth(client.client_id, client.client_secret, client.method),
            self.issuer.endpoint(self.web, "token"),
        )
        _, headers, body = proof.prepare("POST", address, {"Content-Type": "application/x-www-form-urlencoded"}, form)
        step = Step.REFRESH if grant == "refresh_token" else Step.TOKEN
        first = await self.web.fetch(step, "POST", address, headers, body)
        is_client_refused = first.status in (400, 401, 422) and document(first).get("error") not in _ABOUT_THE_GRANT
        if not (is_client_refused and client.method == "client_secret_basic"):
            return first
        # The Python SDK's issuer needs the id in the body as well as in the header. Okta calls that an invalid request.
        second = await self.web.fetch(step, "POST", address, headers, f"{body}&{urlencode({'client_id': client.client_id})}")
        return first if document(second).get("error") == "invalid_request" else second

    def _tokens(self, step: Step, client: Registration, exchange: Exchange) -> Tokens:
        given = document(exchange)
        access, refresh = given.get("access_token"), given.get("refresh_token")
        expected = 'HTTP 200, and JSON with an access_token and "token_type": "Bearer"'
        if not (succeeded(exchange) and isinstance(access, str) and access and access.isascii() and access.isprintable()):
            self._raise_if_resource_refused(step, given, exchange)
            is_ours = self._is_users_mistake(given.get("error"))
            message = outcome(exchange) + " without a usable access_token" * succeeded(exchange)
            hint = "Check the values in the `oauth` table." * is_ours
            raise self.web.broken(step, message, exchange, to_blame=not is_ours, expected=expected, hint=hint)
        if str(given.get("token_type")).lower() != "bearer":
            raise self.web.broken(step, f"the token_type is {show(given.get('token_type'))}", exchange, expected=expected)
        lifetime = None
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            lifetime = seconds if 0 < (seconds := float(given["expires_in"])) < math.inf else None
        return Tokens(
            access_token=access,
            refresh_token=refresh if isinstance(refresh, str) else "",
            client_id=client.client_id,
            scope=self.scope,
            issued=time.time() - exchange.seconds,
            lifetime=lifetime,
            sdk_refusal=token_refusal(exchange),
        )

    def _raise_if_resource_refused(self, step: Step, given: Mapping[str, Any], *shown: Exchange) -> None:
        """`given` holds the fields of the issuer's answer."""
        said = str(given.get("error_description") or given.get("error"))
        if given.get("error") != "invalid_target" and _ENTRAS_CODE_FOR_A_WRONG_RESOURCE not in said:
            return
        message = "the issuer refuses a request without `resource`"
        if self._resource_parameter:
            message = f"the issuer refuses the `resource` {self._resource_parameter['resource']}"
        if self.scope:
            message += f" for the scope {show(self.scope)}"
        hint = (
            "Register the server's URL with the issuer: in Entra, as the Application ID URI with which the scopes begin. "
            "To log in without that, give `oauth` its `scopes`, and another `resource` or `resource = false`."
        )
        raise self.web.broken(step, message, *shown, to_blame=self.settings.resource is None, actual=said, hint=hint)

    def _is_users_mistake(self, error: object) -> bool:
        scopes = self.settings.scopes is not None and error in ("invalid_scope", "invalid_client_metadata")
        return scopes or bool(self.settings.client_id and error in (*_ABOUT_THE_CLIENT, "invalid_scope", "access_denied"))

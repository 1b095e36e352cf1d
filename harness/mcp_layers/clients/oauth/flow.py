"""Gets tokens in the way that asks least of the issuer: stored ones, a refresh, or else a new grant."""

import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.http import origin
from mcp_layers.clients.oauth import discovery
from mcp_layers.clients.oauth.discovery import Issuer, Resource
from mcp_layers.clients.oauth.grants import Authorization, Grants
from mcp_layers.clients.oauth.steps import Broken, NeedsPerson, Step
from mcp_layers.clients.oauth.store import Registration, Store, Tokens
from mcp_layers.clients.oauth.web import Web, document, is_safe, outcome
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.settings import OAuth, Target
from mcp_layers.runtime.backend import Server, Workspace
from mcp_layers.runtime.locks import locked

Person = Callable[[Authorization, str], Awaitable[str]]
"""Is given the request and the redirect URI, and returns the address with which the browser came back."""


@dataclass(frozen=True)
class Applicant:
    """What the logins of one target share."""

    name: str
    settings: Target
    workspace: Workspace
    redactor: Redactor
    command: str
    """With which the user logs in by hand."""


class Flow:
    def __init__(self, applicant: Applicant, server: Server, url: str) -> None:
        self._applicant, self._server, self.url = applicant, server, url
        self.settings = oauth if isinstance(oauth := applicant.settings.oauth, OAuth) else OAuth()
        self.found: tuple[Resource, Issuer] | None = None
        self.client: Registration | None = None
        self.remarks: list[Problem] = []
        """What was wrong on the way, and did not stop us."""
        self.trail: dict[Step, str] = {}
        """What came of the last request of each step."""
        self._registered: Registration | None = None
        """The last one that this run has made."""
        self._refused_refresh: Exchange | None = None

    def web(self, within: Callable[[str], bool] | None = None) -> Web:
        target = self._applicant.settings
        web = Web(self.url, target.headers, self._server.log, target.timeout, self._applicant.redactor, within)
        web.trail = self.trail
        return web

    def grants(self, web: Web) -> Grants:
        assert self.found
        return Grants(web, *self.found, self.settings)

    @property
    def store(self) -> Store:
        assert self.found
        applicant, issuer = self._applicant, self.found[1]
        addresses = [issuer.name.removesuffix("/"), issuer.metadata["token_endpoint"]]
        # A token for one resource is of no use for another.
        purpose = "" if self.settings.resource is None else f" for {self.settings.resource}"
        if not applicant.settings.launched:
            return Store(self.url + purpose, *addresses)
        # A server that we start has another port each time, and so has an issuer that is part of it.
        steady = ["/".join(["{server}", *one.split("/")[3:]]) if origin(one) == origin(self.url) else one for one in addresses]
        return Store(f"{applicant.name} in {applicant.workspace.folder}{purpose}", *steady)

    async def tokens(self, old: Tokens | None, refusal: Exchange | None) -> Tokens:
        """Other ones than `old`, without a person. Raise Broken."""
        self._refused_refresh = None
        async with self.web() as web:
            grants = await self._discover(web, refusal)
            if self.settings.grant == "client_credentials":
                return await grants.by_secret(await self._client(grants))
            if stored := await self._stored(grants, old):
                return stored
            if old and old.refresh_token and self.client and not self._refused_refresh:
                # A client whose refresh fails logs in again. That fault has a check of its own.
                with contextlib.suppress(Broken):
                    return await grants.by_refresh(self.client, old)
            return await self._by_code(grants, None)

    async def tokens_to_keep(self, person: Person) -> Tokens:
        """New ones, which later runs will find. Raise Broken."""
        async with self.web() as web:
            grants = await self._discover(web, None)
            if self.settings.grant == "client_credentials":
                return await grants.by_secret(await self._client(grants))
            tokens = await self._by_code(grants, person)
            async with locked(self.store.path, self._applicant.workspace):
                self._save(Step.TOKEN, tokens)
            return tokens

    async def registration_refusal(self) -> str:
        """Why an official SDK would refuse the issuer's reply to a registration. Raise Broken.

        A stored registration tells how the issuer once replied. We ask again if that was wrong, or if its code is under test.
        """
        assert self.client
        if self.settings.client_id or self._registered:
            return (self._registered or self.client).sdk_refusal
        async with self.web() as web:
            grants = self.grants(web)
            if not (self.client.sdk_refusal or (self._applicant.settings.launched and grants.is_in_the_server)):
                return ""
            refusal = (await grants.register()).sdk_refusal
        async with locked(self.store.path, self._applicant.workspace):
            stored = self.store.read().registration
            if stored and stored.sdk_refusal != refusal:
                with contextlib.suppress(OSError):
                    self.store.save(registration=stored.model_copy(update={"sdk_refusal": refusal}))
        return refusal

    async def _discover(self, web: Web, refusal: Exchange | None) -> Grants:
        if refusal:
            self.trail.setdefault(Step.CHALLENGE, outcome(refusal))
        if self.found:
            if scope := discovery.challenge(refusal, "scope"):
                self.found = replace(self.found[0], scope=scope), self.found[1]
            return self.grants(web)
        if not is_safe(self.url, self.url):
            message = "a token would travel unencrypted, since the server's address is neither https nor loopback"
            raise Broken(Step.CHALLENGE, message, to_blame=False, hint="Put its https address in `url`.")
        resource = await discovery.find_resource(web, refusal)
        issuer = await discovery.find_issuer(web, resource, self._issuer_among(resource))
        if self.settings.grant == "authorization_code" and (warning := discovery.require_codes(web, issuer)):
            self.remarks.append(warning)
        if not resource.has_metadata:
            message = "the server has no resource metadata, which the revisions from 2025-06-18 on require"
            # Clients fall back on the server's own origin, but cannot guess another.
            guessed = discovery.same_issuer(issuer.name, resource.issuers[0])
            problem = Problem(check=Step.RESOURCE.check, message=message, evidence=evidence(resource.read))
            self.remarks.append(replace(problem, severity="note" if guessed else "warning"))
        self.found = resource, issuer
        return self.grants(web)

    def _issuer_among(self, resource: Resource) -> str:
        """The user's word outranks the server's, which must not choose who gets a secret."""
        if not self.settings.issuer:
            return next((one for one in resource.issuers if is_safe(one, self.url)), resource.issuers[0])
        ours = self.settings.issuer.replace("{port}", str(origin(self.url)[2]))
        if not is_safe(ours, self.url):
            message = f"`issuer` is {ours}, and must be https, or loopback for a server on loopback"
            raise Broken(Step.ISSUER, message, to_blame=False)
        if resource.has_metadata and not any(discovery.same_issuer(one, ours) for one in resource.issuers):
            raise Broken(
                Step.RESOURCE,
                "the server names another authorization server than `issuer`, so nothing was sent to either",
                resource.read,
                to_blame=False,
                expected=ours,
                actual=show(resource.issuers),
                hint="If you trust the one that it names, and your client is registered there, put it in `issuer`.",
            )
        return ours

    async def _stored(self, grants: Grants, old: Tokens | None) -> Tokens | None:
        """A refresh token may work only once, so runs take turns, and none uses the new tokens before they are saved."""
        if not self.store.read().tokens:
            return None
        async with locked(self.store.path, self._applicant.workspace):
            entry = self.store.read()
            tokens, client = entry.tokens, grants.configured_client() or entry.registration
            if not (tokens and client and tokens.client_id == client.client_id):
                return None
            grants.web.hide(tokens.model_dump() | client.model_dump())
            if not set(self.settings.scopes or ()) <= set(tokens.scope.split()):
                return None
            self.client = client
            if not tokens.are_due and not (old and old.access_token == tokens.access_token):
                return tokens
            if not tokens.refresh_token:
                return None
            # If the new tokens could not be saved, the refresh would use up the login.
            self._save(Step.REFRESH, tokens)
            try:
                tokens = await grants.by_refresh(client, tokens)
            except Broken as broken:
                if not (
                    broken.last and (broken.last.status in (400, 401) or document(broken.last).get("error") == "invalid_grant")
                ):
                    raise
                self._refused_refresh = broken.last
                return None
            self._save(Step.REFRESH, tokens)
            return tokens

    def _save(self, step: Step, tokens: Tokens) -> None:
        try:
            self.store.save(tokens=tokens, **({} if self.settings.client_id else {"registration": self.client}))
        except OSError as error:
            raise Broken(step, f"the tokens cannot be saved in {self.store.path}: {error.strerror}", to_blame=False) from None

    async def _client(self, grants: Grants, forgotten: Registration | None = None) -> Registration:
        if client := grants.configured_client():
            self.client = client
            return client
        async with locked(self.store.path, self._applicant.workspace):
            known = (one for one in (self.store.read().registration, self.client) if one and one != forgotten)
            client = next((one for one in known if one.redirect_uri == self.settings.redirect_uri), None)
            if not client:
                client = self._registered = await grants.register()
                # Without a home to write to, a run can still log in.
                with contextlib.suppress(OSError):
                    self.store.save(registration=client)
        grants.web.hide(client.model_dump())
        self.client = client
        return client

    async def _by_code(self, grants: Grants, person: Person | None) -> Tokens:
        client = await self._client(grants)
        try:
            try:
                return await self._at_once(grants, client)
            except Broken as broken:
                # An issuer that keeps its clients in memory has forgotten ours, and each has its own way to say so.
                if isinstance(broken, NeedsPerson) or self.settings.client_id or client == self._registered:
                    raise
                return await self._at_once(grants, client := await self._client(grants, forgotten=client))
        except NeedsPerson as page:
            assert page.last
            if not person:
                raise self._ask_for_a_person(page) from None
            asked = grants.authorization(client)
            code = grants.code_in(await person(asked, client.redirect_uri), asked, page.last)
            return await grants.by_code(client, code, asked.verifier)

    async def _at_once(self, grants: Grants, client: Registration) -> Tokens:
        asked = grants.authorization(client)
        return await grants.by_code(client, await grants.code_at_once(asked), asked.verifier)

    def _ask_for_a_person(self, page: NeedsPerson) -> Broken:
        assert page.last
        refused = self._refused_refresh
        why = "the stored login no longer serves, and " if self.store.read().tokens else ""
        return Broken(
            Step.AUTHORIZATION,
            f"{why}a person has to sign in: run `{self._applicant.command}`",
            *filter(None, [refused, page.last]),
            to_blame=False,
            actual=f"the refresh got {refused.summary}" if refused else f"{page.plain.actual}, a page",
            hint='Where nobody can, as in CI, give `oauth` a client with `grant = "client_credentials"`.',
        )

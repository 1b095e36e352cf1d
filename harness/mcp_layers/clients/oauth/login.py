"""Credentials that renew themselves: a request that gets 401 waits for a new token, and is then sent again."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace

import httpx2

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import Renewing, Request, changed
from mcp_layers.clients.oauth.discovery import challenge
from mcp_layers.clients.oauth.flow import Flow, Person
from mcp_layers.clients.oauth.steps import Broken, Step
from mcp_layers.clients.oauth.store import Tokens
from mcp_layers.clients.oauth.web import outcome
from mcp_layers.clients.throttle import Throttle

_MOST_SENDS = 4
_CLOSING_SECONDS = 10


class Login(Renewing):
    def __init__(self, flow: Flow, headers: Mapping[str, str], throttle: Throttle) -> None:
        self.flow, self._headers, self._throttle = flow, headers, throttle
        self.tokens: Tokens | None = None
        self.earlier: list[Tokens] = []
        """Those that have been replaced."""
        self.failure: Broken | None = None
        """After one, we do not try again."""
        self._began = time.time()
        self._worked = False
        """Whether the server has ever taken the present token."""
        self._may_volunteer, self._volunteered = True, False
        self._renewal: asyncio.Task[None] | None = None

    @property
    def headers(self) -> Mapping[str, str]:
        return {**self._headers, **({"Authorization": f"Bearer {self.tokens.access_token}"} if self.tokens else {})}

    def gave(self, authorization: str | None) -> bool:
        return any(tokens and authorization == f"Bearer {tokens.access_token}" for tokens in (self.tokens, *self.earlier))

    async def send(self, exchange: Exchange, headers: Mapping[str, str], request: Request) -> httpx2.Response:
        assert exchange.http
        name = next((name for name in headers if name.lower() == "authorization"), "Authorization")
        await self.keep_fresh()
        for sends in range(1, _MOST_SENDS + 1):
            if used := self.tokens:
                token = {name: f"Bearer {used.access_token}"}
                headers, exchange.http.headers = changed(headers, token), changed(exchange.http.headers, token)
            exchange.started = time.monotonic()
            response = await request(headers)
            http = replace(exchange.http, status=response.status_code, reply_headers=dict(response.headers))
            refusal = replace(exchange, http=http, frames=[])
            if used and self._guessed_the_scopes(used, refusal):
                self.earlier.append(used)
                self.tokens, self._volunteered, used = None, False, None
            elif response.status_code != 401:
                self._worked |= bool(used and used is self.tokens)
                if used:
                    self.flow.trail.setdefault(Step.USE, outcome(refusal))
                break
            if sends == _MOST_SENDS or not await self.renew(used, refusal):
                break
            await response.aclose()
        return response

    def _guessed_the_scopes(self, used: Tokens, refusal: Exchange) -> bool:
        """Whether a token that we got before any 401 lacks a scope which only a refusal names."""
        if not (self._volunteered and used is self.tokens and refusal.status in (401, 403)) or self.flow.settings.scopes:
            return False
        return not set((challenge(refusal, "scope") or "").split()) <= set(used.scope.split())

    async def renewed(self, refused: Mapping[str, str] | None = None) -> dict[str, str]:
        if refused == self.headers:
            # Such a client does not tell us of its successes.
            self._worked = True
            await self.renew(self.tokens)
        await self.keep_fresh()
        return dict(self.headers)

    async def require(self) -> Tokens:
        """Log in, even if the server has not asked for it. Raise Broken."""
        await (self.keep_fresh() if self.tokens else self.renew(None))
        if self.failure:
            raise self.failure
        assert self.tokens
        return self.tokens

    async def volunteer(self) -> bool:
        """Log in although no 401 has asked for it, at most once. If that fails, a later 401 may still show the way."""
        if self.tokens or self.failure or not self._may_volunteer:
            return False
        self._may_volunteer = False
        await self.renew(None)
        if self.failure:
            self.failure, self.flow.found, self.flow.remarks = None, None, []
        self._volunteered = bool(self.tokens)
        return self._volunteered

    async def keep_fresh(self) -> None:
        """Replace a token that is about to expire."""
        if self.tokens and self.tokens.are_due:
            await self.renew(self.tokens)
        elif self._renewal:
            await asyncio.shield(self._renewal)

    async def renew(self, old: Tokens | None, refusal: Exchange | None = None) -> bool:
        """Whether there are now other tokens than `old`. Requests that are refused together share one renewal."""
        # If the server refuses a token that was made a moment ago, another would fare no better.
        is_worth_it = not old or self._worked or old.are_due or old.issued < self._began
        if old is self.tokens and is_worth_it and not (self._renewal or self.failure):
            self._renewal = asyncio.create_task(self._renew(refusal))
        if self._renewal:
            # A refresh that is given up halfway loses the new refresh token.
            await asyncio.shield(self._renewal)
        return old is not self.tokens

    async def _renew(self, refusal: Exchange | None) -> None:
        try:
            with self._throttle.standing_still():
                self._take(await self.flow.tokens(self.tokens, refusal))
        except Broken as broken:
            self.failure = broken
        finally:
            self._renewal = None

    async def sign_in(self, person: Person) -> None:
        """Log in anew, with a person if one is needed, and keep the tokens. Raise Broken."""
        if self.failure and not self.flow.found:
            raise self.failure
        self._take(await self.flow.tokens_to_keep(person))

    def _take(self, tokens: Tokens) -> None:
        self.earlier += filter(None, [self.tokens])
        self.tokens, self._worked, self.failure = tokens, False, None

    async def close(self) -> None:
        """Let a refresh end, so that its tokens are saved."""
        if self._renewal:
            await asyncio.wait([self._renewal], timeout=_CLOSING_SECONDS)
        if self._renewal:
            self._renewal.cancel()

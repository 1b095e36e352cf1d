"""A witness as one more client: connected to one server, with what it says and hears on the record."""

import asyncio
import base64
import itertools
import json
import re
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

from mcp_layers.clients import limits
from mcp_layers.clients.base import LISTS, Attempt, Endpoint, Raised, SdkClient, Unusable
from mcp_layers.clients.exchange import Http, Refusal, as_objects
from mcp_layers.clients.http import SESSION_ID, Renewing, changed, is_loopback
from mcp_layers.clients.raw.answers import result_for
from mcp_layers.clients.traffic import Conversation
from mcp_layers.clients.witnesses.bridge import bridge, piped_to
from mcp_layers.clients.witnesses.program import Program, running
from mcp_layers.clients.witnesses.sdk import Release
from mcp_layers.model.revisions import LEGACY
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.log import last_line

OWN_SECONDS = 5
"""Added to each time-out, for the SDK's own work. A JVM is slow at whatever it does for the first time."""

_MOST_TOKENS = 4
_KEPT_BYTES = 16_000
_ASKABLE = ("elicitation/create", "sampling/createMessage", "roots/list")
_TURNED_AWAY = re.compile(r"(?i)\b(?:HTTP|status|code)\b\W{1,3}(401|429)\b|AuthorizationException")
_SESSION_GONE = re.compile(r"(?i)\b(?:HTTP|status|code)\b\W{1,3}404\b|SessionNotFound|session with server terminated")
_NO_WAY_THERE = re.compile(r"fetch failed|ConnectException|UnresolvedAddress|UnknownHost|HttpConnectTimeout|SSLHandshake")


class Witness(SdkClient):
    _program: Program

    def __init__(self, endpoint: Endpoint, release: Release, workspace: Workspace) -> None:
        super().__init__(endpoint)
        self._release, self._workspace = release, workspace
        self._conversation = Conversation(endpoint.traffic, endpoint.transport, self.server.log, LEGACY[-1], "witness")
        self._open = AsyncExitStack()
        self._latest = Attempt()
        self._headers: dict[str, str] | None = None
        """Those with which it has connected."""
        self._heard = asyncio.Event()
        self._written = b""
        """On stdio, the start of what the server has written during this attempt."""
        self._is_sound = self._is_connected = self._knows_tools = False

    @property
    def is_up(self) -> bool:
        return self._is_sound and self.server.status is None

    async def connect(self) -> Attempt:
        try:
            self._program = await self._open.enter_async_context(running(self._release, self._workspace))
        except Unavailable as lack:
            raise Unusable(f"{lack}. {lack.hint}") from None
        self._program.on_message = self._record
        return await self._with_a_good_token(None)

    async def ask(self, method: str, params: dict[str, Any] | None, timeout: float) -> Attempt:
        self.endpoint.admit(method, params or {})
        return await self._with_a_good_token(lambda: self._ask(method, params, timeout))

    async def _with_a_good_token(self, work: Callable[[], Awaitable[Attempt]] | None) -> Attempt:
        """An SDK is given its headers when it connects, so it connects again for each new token."""
        login, refused, attempt = self.endpoint.credentials, None, Attempt()
        for _ in range(_MOST_TOKENS):
            headers = await login.renewed(refused) if isinstance(login, Renewing) else dict(login)
            if headers == refused:
                break
            attempt = await self._past_rate_limits(headers, work)
            if not any(exchange.status == 401 for exchange in attempt.requests):
                break
            refused = headers
        return attempt

    async def _past_rate_limits(self, headers: dict[str, str], work: Callable[[], Awaitable[Attempt]] | None) -> Attempt:
        """No official SDK waits out a rate limit, so we do that for it. It does not tell us the Retry-After."""
        throttle = self.endpoint.traffic.throttle
        for retries in itertools.count():
            attempt = Attempt() if headers == self._headers and self._is_connected else await self._connect(headers)
            if work and not attempt.error:
                attempt = await work()
            refused = next((one for one in attempt.requests if one.refusal is Refusal.RATE_LIMIT), None)
            seconds = throttle.next_wait(refused, retries, None) if refused else None
            if seconds is None:
                break
            await throttle.sit_out(seconds)
        return attempt

    async def _connect(self, headers: dict[str, str]) -> Attempt:
        endpoint, settings = self.endpoint, self.settings
        if self._headers is not None:
            await self._program.disconnect()
            self._conversation = Conversation(endpoint.traffic, endpoint.transport, self.server.log, LEGACY[-1], "witness")
        self._headers, self._knows_tools = headers, False
        if endpoint.url:
            # Not where a redirect has led us, since the SDK may not follow it.
            where = {"transport": endpoint.transport} | _with_login_as_header(self.server.url or "", headers)
        else:
            where = await self._open.enter_async_context(bridge(piped_to(self.server, self._overhear)))
        answers = {method: result for method in _ASKABLE if (result := result_for(method, settings.answers))}
        patience = 2 * (settings.timeout if endpoint.url else settings.startup_timeout)
        attempt = await self._attempt(self._program.request("connect", where | {"answers": answers}), patience)
        self._is_connected = attempt.error is None
        if isinstance(attempt.error, Raised) and not is_loopback(endpoint.url) and _NO_WAY_THERE.search(attempt.error.trace):
            advice = "Node.js and Java have their own settings for proxies and for certificate authorities."
            raise Unusable(f"{self._release} cannot reach the server from this machine. {advice}") from attempt.error
        return attempt

    async def _ask(self, method: str, params: dict[str, Any] | None, timeout: float) -> Attempt:
        if method in LISTS:
            self._knows_tools |= method == "tools/list"
            return await self._attempt(self._entries(method), self.settings.timeout, in_all=timeout)
        if method == "tools/call" and not self._knows_tools:
            # An SDK validates a result only by a schema that it has listed.
            listing = await self._ask("tools/list", None, limits.LIST_TIMEOUTS * self.settings.timeout)
            if not self.is_up:
                return listing
        return await self._attempt(self._program.request(method, params), timeout)

    async def _entries(self, method: str) -> list[dict[str, Any]]:
        """Some SDKs read all the pages by themselves."""
        page = await self._program.request(method)
        entries = as_objects(page.get(LISTS[method]))
        while page.get("nextCursor") is not None:
            page = await self._program.request(method, {"cursor": page["nextCursor"]})
            entries += as_objects(page.get(LISTS[method]))
        return entries

    def _overhear(self, data: bytes) -> None:
        self._written = (self._written + data[:_KEPT_BYTES])[:_KEPT_BYTES]

    def _record(self, way: str, message: Any) -> None:
        self._heard.set()
        body = json.dumps(message, ensure_ascii=False).encode("utf-8", "replace")
        if way == "heard":
            self._conversation.received(body)
        elif (exchange := self._conversation.sent(body)).is_request:
            self._latest.requests.append(exchange)
        else:
            exchange.settle()

    async def _attempt(self, work: Awaitable[Any], silence: float, *, in_all: float = 0) -> Attempt:
        """It is given up after `silence` seconds without a message, and in any case after `in_all`, if that is longer."""
        attempt = self._latest = Attempt()
        self._written = b""
        mark = self._program.log.mark()
        # An SDK may go on waiting for a server that has ended.
        working, ending = asyncio.ensure_future(work), asyncio.create_task(self.server.wait())
        try:
            async with self.endpoint.traffic.throttle.timeout(max(silence, in_all) + OWN_SECONDS):
                await self._while_it_talks([working, ending], silence + OWN_SECONDS)
            with suppress(TimeoutError):
                attempt.value = await asyncio.wait_for(working, 1)
            if working.cancelled():
                raise Raised("it went on waiting after the server had ended")
        except TimeoutError:
            attempt.error = TimeoutError(_complaint_in(self._program.log.since(mark)))
        except (Raised, limits.LimitHit) as error:
            attempt.error = error
        finally:
            working.cancel()
            ending.cancel()
            await asyncio.gather(working, ending, return_exceptions=True)
        self._settle(attempt)
        return attempt

    async def _while_it_talks(self, waits: list["asyncio.Future[Any]"], silence: float) -> None:
        """Wait for the first of these. Raise TimeoutError after so many seconds in which no message has passed."""
        while True:
            try:
                async with self.endpoint.traffic.throttle.timeout(silence):
                    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                return
            except TimeoutError:
                if not self._heard.is_set():
                    raise
                self._heard.clear()

    def _settle(self, attempt: Attempt) -> None:
        error, unanswered = attempt.error, [exchange for exchange in attempt.requests if not exchange.response]
        self._is_sound = not (unanswered or attempt.timed_out or self._program.has_ended)
        for exchange in unanswered:
            exchange.unread = self._written
            if isinstance(error, Raised) and self.endpoint.url and (status := _TURNED_AWAY.search(error.trace)):
                exchange.http = Http("POST", self.endpoint.url, {}, int(status[1] or 401))
            elif isinstance(error, Raised) and exchange.method != "initialize" and _SESSION_GONE.search(error.trace):
                exchange.http = Http("POST", self.endpoint.url, {SESSION_ID: "(the SDK's)"}, 404)
            exchange.settle(
                "timeout" if attempt.timed_out else "limit" if isinstance(error, limits.LimitHit) else "closed", str(error)
            )

    async def close(self) -> None:
        # Over HTTP the server would keep the session.
        if self.endpoint.url and self._conversation.latest:
            with suppress(limits.LimitHit):
                await self._program.disconnect()
        await self._open.aclose()


def _with_login_as_header(url: str, headers: dict[str, str]) -> dict[str, Any]:
    """Python's clients do this with `user:password@`. Node.js would refuse the URL, and Java would drop the login."""
    parts = urlsplit(url)
    if parts.username or parts.password:
        login = base64.b64encode(unquote(f"{parts.username}:{parts.password or ''}").encode()).decode()
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        headers = changed(headers, {"Authorization": f"Basic {login}"})
    return {"url": url, "headers": headers}


def _complaint_in(log: str) -> str:
    """What the SDK has logged instead of raising it, without the frames of a trace."""
    said = "\n".join(line for line in log.splitlines() if not line.startswith((" ", "\t")) and "unknown format" not in line)
    return last_line(said)

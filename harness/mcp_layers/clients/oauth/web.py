"""Makes the requests of a login, and decides which addresses they may go to. None of them has an access token."""

import asyncio
import contextlib
import json
import re
from collections.abc import Callable, Mapping
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.clients.http import WebConnection, is_loopback, origin, redirect_of
from mcp_layers.clients.oauth.steps import Broken, Step
from mcp_layers.clients.traffic import Conversation, Traffic
from mcp_layers.model.problem import clip
from mcp_layers.model.redaction import Redactor
from mcp_layers.runtime.log import Log

_SECRETS = ("code", "code_verifier", "access_token", "refresh_token", "id_token", "client_secret", "registration_access_token")
# With a user name, a backslash or white space, a browser may see another host than we do.
_ADDRESS = re.compile(r"(?i)https?://(?:[a-z0-9._-]+|\[[0-9a-f:.]+\])(?::\d{1,5})?(?:[/?#][^\x00-\x20\x7f]*)?")
_MOST_REDIRECTS = 10


class OutOfReach(Exception):
    """The way leads to an address that this Web has been told to leave alone. Its text is that address."""


def is_address(url: object) -> bool:
    return isinstance(url, str) and bool(_ADDRESS.fullmatch(url)) and bool(origin(url)[0])


def is_safe(url: str, server: str) -> bool:
    """Whether a client of this server may fetch or open it."""
    return is_address(url) and (is_loopback(server) if is_loopback(url) else origin(url)[0] == "https")


def is_own(url: str, server: str) -> bool:
    """Whether the server's author answers for it. Any other address is a third party's."""
    return origin(url) == origin(server) or is_loopback(url)


def document(exchange: Exchange) -> dict[str, Any]:
    """The JSON object in a response's body, whatever its status. Empty if there is none."""
    with contextlib.suppress(ValueError, RecursionError):
        return as_object(json.loads(exchange.http.body if exchange.http else b""))
    return {}


def succeeded(exchange: Exchange) -> bool:
    return bool(exchange.http and exchange.http.ok)


def outcome(exchange: Exchange) -> str:
    """Such as "POST /token gives HTTP 500"."""
    assert exchange.http
    asked = f"{exchange.http.method} {urlsplit(exchange.http.url).path or '/'}"
    return f"{asked} gives HTTP {exchange.status}" if exchange.status else f"{asked} gets no response"


class Web:
    def __init__(
        self,
        server: str,
        headers: Mapping[str, str],
        log: Log,
        timeout: float,
        redactor: Redactor,
        within: Callable[[str], bool] | None = None,
    ) -> None:
        """`server` is the MCP endpoint, whose origin alone gets the `headers`. `within` says which addresses are in reach."""
        self.server, self._headers, self._timeout, self._redactor, self._within = server, headers, timeout, redactor, within
        # No rule watches this traffic, since it is not MCP.
        self._conversation = Conversation(Traffic(), "http", log, "", "wire")
        self._connections: dict[object, WebConnection] = {}
        self.trail: dict[Step, str] = {}
        """What came of the last request of each step."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if isinstance(error, Broken):
            error.after(self.trail)
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    def broken(self, step: Step, message: str, *shown: Exchange, to_blame: bool = True, **texts: str) -> Broken:
        """The fault is with whoever answered the last exchange."""
        http = shown[-1].http
        assert http
        if not is_own(http.url, self.server):
            message, to_blame = f"{message}, at the third party {origin(http.url)[1]}", False
        if http.untrusted:
            texts["hint"] = "This machine does not trust its certificate. Set SSL_CERT_FILE to the authority that signed it."
        return Broken(step, message, *shown, to_blame=to_blame and not http.untrusted and http.status != 429, **texts)

    def require_safe(self, step: Step, what: str, url: object, named_in: Exchange) -> str:
        if isinstance(url, str) and (is_safe(url, self.server) or (is_address(url) and origin(url) == origin(self.server))):
            return url
        expected = "an https address" + (", or a loopback one" if is_loopback(self.server) else " that is not loopback")
        message = f"{what} is not an address that a client may use" if url else f"{what} is missing"
        raise self.broken(step, message, named_in, expected=expected, actual=clip(str(url or "")))

    def require_reach(self, url: str) -> None:
        if self._within and not self._within(url):
            raise OutOfReach(url)

    async def fetch(
        self, step: Step, method: str, url: str, headers: Mapping[str, str] | None = None, body: str = ""
    ) -> Exchange:
        """One request, to an address that `require_safe` has passed. A redirect is not followed."""
        self.require_reach(url)
        if (place := origin(url)) not in self._connections:
            own = self._headers if place == origin(self.server) else {}
            self._connections[place] = WebConnection(self._conversation, url, own, self._timeout)
        connection, headers = self._connections[place], {"Accept": "application/json", **(headers or {})}
        self._redactor.learn(headers)
        self.hide(dict(parse_qsl(body)))
        exchange = connection.fetch(method, url, headers, body.encode(), legal=False)
        await self._conversation.traffic.throttle.wait(exchange, self._timeout)
        exchange.settle("timeout")
        connection.abandon(exchange)
        assert exchange.http
        self.trail[step] = outcome(exchange)
        self.hide_in(exchange.http.reply_headers.get("location", ""))
        if method == "POST":
            self.hide(document(exchange))
            # A reply that is not the JSON that it should be may hold tokens all the same.
            self._redactor.learn({"": exchange.http.body[:20_000].decode("utf-8", "replace")})
        return exchange

    async def follow(self, step: Step, url: str, headers: Mapping[str, str] | None = None, until: str = "") -> list[Exchange]:
        """GET an address, and each one that it redirects to, except for `until`."""
        way = [await self.fetch(step, "GET", url, headers)]
        while (onward := redirect_of(way[-1])) and not (until and same_page(onward, until)):
            if len(way) > _MOST_REDIRECTS:
                raise self.broken(step, f"there are more than {_MOST_REDIRECTS} redirects", way[0], way[-1])
            way.append(await self.fetch(step, "GET", self.require_safe(step, "a redirect's target", onward, way[-1]), headers))
        return way

    def hide(self, values: Mapping[str, Any]) -> None:
        for name in _SECRETS:
            if isinstance(secret := values.get(name), str):
                self._redactor.add(secret)

    def hide_in(self, url: str) -> None:
        for parameters in re.split("[?#]", url)[1:]:
            self.hide(dict(parse_qsl(parameters)))


def same_page(url: str, other: str) -> bool:
    return origin(url) == origin(other) and (urlsplit(url).path or "/") == (urlsplit(other).path or "/")

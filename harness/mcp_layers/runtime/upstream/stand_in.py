"""Answers a server's HTTP requests in place of its API, and remembers them."""

import asyncio
import re
import socket
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path
from urllib.parse import urlsplit

from mcp_layers.model.result import Facts
from mcp_layers.model.settings import Expectation, Route, Target, Upstream
from mcp_layers.runtime import ports
from mcp_layers.runtime.instrument import Instrument
from mcp_layers.runtime.obstacles import Obstacles
from mcp_layers.runtime.upstream import har, routes
from mcp_layers.runtime.upstream.connection import BROKEN_OFF, NotServed, converse
from mcp_layers.runtime.upstream.messages import MADE_UP, UpstreamReply, UpstreamRequest
from mcp_layers.runtime.upstream.recording import Recording

_PAUSE_SECONDS = 0.3
_MOST_PAUSES = 10
_REMEMBERED = 10_000
_REMEMBERED_BYTES = 64 << 20


def is_given_its_address(settings: Target) -> bool:
    return any("{upstream}" in word for word in settings.launch_words)


class StandIn(Instrument):
    name = "the stand-in for the upstream API"

    def __init__(self, settings: Target, folder: Path) -> None:
        """`folder` is the configuration's."""
        self._settings, self._upstream = settings, settings.upstream or Upstream()
        self._file = folder / self._upstream.recording if self._upstream.recording else None
        self._declared = settings.model_dump_json(include={"calls", "reads", "prompts"})
        self.requests: deque[UpstreamRequest] = deque()
        """The latest, in the order in which they came."""
        self.first_routes: list[Route] = []
        """Those of the running test, which come before the target's."""
        self.obstacles = Obstacles()
        self.is_serving = False
        self.first_use = inf
        """When the server was first asked for more than its handshake and its lists."""
        self._recording = Recording([])
        self._forced: UpstreamReply | None = None
        self._weight = 0
        self._is_trusted = False
        self._claim: ports.Claim | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    async def prepare(self) -> None:
        self._recording = await asyncio.to_thread(self._load)
        if is_given_its_address(self._settings):
            self._claim = ports.free_port()
            self.serve(socket.create_server(("127.0.0.1", self._claim.port)))

    def _load(self) -> Recording:
        return Recording(har.read(self._file) if self._file else [], self._declared)

    def placeholders(self) -> Mapping[str, str]:
        return {"upstream": f"http://127.0.0.1:{self._claim.port}"} if self._claim else {}

    async def collect(self, facts: Facts) -> None:
        self.is_serving = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self._claim:
            self._claim.release()

    def ports(self) -> set[int]:
        """Return those on which it has to listen in the sandbox: the usual two, and each that the target's settings name."""
        urls = [routes.parts_of(route)[1].geturl() for route in [*self.first_routes, *self._upstream.routes]]
        urls += [*self.placeholders().values(), *(request.url for request in self._recording.requests)]
        for word in self._settings.launch_words:
            # A port of this machine may be one that the server opens itself, unless the target says that it has an API.
            named = re.findall(r"https?://[\w.-]+:\d+", word)
            urls += [url for url in named if self._settings.upstream or not ports.local_port(url)]
        found = {80, 443}
        for url in urls:
            with suppress(ValueError):
                found.add(urlsplit(url).port or 80)
        return found

    def serve(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        accepting = asyncio.create_task(self._accept(listener))
        accepting.add_done_callback(lambda _: listener.close())
        self._tasks.add(accepting)
        self.is_serving = True

    def since(self, moment: float, until: float = inf) -> list[UpstreamRequest]:
        """Return the requests that came between these moments of `time.monotonic`."""
        found = []
        for request in reversed(self.requests.copy()):
            if request.started < moment:
                break
            if request.started <= until:
                found.append(request)
        return found[::-1]

    async def await_quiet(self) -> None:
        """Wait for a pause in the requests, but not for ever."""
        for _ in range(_MOST_PAUSES):
            began = time.monotonic()
            await asyncio.sleep(_PAUSE_SECONDS)
            if not self.since(began):
                return

    @contextmanager
    def answering_all_with(self, reply: UpstreamReply | None) -> Iterator[None]:
        """None leaves the replies as they are."""
        self._forced = reply
        try:
            yield
        finally:
            self._forced = None

    @contextmanager
    def first_sending_of(self, declared: Expectation) -> Iterator[None]:
        """The block sends something that the user has declared, for the first time. This matters only while recording."""
        yield

    def reset(self) -> None:
        self._recording.rewind()

    async def _accept(self, listener: socket.socket) -> None:
        while True:
            with suppress(ConnectionError):
                connection, _ = await asyncio.get_running_loop().sock_accept(listener)
                conversing = asyncio.create_task(self._converse(connection))
                self._tasks.add(conversing)
                conversing.add_done_callback(self._tasks.discard)

    async def _converse(self, connection: socket.socket) -> None:
        try:
            await converse(connection, self._answer)
        except NotServed as reason:
            if not (self._is_trusted and str(reason) == BROKEN_OFF):
                self.obstacles.note(str(reason))

    async def _answer(self, request: UpstreamRequest) -> UpstreamReply:
        if request.url.startswith("https:") and not self._is_trusted:
            self._is_trusted = True
            self.obstacles.forget(BROKEN_OFF)
        address = self.placeholders().get("upstream")
        if address and request.url.startswith(f"{address}/"):
            request.names_its_host = self._upstream.url is not None
            request.url = (self._upstream.url or address).rstrip("/") + request.url.removeprefix(address)
        self._remember(request)
        request.reply = self._forced or self._from_routes(request) or await self._from_elsewhere(request)
        return request.reply

    def _from_routes(self, request: UpstreamRequest) -> UpstreamReply | None:
        matching = (route for route in [*self.first_routes, *self._upstream.routes] if routes.matches(route, request))
        return next(map(routes.reply_of, matching), None)

    async def _from_elsewhere(self, request: UpstreamRequest) -> UpstreamReply:
        return self._recording.reply_to(request) or MADE_UP

    def _remember(self, request: UpstreamRequest) -> None:
        self.requests.append(request)
        self._weight += len(request.body)
        while len(self.requests) > _REMEMBERED or self._weight > _REMEMBERED_BYTES:
            self._weight -= len(self.requests.popleft().body)

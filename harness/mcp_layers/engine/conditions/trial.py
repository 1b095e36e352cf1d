"""What a condition is, and what it is given: clients, working requests, and a record of what it sends."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, get_args

from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.cut_off import Part, cut_off
from mcp_layers.clients.raw.session import Session, asking_for_progress, compact
from mcp_layers.engine.conditions.working import AFFORDABLE_SECONDS, QUICK_SECONDS, Change, Working
from mcp_layers.engine.connect import opening
from mcp_layers.engine.greeting import greet_on
from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.revisions import ALL, MODERN
from mcp_layers.model.settings import Severity, Transport

_LONGEST_SILENCE = 10
_SPARE_SECONDS = 0.1
# Far from those that a session counts, since no id may be used twice in one.
_shared_ids = itertools.count(10**9)


@dataclass(frozen=True, kw_only=True)
class Condition:
    name: str
    """The subject of its findings."""
    words: str
    """Begins the sentence of a finding: "after a client hangs up"."""
    play: Callable[["Trial"], Awaitable[None]]
    check: str = ""
    """The id of its family. Ignoring that keeps it out of a soak too."""
    hint: str = ""
    transports: Collection[Transport] = ("stdio", "http", "sse")
    revisions: Collection[str] = ALL
    overlaps: bool = False
    """It has several requests under way, so it would only find again what overlapping calls have shown."""
    needs_time: bool = False
    """It shows nothing unless its request is still running when another arrives."""
    severity: Severity | None = None
    in_soak: bool = True
    """False for one that makes a heap grow by its size alone."""


@dataclass(frozen=True)
class Episode:
    """A condition, with the request that it is played on."""

    condition: Condition
    request: Working


@dataclass(eq=False)
class Made:
    """A request whose answer is compared."""

    request: Working
    exchange: Exchange
    session: Session
    afterwards: bool = False
    """It was made plainly, when the condition was over."""


@dataclass(frozen=True)
class Doubt:
    """An answer that is not the control's. Only experiments make it a fault."""

    made: Made
    change: Change
    said: str = ""
    """What went wrong, if the exchange is not one of the working requests."""


class Doubted(Exception):
    """Ends a condition that cannot go on."""


class Trial:
    """One run of a condition."""

    def __init__(
        self, server: Probe, client: Session, episode: Episode, requests: list[Working], doubt: Doubt | None = None
    ) -> None:
        self.server, self.client, self.episode, self.request, self.requests = server, client, episode, episode.request, requests
        self.quick = [one for one in requests if one.seconds < QUICK_SECONDS]
        self.confirming = doubt
        """What an earlier run has shown, if this one is to confirm it."""
        self.words, self.subject = episode.condition.words, episode.condition.name
        """For the finding. A condition may make them more exact."""
        self.afterwards = [episode.request]
        """What the first client asks when the condition is over."""
        self.made: list[Made] = []
        self.shown: list[Exchange] = []
        """What else the evidence holds."""
        self.others: list[Session] = []
        self.doubts: list[Doubt] = []
        self.began = time.monotonic()
        self._excused: set[Exchange] = set()
        self._busy_until = 0.0
        """A request that was given up on may run on for so long."""

    # What a condition does

    def send(
        self,
        request: Working | None = None,
        by: Session | None = None,
        *,
        id: int | None = None,
        headers: HeaderChanges | None = None,
        written: Callable[[Any], bytes] = compact,
    ) -> Exchange:
        """Send a request without waiting: by default the episode's own, by the first client. Its answer will be compared."""
        request, by = request or self.request, by or self.client
        progress = {"_meta": asking_for_progress()} if request.method == "tools/call" else {}
        message = by.message(request.method, request.params and request.params | progress, id=id)
        exchange = by.start(message, headers={**request.headers, **(headers or {})}, written=written)
        self.made.append(Made(request, exchange, by))
        return exchange

    async def ask(self, request: Working | None = None, by: Session | None = None, **how: Any) -> Exchange:
        """Send, and wait for all that is under way."""
        exchange = self.send(request, by, **how)
        await self.settle()
        return exchange

    async def settle(self) -> None:
        """Wait for the answers. If one does not come, the condition ends."""
        waiting = [made for made in self.made if not made.exchange.settled.is_set()]
        # A server may take them one after the other.
        patience = self.patience + 2 * sum(made.request.seconds for made in waiting)
        await asyncio.gather(*(made.session.settled(made.exchange, patience) for made in waiting))
        if any(made.exchange.failure == "timeout" for made in waiting):
            raise Doubted

    @property
    def patience(self) -> float:
        slow = [one.seconds for one in [self.request, *(made.request for made in self.made)] if one.seconds >= QUICK_SECONDS]
        return self.server.settings.timeout + 3 * max(slow) if slow else min(self.server.settings.timeout, _LONGEST_SILENCE)

    def give_up(self, exchange: Exchange) -> Exchange:
        """Nobody waits for this request's answer any more."""
        [given_up] = [made for made in self.made if made.exchange is exchange]
        self.made.remove(given_up)
        self._busy_until = time.monotonic() + 1.5 * min(given_up.request.seconds, AFFORDABLE_SECONDS) + _SPARE_SECONDS
        self.shown.append(exchange)
        return exchange

    def excuse(self, exchange: Exchange) -> None:
        """Leave out of the comparison a request that the server has refused, as it may."""
        self._excused.add(exchange)

    def new_id(self) -> int:
        """Return a request id that no client has used."""
        return next(_shared_ids)

    async def midway(self, request: Working | None = None) -> None:
        """Wait until a request that has just been sent is likely to be running. Nothing tells when it is."""
        await asyncio.sleep((request or self.request).seconds / 2)

    @asynccontextmanager
    async def cut_off(
        self, part: Part, request: Working | None = None, *, reset: bool = False
    ) -> AsyncIterator[asyncio.StreamReader]:
        """Send so much of a request on a connection of its own, which ends with the block."""
        by = self.client
        if self.server.transport == "sse" and part.startswith("half"):
            # The server may rightly complain of it, on the stream that all of a session's responses share.
            by = await self.another_client()
            by.conversation.spoiled = True
        exchange = self.give_up(self.send(request, by))
        by.connection.abandon(exchange)
        exchange.cut_off = part
        async with cut_off(exchange, part, reset=reset) as answer:
            yield answer
        exchange.seconds = time.monotonic() - exchange.started

    async def another_client(
        self, revision: str = "", *, send_initialized: bool = True, fail_if_overloaded: bool = False, **capabilities: Any
    ) -> Session:
        """Return a client that is connected to the same server until the condition is over."""
        if self.server.takes_one_client:
            raise NotApplicable("the server takes one client at a time")
        run, revision = self.server.run, revision or self.server.revision
        other = opening.bare(run, run.endpoint(self.client.server), revision, capabilities)
        self.others.append(other)
        if revision == MODERN and self.server.transport == "http":
            return other
        greeting = await greet_on(other, revision, self.patience)
        self.shown.append(greeting.exchange)
        if greeting.exchange.is_unheard or (greeting.exchange.met_a_limit and not fail_if_overloaded):
            raise NotApplicable("the server limits how many clients it takes")
        if not greeting.agreed:
            self.doubt(greeting.exchange, other, "a new client cannot connect")
        if send_initialized and revision != MODERN:
            await other.confirm()
        return other

    def doubt(self, exchange: Exchange, session: Session, said: str) -> None:
        """End the condition, because something other than a working request has gone wrong."""
        self.doubts.append(Doubt(Made(self.request, exchange, session), "lost" if exchange.failure else "fails", said))
        raise Doubted

    # What the mechanism does

    async def run(self, linger: float = 0) -> list[Doubt]:
        """Play the condition, and compare. The gravest doubt comes first. Raise NotApplicable."""
        try:
            with suppress(Doubted):
                try:
                    await self.episode.condition.play(self)
                except OSError as error:
                    # A bare socket got no connection. What follows shows whether the server is gone.
                    self.words = f"when a new connection fails with {type(error).__name__}"
                await self.settle()
                await self.close_others()
                await asyncio.sleep(linger)
                for request in self.afterwards:
                    await self._ask_afterwards(request)
        finally:
            await self.close_others()
        self.doubts += [Doubt(made, change) for made in self.made if (change := self._change_in(made))]
        self.doubts.sort(
            key=lambda doubt: (get_args(Change).index(doubt.change), doubt.change != "lost" and not doubt.made.afterwards)
        )
        self._withhold()
        return self.doubts

    async def _ask_afterwards(self, request: Working) -> None:
        """A server that runs one call at a time may say that it is busy."""
        exchange = self.send(request)
        self.made[-1].afterwards = True
        await self.settle()
        refused = exchange.met_a_limit or (exchange.response and request.change_in(exchange) == "fails")
        if refused and exchange.started < self._busy_until:
            self.excuse(exchange)
            await asyncio.sleep(self._busy_until - time.monotonic())
            self._busy_until = 0
            await self._ask_afterwards(request)

    async def close_others(self) -> None:
        await asyncio.gather(*map(self.server.close, self.others))

    def whose(self, made: Made) -> Working | None:
        """Return the other request whose answer this one has got."""
        sent = (other.request for other in self.made if other.request.params != made.request.params)
        return next((one for one in sent if one.is_answer(made.exchange) and not made.request.is_answer(made.exchange)), None)

    def _change_in(self, made: Made) -> Change | None:
        exchange, request = made.exchange, made.request
        if exchange.is_unheard or (exchange.met_a_limit and not made.afterwards):
            self.excuse(exchange)
        if exchange in self._excused or not exchange.settled.is_set():
            return None
        change = request.change_in(exchange)
        if change != "differs":
            return change
        theirs = self.whose(made)
        in_company = self.episode.condition.overlaps or self.shown or any(one.request is not request for one in self.made)
        if in_company and not all(one.request.read_only for one in self.made):
            # One call can change what another tool returns, but it does not hand its own result to the same tool.
            return change if theirs and request.declared and theirs.control.subject == exchange.subject else None
        # Another session may rightly be told something else.
        return change if theirs or made.session is self.client else None

    def _withhold(self) -> None:
        """The rules that watch traffic would report these without the condition that explains them."""
        for other in self.others:
            if other.conversation.spoiled:
                other.conversation.traffic.drop(other.conversation)
        for exchange in [*self._excused, *(doubt.made.exchange for doubt in self.doubts)]:
            if all(frame.resembles_message for frame in exchange.frames):
                self.client.conversation.traffic.withhold(exchange)

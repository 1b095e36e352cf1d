"""Waits out a server's rate limit for every client of a target, and keeps that time out of their time-outs."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any

from mcp_layers.clients.exchange import Exchange

LONGEST_WAIT = 60
WAIT_IN_ALL = 300
RETRIES = 10
_RETRIES_UNADVISED = 2
_SHORTEST_WAIT = 0.1
_LONGEST_STOP = 3600


class Throttle:
    def __init__(self) -> None:
        self.waited = 0.0
        """Seconds in which some request waits, with what is left of the current wait."""
        self.refused: Exchange | None = None
        """The last request that we gave up on."""
        self._until = self._stopped = 0.0
        self._in_vain = ""
        """Set once waiting has not helped, so that the other requests do not each find that out."""
        self._clocks: set[asyncio.Timeout] = set()

    async def send(self, exchange: Exchange, request: Callable[[], Awaitable[Any]]) -> Any:
        """Make an HTTP request, and again after each 429. If we give up, the exchange says why."""
        assert exchange.http
        for retries in itertools.count():
            response = await request()
            if response.status_code != 429:
                break
            asked = retry_after(response.headers.get("retry-after", ""))
            if retries >= (_RETRIES_UNADVISED if asked is None else RETRIES):
                self._in_vain = f"it was still there after {retries} waits" + " without a Retry-After" * (asked is None)
            seconds = retries + 1 if asked is None else max(asked, _SHORTEST_WAIT)
            if bound := self._bound(seconds):
                exchange.http.rate_limit, self.refused = bound, exchange
                break
            await response.aclose()
            self._pause(seconds)
            await asyncio.sleep(seconds)
            exchange.started = time.monotonic()
        return response

    def _bound(self, seconds: float) -> str:
        if seconds > LONGEST_WAIT:
            return f"Retry-After asks for more than the {LONGEST_WAIT} s that we wait"
        return f"it takes more than the {WAIT_IN_ALL} s that we wait in a run" if self.waited >= WAIT_IN_ALL else self._in_vain

    def _left(self) -> float:
        return max(self._until - time.monotonic(), 0)

    def _pause(self, seconds: float) -> None:
        if (more := seconds - self._left()) > 0:
            self.waited += more
            self._stop_for(more)

    def _stop_for(self, more: float) -> None:
        self._until = time.monotonic() + self._left() + more
        self._stopped += more
        for clock in self._clocks:
            if (when := clock.when()) is not None and not clock.expired():
                clock.reschedule(when + more)

    def now(self) -> float:
        """On the clock that stands still while we wait."""
        return time.monotonic() + self._left() - self._stopped

    @contextlib.contextmanager
    def standing_still(self) -> Iterator[None]:
        """Around other work that requests wait for, and that is not the server's slowness."""
        until = self._until
        self._stop_for(_LONGEST_STOP)
        try:
            yield
        finally:
            self._stop_for(max(until - time.monotonic(), 0) - self._left())

    @contextlib.asynccontextmanager
    async def timeout(self, seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, on a clock that stands still while we wait."""
        async with asyncio.timeout(seconds and seconds + self._left()) as clock:
            self._clocks.add(clock)
            try:
                yield clock
            finally:
                self._clocks.remove(clock)

    async def wait(self, exchange: Exchange, seconds: float) -> None:
        """Until it has settled, or these seconds have passed on that clock."""
        with contextlib.suppress(TimeoutError):
            async with self.timeout(seconds):
                await exchange.settled.wait()


def retry_after(value: str) -> float | None:
    """The header gives seconds or a date."""
    with contextlib.suppress(ValueError):
        return seconds if (seconds := float(value)) >= 0 else None
    with contextlib.suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(value)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return None

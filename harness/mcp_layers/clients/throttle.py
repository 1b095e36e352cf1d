"""Waits out a rate limit for every client of a target, on a clock that counts only the server's own time."""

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
_PULSE_SECONDS = 0.1
_LATE_SECONDS = 0.05


class Throttle:
    def __init__(self) -> None:
        self.waited = 0.0
        """Seconds in which some request waits, with what is left of the current wait."""
        self.has_given_up = False
        """Whether a rate limit could not be waited out."""
        self._until = self._stopped = 0.0
        self._in_vain = ""
        """Set once waiting has not helped, so that the other requests do not each find that out."""
        self._clocks: set[asyncio.Timeout] = set()
        self._pulse: asyncio.TimerHandle | None = None

    async def send(self, exchange: Exchange, request: Callable[[], Awaitable[Any]]) -> Any:
        """Make an HTTP request, and again after each 429. If we give up, the exchange says why."""
        for retries in itertools.count():
            response = await request()
            if response.status_code != 429:
                break
            seconds = self.next_wait(exchange, retries, retry_after(response.headers.get("retry-after", "")))
            if seconds is None:
                break
            await response.aclose()
            await self.sit_out(seconds)
            exchange.started = time.monotonic()
        return response

    def next_wait(self, refused: Exchange, retries: int, asked: float | None) -> float | None:
        """Return how long to wait before a refused request is sent again. None means that we give up, and it then says why."""
        assert refused.http
        if asked is None and retries >= _RETRIES_UNADVISED:
            self._in_vain = f"it was still there after {retries} waits without a Retry-After"
        elif retries >= RETRIES:
            self._in_vain = f"it was still there after {retries} waits"
        seconds = retries + 1 if asked is None else max(asked, _SHORTEST_WAIT)
        refused.http.rate_limit = self._bound(seconds)
        if refused.http.rate_limit:
            self.has_given_up = True
            return None
        return seconds

    async def sit_out(self, seconds: float) -> None:
        """Wait, while the clock stands still."""
        more = seconds - self._left()
        if more > 0:
            self.waited += more
            self._stop_for(more)
        await asyncio.sleep(seconds)

    def _bound(self, seconds: float) -> str:
        if seconds > LONGEST_WAIT:
            return f"Retry-After asks for more than the {LONGEST_WAIT} s that we wait"
        return f"it takes more than the {WAIT_IN_ALL} s that we wait in a run" if self.waited >= WAIT_IN_ALL else self._in_vain

    def _left(self) -> float:
        return max(self._until - time.monotonic(), 0)

    def _stop_for(self, more: float) -> None:
        self._until = time.monotonic() + self._left() + more
        self._give_back(more)

    def _give_back(self, seconds: float) -> None:
        self._stopped += seconds
        for clock in self._clocks:
            when = clock.when()
            if when is not None and not clock.expired():
                clock.reschedule(when + seconds)

    def _beat(self) -> None:
        """A beat that comes late shows that our own process was stopped or starved, and that time is not the server's."""
        loop = asyncio.get_running_loop()
        late = loop.time() - self._pulse.when() if self._pulse else 0
        if late > _LATE_SECONDS:
            self._give_back(late)
        self._pulse = loop.call_later(_PULSE_SECONDS, self._beat) if self._clocks else None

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
            if self._pulse is None:
                self._pulse = asyncio.get_running_loop().call_later(_PULSE_SECONDS, self._beat)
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

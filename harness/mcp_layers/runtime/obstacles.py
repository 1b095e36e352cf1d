"""What has stood in a server's way only because it runs in the sandbox, or talks to the stand-in."""

import time
from collections import deque
from itertools import takewhile

_REMEMBERED = 10_000


class Obstacles:
    def __init__(self) -> None:
        self._noted: deque[tuple[float, str]] = deque(maxlen=_REMEMBERED)

    def note(self, sentence: str) -> None:
        self._noted.append((time.monotonic(), sentence))

    def forget(self, sentence: str) -> None:
        self._noted = deque((noted for noted in self._noted if noted[1] != sentence), maxlen=_REMEMBERED)

    def between(self, start: float, end: float) -> list[str]:
        """Return each that was noted between these moments of `time.monotonic`, once and in order."""
        latest_first = takewhile(lambda noted: noted[0] >= start, reversed(self._noted))
        return list(dict.fromkeys(reversed([sentence for moment, sentence in latest_first if moment <= end])))

"""Shows what a long build or start is doing, past pytest's capturing."""

import contextlib
import os
import time
from collections.abc import Callable

from mcp_layers.model.redaction import Redactor
from mcp_layers.report.text import plain

_QUIET_SECONDS = 2
# Some CI services end a job that prints nothing for ten minutes.
_REMINDER_SECONDS = 300


class Progress:
    def __init__(self, *, after_dots: bool = False) -> None:
        """With `after_dots`, pytest has left a line unfinished. Make this while pytest is not capturing."""
        self._stderr = os.dup(2)
        self._after_dots = after_dots
        self._said: dict[tuple[str, str], float] = {}
        self.listener: Callable[[str, str], None] | None = None
        """If there is one, it is told the target and every word of news, and nothing is printed."""
        self.begin("", Redactor())

    def begin(self, target: str, redactor: Redactor) -> None:
        self._target, self._redactor = target, redactor
        self._since = time.monotonic()
        self._mid_line = self._after_dots

    def show(self, news: str) -> None:
        """A slow step is named once. What is quick goes unmentioned."""
        step, _, detail = self._redactor.text(news).partition("\n")
        now, last = time.monotonic(), self._said.get((self._target, step))
        in_full = f"{step}: {detail}" if detail.strip() else step
        if self.listener:
            self.listener(self._target, plain(in_full))
        elif now - self._since > _QUIET_SECONDS and (last is None or now - last > _REMINDER_SECONDS):
            self._said[self._target, step] = now
            text = step if last is None else f"after {(now - self._since) / 60:.0f} min, still {in_full}"
            line = plain(f"{self._target}: {text}") + "\n"
            if self._mid_line:
                line = "\n" + line
            with contextlib.suppress(OSError):
                os.write(self._stderr, line.encode())
            self._mid_line = False

    def close(self) -> None:
        os.close(self._stderr)

"""Shows what a long build or start is doing, past pytest's capturing."""

import contextlib
import os
import time

from mcp_layers.model.redaction import Redactor
from mcp_layers.report.text import plain

_QUIET_SECONDS = 2


class Progress:
    def __init__(self) -> None:
        # Made while pytest is not capturing.
        self._stderr = os.dup(2)
        self.begin("", Redactor())

    def begin(self, target: str, redactor: Redactor) -> None:
        self._target, self._redactor, self._since, self._new_line = target, redactor, time.monotonic(), "\n"

    def show(self, line: str) -> None:
        """What is quick goes unmentioned."""
        if time.monotonic() - self._since > _QUIET_SECONDS:
            text = plain(f"{self._target}: {self._redactor.text(line)}")
            with contextlib.suppress(OSError):
                os.write(self._stderr, f"{self._new_line}{text}\n".encode("utf-8", "replace"))
            self._new_line = ""

    def close(self) -> None:
        os.close(self._stderr)

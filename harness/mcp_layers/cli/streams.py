"""Output that cannot be written, as after `| head`, costs the run neither its reports nor its exit status."""

import errno
import io
import os
import sys
from typing import Any, TextIO


class _Forgiving(io.FileIO):
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


def prepare() -> None:
    if sys.stdout is sys.__stdout__:
        sys.stdout = _forgiving(sys.stdout)
    if sys.stderr is sys.__stderr__:
        sys.stderr = _forgiving(sys.stderr)


def _forgiving(stream: io.TextIOWrapper | None) -> TextIO:
    if stream is None:
        # It was closed, as by `>&-`.
        return open(os.devnull, "w")
    # A server's text need not fit the terminal's encoding.
    stream.reconfigure(errors="backslashreplace")
    if stream.isatty():
        return stream
    buffer = io.BufferedWriter(_Forgiving(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=True)


def finish() -> None:
    """Raise if output was lost, unless its reader has only had enough."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.flush()
        failure = getattr(getattr(sys.stdout.buffer, "raw", None), "failure", None)
        if failure and not _is_a_closed_pipe(failure):
            raise OSError(failure.errno, failure.strerror, "standard output")


def _is_a_closed_pipe(failure: OSError) -> bool:
    return isinstance(failure, BrokenPipeError) or (sys.platform == "win32" and failure.errno == errno.EINVAL)

"""Hears of changed files. It has a process of its own, since one that has started threads cannot safely fork."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Collection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import watchfiles

Event = tuple[watchfiles.Change, Path]

CAN_FORK = sys.platform not in ("win32", "darwin")
"""On macOS, the system's libraries can crash in a fork of a process that has used them."""

_QUIET_MILLISECONDS = 20
"""A save is over when nothing has changed for so long."""


class _Filter(watchfiles.DefaultFilter):
    ignore_dirs = (*watchfiles.DefaultFilter.ignore_dirs, ".mcp-layers", ".gradle", ".ruff_cache", ".vscode", "site-packages")
    ignore_entity_patterns = (*watchfiles.DefaultFilter.ignore_entity_patterns, r"\.(log|tmp)$", r"-(wal|shm|journal)$", r"^#")


def processes(*, fork: bool = True) -> Any:
    return multiprocessing.get_context("fork" if fork and CAN_FORK else "spawn")


class Observer:
    def __init__(self, roots: Collection[Path]) -> None:
        self.roots = roots
        self._line, theirs = multiprocessing.Pipe(duplex=False)
        self._process = processes().Process(target=_observe, args=(list(roots), theirs), daemon=True)
        self._process.start()
        theirs.close()
        # Its first word says that nothing will be missed from now on.
        self._receive()

    def events(self, *, wait: bool) -> set[Event]:
        found = self._receive() if wait else set()
        while self._line.poll():
            found |= self._receive()
        return found

    def _receive(self) -> set[Event]:
        try:
            heard = self._line.recv()
        except EOFError:
            heard = "the process that watches them has ended"
        if isinstance(heard, str):
            raise OSError(f"cannot watch the files: {heard}")
        return set(heard)

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._line.close()


def _observe(roots: list[Path], line: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent, passes, is_first = multiprocessing.parent_process(), _Filter(), True

    def concerns_us(change: watchfiles.Change, path: str) -> bool:
        # A project may itself lie in a folder with one of the ignored names.
        return any(passes(change, os.path.relpath(path, root)) for root in roots if Path(path).is_relative_to(root))

    try:
        for changes in watchfiles.watch(
            *roots,
            watch_filter=None,
            step=_QUIET_MILLISECONDS,
            rust_timeout=1,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            events = [(change, Path(path)) for change, path in changes if concerns_us(change, path)]
            if events or is_first:
                line.send(events)
            is_first = False
            if not (parent and parent.is_alive()):
                return
    except (OSError, RuntimeError) as error:
        line.send(str(error))

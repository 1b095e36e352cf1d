"""Keeps two workers, or two runs, from writing to the same place at once. The system frees a lock when its holder dies."""

import asyncio
import hashlib
import math
import os
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mcp_layers.runtime.backend import Unavailable, Workspace

if TYPE_CHECKING:
    from filelock import BaseFileLock


@asynccontextmanager
async def locked(place: Path, workspace: Workspace) -> AsyncIterator[None]:
    """For one piece of work, whose own time limits bound the wait."""
    lock = _lock("writing", place)
    await _acquire(lock, place, workspace, math.inf)
    try:
        yield
    finally:
        lock.release()


async def reserve(folder: Path, workspace: Workspace, seconds: float) -> Callable[[], None]:
    """Keep other processes from building in a folder, until the result is called. One workspace may do so several times."""
    lock: BaseFileLock = workspace.shared.setdefault(("reserved", folder), _lock("building", folder))
    await _acquire(lock, folder, workspace, seconds)
    return lock.release


def _lock(purpose: str, place: Path) -> "BaseFileLock":
    from filelock import FileLock

    # Not in the place itself, which may be read-only or about to be cleaned.
    name = hashlib.sha256(ascii((os.path.expanduser("~"), purpose, place)).encode()).hexdigest()[:24]
    return FileLock(Path(tempfile.gettempdir(), f"mcp-layers-{name}.lock"), blocking=False, thread_local=False)


async def _acquire(lock: "BaseFileLock", place: Path, workspace: Workspace, seconds: float) -> None:
    deadline, announced = time.monotonic() + seconds, False
    while True:
        with suppress(TimeoutError):
            lock.acquire()
            return
        if time.monotonic() > deadline:
            hint = "Its server runs from what it built there. Let it end, or raise `build_timeout` to wait longer."
            raise Unavailable(f"another run was still using {place} after {seconds:g} s", hint)
        if not announced:
            workspace.progress(f"waiting for another run to finish with {place}")
            announced = True
        await asyncio.sleep(0.1)

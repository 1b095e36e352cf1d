"""Keeps two workers, or two runs, from writing to the same place at once."""

import asyncio
import hashlib
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from mcp_layers.runtime.backend import Workspace


@asynccontextmanager
async def turn(place: Path, workspace: Workspace) -> AsyncIterator[None]:
    """The system frees the lock when its holder dies, and a holder's own time limits bound the wait."""
    from filelock import FileLock, Timeout

    # Not in the place itself, which may be read-only or about to be cleaned.
    name = hashlib.sha256(ascii((os.path.expanduser("~"), place)).encode()).hexdigest()[:24]
    lock = FileLock(Path(tempfile.gettempdir(), f"mcp-layers-{name}.lock"), blocking=False)
    announced = False
    while True:
        with suppress(Timeout):
            lock.acquire()
            break
        if not announced:
            workspace.progress(f"waiting for another run to finish with {place}")
            announced = True
        await asyncio.sleep(0.1)
    try:
        yield
    finally:
        lock.release()

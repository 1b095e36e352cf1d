"""Starts a process in the way that this system needs."""

import sys

from mcp_layers.runtime.job import Job
from mcp_layers.runtime.process import Process


async def start(job: Job) -> Process:
    """Raise Unavailable if the system refuses to run it."""
    if sys.platform == "win32":
        from mcp_layers.runtime.windows import WindowsProcess as Native
    else:
        from mcp_layers.runtime.posix import PosixProcess as Native
    process = Native()
    await process.start(job)
    return process

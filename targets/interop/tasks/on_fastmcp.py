"""The tasks extension of 2026-07-28, on FastMCP 4."""

import asyncio
import sys
from datetime import timedelta

from fastmcp import FastMCP
from fastmcp.utilities.tasks import TaskConfig
from fastmcp_tasks import TasksExtension

server = FastMCP("tea")
server.add_extension(TasksExtension())
SOON = timedelta(milliseconds=200)


@server.tool(task=TaskConfig(mode="required", poll_interval=SOON))
async def brew(tea: str) -> str:
    """Lets a tea brew."""
    await asyncio.sleep(0.3)
    return f"{tea} is ready"


@server.tool(task=TaskConfig(mode="optional", poll_interval=SOON))
async def steep(tea: str) -> str:
    """Lets a tea steep."""
    await asyncio.sleep(0.3)
    return f"{tea} is ready"


server.run("http", host="127.0.0.1", port=int(sys.argv[1]), show_banner=False)

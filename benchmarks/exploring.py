"""How many calls a second the exploration makes on a store of notes, and how many a bare client makes of the same calls."""

import asyncio
import sys
import time
from pathlib import Path

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from mcp_layers.engine.explore.exploration import exploration
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.running import running
from mcp_layers.engine.sandbox.second_copy import second_copy
from mcp_layers.engine.target import ConfiguredTarget
from mcp_layers.model.settings import RunOptions, Target
from mcp_layers.runtime.backend import Workspace

SERVER = """
from typing import Literal
from fastmcp import FastMCP
from fastmcp.exceptions import ToolError

server = FastMCP("stores")
State = Literal["draft", "final"]

def store(kind):
    things = {}

    def get(id: str) -> dict:
        if id not in things:
            raise ToolError(f"There is no {kind} {id}.")
        return things[id]

    def create(title: str, state: State = "draft") -> dict:
        id = f"{kind}-{len(things)}"
        things[id] = {"id": id, "title": title, "state": state}
        return things[id]

    def list(state: State | None = None, limit: int = 10) -> dict:
        return {"found": [thing for thing in things.values() if state in (None, thing["state"])][:limit]}

    def update(id: str, title: str) -> dict:
        get(id)["title"] = title
        return get(id)

    for function in (get, create, list, update):
        server.tool(function, name=f"{function.__name__}_{kind}")

for kind in ("note", "task", "book", "song", "city"):
    store(kind)
server.run(show_banner=False, log_level="CRITICAL")
"""


async def _rates(folder: Path) -> tuple[float, float]:
    (folder / "server.py").write_text(SERVER)
    settings = Target(command=[sys.executable, "server.py"])
    target = ConfiguredTarget("stores", settings, RunOptions(folder=folder), Workspace(folder), only_client="raw")
    async with running(target) as run:
        server = Probe(run, run.sessions.spoken[0])
        assert await second_copy(server), "this machine has no sandbox"
        began = time.monotonic()
        steps = (await exploration(server)).steps
        ours = time.monotonic() - began
    async with Client(StdioTransport(sys.executable, ["server.py"], cwd=str(folder), keep_alive=False)) as client:
        await client.list_tools()
        began = time.monotonic()
        for step in steps:
            await client.call_tool_mcp(step.tool.name, step.arguments)
        return len(steps) / ours, len(steps) / (time.monotonic() - began)


def rates(folder: Path) -> tuple[float, float]:
    """Return our rate and the bare client's, from the round with the middle ratio. Neither includes a start."""
    return sorted((asyncio.run(_rates(folder)) for _ in range(3)), key=lambda pair: pair[0] / pair[1])[1]

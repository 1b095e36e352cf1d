"""Tasks as 2025-11-25 has them, on version 1 of the Python SDK."""

import os

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

server = Server("tea")
store = server.experimental.enable_tasks().store
MODES = {"brew": "required", "steep": "optional"}


@server.list_tools()
async def list_tools():
    schema = {"type": "object", "properties": {"tea": {"type": "string", "description": "Its name."}}, "required": ["tea"]}
    return [
        types.Tool(name=name, description=f"Lets a tea {name}.", inputSchema=schema, execution={"taskSupport": mode})
        for name, mode in MODES.items()
    ]


@server.call_tool()
async def call_tool(name, arguments):
    async def work(task=None):
        await anyio.sleep(0.3)
        if task and not os.environ.get("UNGUARDED"):
            # The SDK goes by its own copy of the status, and ends the server if the task was cancelled meanwhile.
            task.task.status = (await store.get_task(task.task_id)).status
        return types.CallToolResult(content=[types.TextContent(type="text", text=f"{arguments['tea']} is ready")])

    context = server.request_context.experimental
    context.validate_task_mode(MODES[name])
    return await (context.run_task(work) if context.is_task else work())


async def main():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


anyio.run(main)

"""Keeps the arguments that we make up away from the user's own records."""

from typing import Any

from mcp_layers.engine.explore.tools import Tool
from mcp_layers.engine.probe import Probe


async def with_harmless_ids(server: Probe, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return invented arguments as they may be sent. A tool that may write for real gets no id such as 1."""
    if server.run.target.is_copy or server.permissions.only_reads(tool):
        return arguments
    return Tool(tool, (await server.tools())[tool]).with_nobodys_ids(arguments)

"""Keeps the arguments that we make up away from the user's own records."""

from typing import Any

from mcp_layers.engine.explore.tools import Tool, with_nobodys_ids
from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import NotApplicable

ONLY_SMALL_IDS = "takes only ids that may be those of your own records"


async def with_harmless_ids(server: Probe, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return invented arguments as they may be sent. Raise NotApplicable if the schema allows only ids that may be taken."""
    harmless = with_nobodys_ids(arguments)
    if harmless == arguments or not server.permissions.may_write_for_real(tool):
        return arguments
    offered = Tool(tool, (await server.tools())[tool])
    if offered.admits(arguments) and not offered.admits(harmless):
        raise NotApplicable(f"{tool} {ONLY_SMALL_IDS}")
    return dict(harmless)

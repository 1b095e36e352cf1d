"""What a tool says of itself under the MCP Apps extension."""

from typing import Any

EXTENSION = "io.modelcontextprotocol/ui"
PAGE_TYPE = "text/html;profile=mcp-app"
OLD_KEY = "ui/resourceUri"


def meta_of(entry: dict[str, Any]) -> dict[str, Any]:
    meta = entry.get("_meta")
    return meta if isinstance(meta, dict) else {}


def ui_of(entry: dict[str, Any]) -> dict[str, Any]:
    """Of a tool, a resource or its contents."""
    ui = meta_of(entry).get("ui")
    return ui if isinstance(ui, dict) else {}


def page_of(tool: dict[str, Any]) -> str | None:
    uri = ui_of(tool).get("resourceUri", meta_of(tool).get(OLD_KEY))
    return uri if isinstance(uri, str) else None


def is_for_models(tool: dict[str, Any]) -> bool:
    """A host keeps the other tools for the app's page to call."""
    visibility = ui_of(tool).get("visibility")
    return not isinstance(visibility, list) or "model" in visibility

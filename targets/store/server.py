"""A sample MCP server with state, on stdio. STORE_DB names its SQLite file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import fastmcp
from fastmcp.exceptions import ToolError
from pydantic import Field
from store import Item, Refused, Store

READS = {"readOnlyHint": True, "openWorldHint": False}
WRITES = {"destructiveHint": False, "openWorldHint": False}
DESTROYS = {"destructiveHint": True, "openWorldHint": False}

Id = Annotated[int, Field(ge=1, le=10**9, description="The item's id, as create_item or list_items gave it.")]

mcp = fastmcp.FastMCP("store-sample", version="1.0.0")
items = Store(os.environ.get("STORE_DB", "store.db"))


@contextmanager
def refusals() -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        raise ToolError(str(refusal)) from refusal


@mcp.tool(annotations=WRITES)
def create_item(
    title: Annotated[str, Field(min_length=1, description="What the item is called.")],
    stock: Annotated[int, Field(ge=0, le=10**6, description="How many there are.")],
) -> Item:
    """Add a new item to the store."""
    return items.create(title, stock)


@mcp.tool(annotations=READS)
def list_items() -> dict[str, list[Item]]:
    """List all items, the oldest first."""
    return {"items": items.all()}


@mcp.tool(annotations=READS)
def get_item(id: Id) -> Item:
    """Look up one item's title and stock."""
    with refusals():
        return items.get(id)


@mcp.tool(annotations=WRITES)
def sell_item(id: Id, count: Annotated[int, Field(ge=1, le=10**6, description="How many were sold.")]) -> Item:
    """Lower an item's stock after a sale."""
    with refusals():
        return items.sell(id, count)


@mcp.tool(annotations=DESTROYS)
def delete_item(id: Id) -> Item:
    """Remove an item for good."""
    with refusals():
        return items.delete(id)


if __name__ == "__main__":
    # The banner is off because showing it also looks online for a newer FastMCP.
    mcp.run(show_banner=False)

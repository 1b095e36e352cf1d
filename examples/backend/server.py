"""A stateful MCP server: it keeps stock counts in the Redis at REDIS_URL."""

import os
from typing import Annotated

import redis
from fastmcp import FastMCP
from pydantic import Field

Item = Annotated[str, "The item's name."]

mcp = FastMCP("stock", version="1.0.0")
store = redis.Redis.from_url(os.environ["REDIS_URL"])


@mcp.tool(annotations={"readOnlyHint": False, "destructiveHint": False})
def add_stock(item: Item, count: Annotated[int, Field(gt=0, description="How many arrived.")]) -> int:
    """Record that more of an item has arrived, and return how many there are now."""
    return store.hincrby("stock", item, count)


@mcp.tool(annotations={"readOnlyHint": True, "openWorldHint": False})
def count_stock(item: Item) -> int:
    """Return how many of an item are in stock."""
    return int(store.hget("stock", item) or 0)


if __name__ == "__main__":
    mcp.run(show_banner=False)

"""A sample MCP server that wraps a shop's HTTP API. Its address is fixed, as in most servers of this kind."""

import os
from typing import Annotated, Any, Literal
from urllib.parse import quote

import fastmcp
import httpx
from fastmcp.exceptions import ToolError

mcp = fastmcp.FastMCP("shop-sample", version="1.0.0")
api = httpx.AsyncClient(base_url="https://api.shop.test", headers={"Authorization": f"Bearer {os.environ['SHOP_TOKEN']}"})

OrderId = Annotated[str, "The order's id, such as o-1."]


async def ask(method: str, path: str, **more: Any) -> dict[str, Any]:
    try:
        response = await api.request(method, path, **more)
        response.raise_for_status()
        return dict(response.json())
    except httpx.HTTPStatusError as error:
        raise ToolError(f"The shop answered HTTP {error.response.status_code}: {error.response.text[:200]}") from None
    except (httpx.HTTPError, ValueError) as error:
        raise ToolError(f"The shop gave no usable answer: {type(error).__name__}") from None


def path_of(order_id: str) -> str:
    if not order_id.strip("."):
        raise ToolError("That is not the id of an order.")
    return f"/orders/{quote(order_id, safe='', errors='replace')}"


@mcp.tool(annotations={"readOnlyHint": True})
async def list_orders(
    status: Annotated[Literal["open", "paid"] | None, "Only the orders with this status."] = None,
) -> dict[str, Any]:
    """List the shop's orders."""
    return await ask("GET", "/orders", params={"status": status} if status else None)


@mcp.tool(annotations={"readOnlyHint": True})
async def get_order(order_id: OrderId) -> dict[str, Any]:
    """Read one order."""
    return await ask("GET", path_of(order_id))


@mcp.tool(annotations={"destructiveHint": False})
async def place_order(item: Annotated[str, "What to order."], quantity: Annotated[int, "How many."] = 1) -> dict[str, Any]:
    """Order an item."""
    return await ask("POST", "/orders", json={"item": item, "quantity": quantity})


@mcp.tool(annotations={"destructiveHint": True})
async def cancel_order(order_id: OrderId) -> dict[str, Any]:
    """Cancel an order that has not been paid."""
    return await ask("DELETE", path_of(order_id))


if __name__ == "__main__":
    # The banner is off because showing it also looks online for a newer FastMCP.
    mcp.run(show_banner=False)

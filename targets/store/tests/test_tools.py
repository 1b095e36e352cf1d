import pytest


async def test_a_sale_lowers_the_stock(mcp_client):
    rice = await mcp_client.call_tool("create_item", {"title": "rice", "stock": 5})
    sold = await mcp_client.call_tool("sell_item", {"id": rice.data.id, "count": 2})
    assert sold.data.stock == 3


@pytest.mark.mcp_fresh
async def test_starts_empty(mcp_client):
    listed = await mcp_client.call_tool("list_items", {})
    assert listed.structured_content == {"items": []}

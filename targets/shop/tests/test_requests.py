async def test_an_order_reaches_the_shop_whole(mcp_client, mcp_upstream):
    await mcp_client.call_tool("place_order", {"item": "thé vert", "quantity": 3})
    (request,) = mcp_upstream.requests
    assert request.json() == {"item": "thé vert", "quantity": 3}
    assert request.headers["authorization"] == "Bearer dummy-token-1"


async def test_an_outage_is_an_error(mcp_client, mcp_upstream):
    mcp_upstream.route("GET https://api.shop.test/orders/*", status=503)
    result = await mcp_client.call_tool("get_order", {"order_id": "o-2"}, raise_on_error=False)
    assert result.is_error and "503" in result.content[0].text

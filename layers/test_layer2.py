"""Layer 2: every sample, through a direct client. Single calls are shorter to declare in mcp-layers.toml."""

import asyncio

import pytest
from fastmcp.exceptions import ToolError

pytestmark = pytest.mark.layer2


async def calculate(client, a, b, operation):
    result = await client.call_tool("calculate", {"a": a, "b": b, "operation": operation})
    return float(result.content[0].text)


async def test_one_result_feeds_the_next_call(mcp_client):
    product = await calculate(mcp_client, 18, 7, "multiply")
    assert await calculate(mcp_client, product, 26, "subtract") == 100


async def test_the_server_lives_on_after_an_error(mcp_client):
    with pytest.raises(ToolError, match="zero"):
        await calculate(mcp_client, 1, 0, "divide")
    assert await calculate(mcp_client, 1, 4, "divide") == 0.25


async def test_calls_side_by_side_get_their_own_results(mcp_client):
    squares = await asyncio.gather(*(calculate(mcp_client, n, n, "multiply") for n in range(5)))
    assert squares == [0, 1, 4, 9, 16]

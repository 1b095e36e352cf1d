"""Broken at layer 3: MCP allows a dot in a tool's name, but OpenAI refuses it."""

import server


@server.mcp.tool(name="cities.list", annotations=server.READ_ONLY)
def list_cities() -> list[str]:
    """List the cities that getCityInfo knows."""
    return ["杭州", "北京", "上海"]


if __name__ == "__main__":
    server.main()

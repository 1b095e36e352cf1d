"""Broken at layer 3: the tools work, but nothing tells a model what they are for."""

from typing import cast

import logic
import server


@server.mcp.tool(description="Tool A.", annotations=server.READ_ONLY)
def tool_a(arg0: float, arg1: float, arg2: str) -> float:
    # arg2 is a plain string, because the list of operations would give the purpose away.
    return server.calculate(arg0, arg1, cast(logic.Operation, arg2))


@server.mcp.tool(description="Tool B.", annotations=server.READ_ONLY)
def tool_b(arg0: str) -> str:
    return server.get_city_info(arg0)


if __name__ == "__main__":
    server.mcp.local_provider.remove_tool("calculate")
    server.mcp.local_provider.remove_tool("getCityInfo")
    server.main()

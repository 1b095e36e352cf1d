"""A sample MCP server on FastMCP 3 or 4: stdio, or Streamable HTTP with --port."""

import argparse
from typing import Annotated

import fastmcp
import logic
from fastmcp.exceptions import ToolError

READ_ONLY = {"readOnlyHint": True, "openWorldHint": False}

mcp = fastmcp.FastMCP("python-sample", version="1.0.0")


@mcp.tool(annotations=READ_ONLY)
def calculate(
    a: Annotated[float, "The first number."],
    b: Annotated[float, "The second number."],
    operation: Annotated[logic.Operation, "What to do with the two numbers."],
) -> float:
    """Add, subtract, multiply or divide two numbers."""
    try:
        return logic.calculate(a, b, operation)
    except ArithmeticError as error:
        raise ToolError(str(error)) from error


@mcp.tool(name="getCityInfo", title="City information", annotations=READ_ONLY)
def get_city_info(
    city: Annotated[str, "The city's name in Chinese or English, such as 北京 or Beijing."],
) -> str:
    """Look up facts about a Chinese city, including its best-known sight."""
    return logic.city_info(city)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, help="serve http://127.0.0.1:PORT/mcp")
    port = parser.parse_args().port
    # The banner is off because showing it also looks online for a newer FastMCP.
    if port is None:
        mcp.run(show_banner=False)
    else:
        mcp.run("http", show_banner=False, host="127.0.0.1", port=port, path="/mcp")


if __name__ == "__main__":
    main()

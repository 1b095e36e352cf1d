"""Broken at layer 2: getCityInfo is written and tested, but the server does not offer it."""

import server

if __name__ == "__main__":
    server.mcp.local_provider.remove_tool("getCityInfo")
    server.main()

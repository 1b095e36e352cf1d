"""The FastMCP client, on transports that record."""

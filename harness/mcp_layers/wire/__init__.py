"""A thin MCP client that records every message as it was sent. SDK clients repair the faults that we look for."""

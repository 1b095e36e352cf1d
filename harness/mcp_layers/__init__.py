"""Test any MCP server in three layers, and name the one that fails."""

"""MCP Apps: tools that name a web page, which a host shows with their result."""

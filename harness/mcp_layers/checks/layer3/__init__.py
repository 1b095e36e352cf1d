"""Layer 3: a LangChain agent, through the MCP adapter."""

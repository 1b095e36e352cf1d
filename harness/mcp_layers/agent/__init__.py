"""The FastMCP client and the LangChain agent. Importing the modules that use them takes seconds, so it happens late."""

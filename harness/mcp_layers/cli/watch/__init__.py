"""`mcp-layers check --watch`. rounds.py is the loop, and the other modules tell it when to go round."""

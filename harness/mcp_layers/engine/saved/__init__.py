"""Calls that `mcp-layers snapshot --calls` saves with their results, and that every later run replays."""

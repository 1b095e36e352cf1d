"""Tasks: calls that are answered at once, and whose result is fetched later."""

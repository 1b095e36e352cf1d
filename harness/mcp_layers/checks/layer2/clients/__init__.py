"""Real SDK clients can use the server."""

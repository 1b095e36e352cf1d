"""The stand-in for the HTTP API that a server calls."""

"""Layer 1: the server's own tests."""

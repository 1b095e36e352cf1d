"""The handshake, revisions and capabilities."""

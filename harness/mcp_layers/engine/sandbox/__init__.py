"""The second copy of a server, which runs in the sandbox, and what may be concluded from a server that runs there."""

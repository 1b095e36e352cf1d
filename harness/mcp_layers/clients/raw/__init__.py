"""Our own client, which sends exactly what it is told and repairs nothing."""

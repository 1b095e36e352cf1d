"""Reads mcp-layers.toml. A mistake in it is refused with the file, the line, the key and the nearest valid name."""

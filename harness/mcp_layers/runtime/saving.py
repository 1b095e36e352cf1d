"""Writes a file whole or not at all."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """A symbolic link stays, and leads to the new content. Raise OSError."""
    final = path.resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    draft = final.with_name(f".mcp-layers-{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def beside(path: Path) -> Path:
    """Where we write when another's file lies at our usual path."""
    return path.with_suffix(f".mcp-layers{path.suffix}")

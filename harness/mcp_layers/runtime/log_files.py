"""Keeps whole logs in a folder of ours, since a report has room only for their ends."""

import hashlib
import re
from pathlib import Path

from mcp_layers.runtime.saving import replace_file


def keep(log: str, folder: Path, *names: str) -> Path | None:
    """It replaces the log of an earlier run that has these names. None if the folder cannot be written."""
    words = re.sub(r"[^A-Za-z0-9]+", "-", " ".join(names)).strip("-")[:60]
    path = folder / ".mcp-layers" / "logs" / f"{words}-{hashlib.sha256(ascii(names).encode()).hexdigest()[:6]}.log"
    try:
        replace_file(path, log.encode("utf-8", "replace"))
        path.with_name(".gitignore").write_bytes(b"*\n")
    except OSError:
        return None
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

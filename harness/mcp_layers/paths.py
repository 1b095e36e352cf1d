"""How a path is written in ids, commands and messages."""

import os
from pathlib import Path


def relative_name(path: Path | str, start: Path | str = os.curdir) -> str:
    """Return the way from `start` to the path, with forward slashes. On Windows, none leads to another drive."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(path).as_posix()

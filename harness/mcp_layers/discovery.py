"""Where a project's configuration is. pytest imports this in every project, so it needs only the standard library."""

import os
from collections.abc import Sequence
from pathlib import Path

FILE_NAME = "mcp-layers.toml"


def find_configuration(places: Sequence[Path], top: Path | None = None) -> Path | None:
    """Return the one among the places, or else the nearest above the first, up to `top` or a repository's root."""
    for place in places:
        if place.name == FILE_NAME and os.path.isfile(place):
            return place
    for folder in (places[0], *places[0].parents):
        if os.path.isfile(folder / FILE_NAME):
            return folder / FILE_NAME
        if folder == top or os.path.exists(folder / ".git"):
            break
    return None

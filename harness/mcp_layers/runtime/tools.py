"""Keeps the programs that we install for ourselves in the user's cache, such as an SDK's client or JaCoCo."""

import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from mcp_layers.runtime import steps
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.locks import locked


async def installed(name: str, title: str, install: Callable[[Path], Awaitable[None]], workspace: Workspace) -> Path:
    """Return the cache's folder of this name. If there is none, `install` fills one first. Raise Unavailable."""
    from platformdirs import user_cache_path

    folder = user_cache_path("mcp-layers", appauthor=False) / name

    async def unless_there() -> Path:
        async with locked(folder, workspace):
            try:
                if not folder.is_dir():
                    await _install_whole(folder, install)
            except OSError as error:
                # A machine that shares the cache, but not the lock, may have been quicker.
                if not folder.is_dir():
                    hint = f"Make {folder.parent} writable, or set XDG_CACHE_HOME to a folder that is."
                    raise Unavailable(f"{title} could not be installed: {error}", hint) from None
        return folder

    return folder if folder.is_dir() else await steps.once(workspace, folder, unless_there)


async def _install_whole(folder: Path, install: Callable[[Path], Awaitable[None]]) -> None:
    """The folder is there only once it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".installing-", dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        draft = Path(scratch, folder.name)
        draft.mkdir()
        await install(draft)
        draft.rename(folder)

"""Installs a release into the user's cache, the first time that it is needed."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from mcp_layers.clients.witnesses.sdk import Release
from mcp_layers.runtime import steps
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.job import Job, host_job, inherited
from mcp_layers.runtime.locks import locked
from mcp_layers.runtime.log import telling_line

_SECONDS = 600


def job_for(release: Release, command: list[str], folder: Path, *, stdio: bool = False) -> Job:
    try:
        return host_job(command, folder, inherited(), stdio=stdio)
    except Unavailable as lack:
        raise Unavailable(f"{release} cannot run: {lack}", f"Install {release.sdk.needs}, or leave this client out.") from None


async def installed(release: Release, workspace: Workspace) -> Path:
    """Its folder, which is there only once it is complete. Raise Unavailable."""
    from platformdirs import user_cache_path

    edition = hashlib.sha256(release.sdk.program.read_bytes()).hexdigest()[:8]
    folder = user_cache_path("mcp-layers", appauthor=False) / "clients" / f"{release.name}-{release.version}-{edition}"

    async def unless_there() -> Path:
        async with locked(folder, workspace):
            try:
                if not folder.is_dir():
                    await _install(release, folder, workspace)
            except OSError as error:
                # A machine that shares the cache, but not the lock, may have been quicker.
                if not folder.is_dir():
                    hint = f"Make {folder.parent} writable, or set XDG_CACHE_HOME to a folder that is."
                    raise Unavailable(f"{release} could not be installed: {error}", hint) from None
        return folder

    return folder if folder.is_dir() else await steps.once(workspace, folder, unless_there)


async def _install(release: Release, folder: Path, workspace: Workspace) -> None:
    async def run(command: list[str]) -> None:
        finished = await steps.run(job_for(release, command, draft), f"installing {release.title}", _SECONDS, workspace)
        if finished.status != 0:
            why = telling_line(finished.log) if finished.status else f"it did not finish within {_SECONDS} s"
            program = Path(command[0]).name
            hint = f"It needs {release.sdk.needs}. Check that this version exists, the network, and your registry settings."
            raise Unavailable(f"{release} could not be installed, because {program} failed: {why}", hint)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".installing-", dir=folder.parent, ignore_cleanup_errors=True) as scratch:
        (draft := Path(scratch, folder.name)).mkdir()
        shutil.copy(release.sdk.program, draft)
        await release.sdk.install(release, draft, workspace.folder, run)
        draft.rename(folder)

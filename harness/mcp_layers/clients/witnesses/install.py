"""Installs a release into the user's cache, the first time that it is needed."""

import hashlib
import shutil
from pathlib import Path

from mcp_layers.clients.witnesses.sdk import Release
from mcp_layers.runtime import steps, tools
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.job import Job, host_job, inherited
from mcp_layers.runtime.log import telling_line

_SECONDS = 600


def job_for(release: Release, command: list[str], folder: Path, *, stdio: bool = False) -> Job:
    try:
        return host_job(command, folder, inherited(), stdio=stdio)
    except Unavailable as lack:
        raise Unavailable(f"{release} cannot run: {lack}", f"Install {release.sdk.needs}, or leave this client out.") from None


async def installed(release: Release, workspace: Workspace) -> Path:
    """Return its folder. Raise Unavailable."""
    edition = hashlib.sha256(release.sdk.program.read_bytes()).hexdigest()[:8]
    name = f"clients/{release.name}-{release.version}-{edition}"
    return await tools.installed(name, str(release), lambda draft: _install(release, draft, workspace), workspace)


async def _install(release: Release, draft: Path, workspace: Workspace) -> None:
    async def run(command: list[str]) -> None:
        finished = await steps.run(job_for(release, command, draft), f"installing {release.title}", _SECONDS, workspace)
        if finished.status != 0:
            why = telling_line(finished.log) if finished.status else f"it did not finish within {_SECONDS} s"
            program = Path(command[0]).name
            hint = f"It needs {release.sdk.needs}. Check that this version exists, the network, and your registry settings."
            raise Unavailable(f"{release} could not be installed, because {program} failed: {why}", hint)

    shutil.copy(release.sdk.program, draft)
    await release.sdk.install(release, draft, workspace.folder, run)

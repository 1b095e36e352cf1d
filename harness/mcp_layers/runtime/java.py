"""This machine's Java."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mcp_layers.runtime import steps
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.job import find_program, host_job

_HINT = "Install a JDK (17 or newer for Spring AI), or set `container = true` to use Docker or Podman instead."
_SECONDS = 60
_TOO_OLD = re.compile(r"UnsupportedClassVersionError: .*\(class file version (\d+).* up to (\d+)")

CLASS_FILE_OFFSET = 44


def find_java(cwd: Path, env: Mapping[str, str]) -> str:
    """The one that Maven and Gradle use."""
    try:
        return find_program(os.path.join(env["JAVA_HOME"], "bin", "java") if env.get("JAVA_HOME") else "java", cwd, env)
    except Unavailable as missing:
        raise Unavailable(f"no JDK was found{' at JAVA_HOME' if env.get('JAVA_HOME') else ''}: {missing}", _HINT) from None


async def working_release(java: str, cwd: Path, env: Mapping[str, str], workspace: Workspace) -> int | None:
    """Which Java it is. Raise Unavailable if it runs nothing, like the stub on a new Mac or the shim of a version manager."""
    with suppress(OSError):
        if found := re.search(rb'JAVA_VERSION="(?:1\.)?(\d+)', (Path(java).resolve().parent.parent / "release").read_bytes()):
            return int(found[1])
    finished = await steps.run(host_job([java, "-version"], cwd, env), "looking for a JDK", _SECONDS, workspace)
    if finished.status:
        raise Unavailable(f"no JDK was found: `{java} -version` fails: {' '.join(finished.log.split())[:300]}", _HINT)
    said = re.search(r'version "(?:1\.)?(\d+)', finished.log)
    return int(said[1]) if said else None


def require_new_enough(log: str) -> None:
    """Raise Unavailable if a server ended because it was compiled for a newer Java."""
    if versions := _TOO_OLD.search(log):
        needed, found = (int(version) - CLASS_FILE_OFFSET for version in versions.groups())
        raise Unavailable(f"the server needs Java {needed}, and this is Java {found}", f"Run it with a JDK {needed}.", log)


async def require_for(command: list[str], cwd: Path, env: Mapping[str, str], workspace: Workspace) -> None:
    """If a command of the user's needs Java, raise Unavailable unless there is one that works."""
    first, second, *_ = (re.sub(r"\.(?:exe|cmd|bat)$", "", Path(word).name) for word in [*command[:2], ""])
    if first in ("java", "javac"):
        await working_release(find_program(command[0], cwd, env), cwd, env, workspace)
    elif (second if first in ("sh", "bash") else first) in ("mvn", "mvnw", "gradle", "gradlew"):
        await working_release(find_java(cwd, env), cwd, env, workspace)

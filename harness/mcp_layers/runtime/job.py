"""A process to start: which program, and with what environment."""

import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcp_layers.options import NESTED
from mcp_layers.runtime.backend import Unavailable

_PYTEST_OWN = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTEST_VERSION")
_ONE_WORD_EACH = 'A command has one word in each string, as in ["node", "server.js"]. After `--`, put no quotes around it.'
_PROVIDERS = {
    **dict.fromkeys(("node", "npm", "npx"), "Node.js"),
    **dict.fromkeys(("uv", "uvx"), "uv"),
    "java": "a JDK (17 or newer for Spring AI)",
    "mvn": "Maven",
    "gradle": "Gradle",
    "cargo": "Rust",
}


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    """The whole environment."""
    stdio: bool = False
    """We talk to it. Otherwise it has no stdin, and its stdout joins its log."""
    grace: float = 1
    """Seconds between asking it to end and killing it."""


def inherited(*dropped: str) -> dict[str, str]:
    ours = {name: value for name, value in os.environ.items() if not name.startswith(_PYTEST_OWN) and name not in dropped}
    return {**ours, NESTED: "1"}


def host_job(command: Sequence[str], cwd: Path, env: Mapping[str, str], *, stdio: bool = False) -> Job:
    if not cwd.is_dir():
        raise Unavailable(f"the working folder {cwd} does not exist", "`cwd` is relative to the configuration file.")
    return Job([find_program(command[0], cwd, env), *command[1:]], cwd, env, stdio)


def find_program(name: str, cwd: Path, env: Mapping[str, str]) -> str:
    if os.path.dirname(name):
        path = cwd / name
        if found := shutil.which(path.name, path=path.parent):
            return found
        if path.is_file():
            raise Unavailable(f"{path} is not executable", "Make it executable, or put its interpreter before it.")
        hint = _ONE_WORD_EACH if " " in name else "A program's path is relative to the target's `cwd`."
        raise Unavailable(f"the program {path} does not exist", hint)
    folders = [str(cwd / folder) for folder in os.get_exec_path(env)]
    folders.insert(0 if _runs_from_environment_of(cwd) else len(folders), os.path.dirname(sys.executable))
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return os.path.abspath(found)
    hint = f"Install {_PROVIDERS.get(name, name)}, or put it on PATH."
    if " " in name:
        hint = _ONE_WORD_EACH
    elif (cwd / name).is_file():
        hint = f"For the file in the working folder, write ./{name}, or put its interpreter before it."
    raise Unavailable(f"the program {name} was not found", hint)


def _runs_from_environment_of(project: Path) -> bool:
    """Under `.venv/bin/pytest`, `python` means that of .venv. Under pipx, or with an activated environment, PATH knows better."""
    if sys.prefix == sys.base_prefix or os.environ.get("VIRTUAL_ENV"):
        return False
    return project.resolve().is_relative_to(Path(sys.prefix).resolve().parent)

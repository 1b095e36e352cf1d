"""Tells a program that the project should have provided from one that this machine lacks."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from mcp_layers.runtime.backend import BuildFailed

_FOLDERS_OF_PROGRAMS = ("bin", "Scripts", ".bin")


def raise_if_project_lacks(program: str, cwd: Path, built_into: list[Path]) -> None:
    """Raise BuildFailed if the project is to blame that the program was not found.

    `built_into` has the folders that the target's own `build` may write to, and is empty if there is no build.
    """
    path = cwd / program
    name = path.name.removesuffix(".exe").removesuffix(".cmd")
    is_a_path = Path(program).name != program
    if path.is_file() or (is_a_path and path.parent.name not in _FOLDERS_OF_PROGRAMS):
        return
    packages = list(_packages(cwd))
    is_declared = any(name in scripts for *_, scripts in packages)
    for file, package, key, scripts in packages:
        is_its_own = _plain(name).startswith(_plain(package)) or get_close_matches(name, scripts, cutoff=0.85)
        if is_its_own and not is_declared:
            actual = f"{key} in {file} has {', '.join(scripts) or 'none'}"
            hint = f"Declare {name} there, or correct the target's `command`."
            raise BuildFailed(f"the package {package} has no console script {name}", actual, hint=hint)
    if is_a_path and path.parent.is_dir() and any(path.is_relative_to(folder) for folder in built_into):
        hint = "Check that the package declares this console script, and that `build` installs the package there."
        raise BuildFailed(f"the build succeeded, but made no program {name}", f"there is none in {path.parent}", hint=hint)


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.lower()) + "-"


def _packages(folder: Path) -> Iterator[tuple[str, str, str, list[str]]]:
    """Yield the file that describes each package, its name, the key of its scripts, and their names."""
    # A file that cannot be read this way tells nothing.
    unreadable = (OSError, ValueError, KeyError, TypeError, AttributeError)
    with suppress(*unreadable):
        content = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))
        project, poetry = content.get("project", {}), content.get("tool", {}).get("poetry", {})
        if not {"scripts", "entry-points"}.intersection(project.get("dynamic", [])):
            scripts = [*project.get("scripts", {}), *project.get("gui-scripts", {}), *poetry.get("scripts", {})]
            yield "pyproject.toml", str(project.get("name") or poetry["name"]), "[project.scripts]", scripts
    with suppress(*unreadable):
        content = json.loads((folder / "package.json").read_bytes())
        name, programs = content["name"].rpartition("/")[2], content.get("bin", {})
        yield "package.json", name, "`bin`", [name] if isinstance(programs, str) else list(programs)

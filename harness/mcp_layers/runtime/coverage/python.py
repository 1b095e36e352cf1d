"""Python: a hook notes each line as it first runs, and coverage.py says which lines hold a statement.

coverage.py's own tracer would have to be built for the server's interpreter, slows every import, and loses all at a crash.
"""

import asyncio
import json
import os
import platform
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from mcp_layers.runtime.coverage.language import HOOKS, Language, Lines, NotMeasured, with_variable
from mcp_layers.runtime.fingerprint import files_under, is_installed
from mcp_layers.runtime.job import Job

_NOT_THE_SERVERS = ("test_*.py", "*_test.py", "conftest.py", "setup.py")


class Python(Language):
    async def change(self, job: Job, folder: Path) -> Job:
        return with_variable(job, "PYTHONPATH", str(HOOKS), os.pathsep)

    async def read(self, folder: Path) -> list[Lines]:
        ran: dict[tuple[Path, bool], set[int]] = defaultdict(set)
        records = list(folder.glob("*.python"))
        for record in records:
            for entry in record.read_text("ascii").splitlines():
                # The last entry is cut short if the process was killed while it wrote.
                with suppress(json.JSONDecodeError):
                    name, in_project, line = json.loads(entry)
                    ran[Path(name), in_project].add(line)
        # A launcher such as uv may run setup.py.
        ran = {
            (path, in_project): lines for (path, in_project), lines in ran.items() if path.is_file() and path.name != "setup.py"
        }
        found = await asyncio.to_thread(self._analyse, ran) if ran else []
        only_launchers = all(record.with_suffix(".python-launcher").exists() for record in records)
        return [replace(lines, of_a_launcher=only_launchers) for lines in found]

    def _analyse(self, ran: dict[tuple[Path, bool], set[int]]) -> list[Lines]:
        import coverage

        analyst = coverage.Coverage(data_file=None, config_file=False)
        analyst.get_data().add_lines({str(path): lines for (path, _), lines in ran.items()})
        found = []
        for path, in_project in {*ran, *self._never_imported(ran)}:
            try:
                _, statements, _, missing, _ = analyst.analysis2(str(path))
            except coverage.CoverageException as error:
                if (path, in_project) in ran:
                    raise NotMeasured(f"mcp-layers runs on Python {platform.python_version()}, where {error}") from None
                continue
            found.append(Lines(path, set(statements), set(statements) - set(missing), in_project))
        return found

    def _never_imported(self, ran: dict[tuple[Path, bool], set[int]]) -> set[tuple[Path, bool]]:
        """A module counts even if nothing imported it, if it is under `sources` or in a package of which something ran."""
        if self.own.is_stated:
            places = {(root, True) for root in self.own.roots}
        else:
            places = {(package, in_project) for path, in_project in ran if (package := _outermost_package(path))}
        return {
            (path, in_project)
            for place, in_project in places
            for path in ([place] if place.is_file() else files_under(place, _holds_no_server_code))
            if path.suffix == ".py" and not any(fnmatch(path.name, pattern) for pattern in _NOT_THE_SERVERS)
        }


def _outermost_package(module: Path) -> Path | None:
    package = None
    for folder in module.parents:
        if not (folder / "__init__.py").is_file():
            break
        package = folder
    return package


def _holds_no_server_code(folder: Path) -> bool:
    return is_installed(folder) or folder.name in ("test", "tests") or folder.name.startswith(".")

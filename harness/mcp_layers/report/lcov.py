"""The lines that were reached, in the LCOV format that Codecov, Coveralls, SonarQube and genhtml read."""

import os
from pathlib import Path

from mcp_layers.model.result import Result, added_up
from mcp_layers.report.text import plain

FIRST_LINE = "TN:mcp_layers"


def has_lines(result: Result) -> bool:
    return any(target.facts.coverage and target.facts.coverage.files for target in result.targets)


def render(result: Result) -> str:
    """Add up all targets. A relative path starts where the run was started, which is usually the top of the repository."""
    files = added_up(file for target in result.targets if target.facts.coverage for file in target.facts.coverage.files)
    lines = []
    for file in files:
        path = Path(os.path.normpath(Path(result.config).parent / file.path)).as_posix()
        hits = sorted([*((number, 1) for number in file.reached), *((number, 0) for number in file.missed)])
        lines += [FIRST_LINE, f"SF:{plain(path)}", *(f"DA:{number},{count}" for number, count in hits)]
        lines += [f"LF:{len(hits)}", f"LH:{len(file.reached)}", "end_of_record"]
    return "".join(f"{line}\n" for line in lines)

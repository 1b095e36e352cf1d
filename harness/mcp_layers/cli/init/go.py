"""Go modules."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mcp_layers.cli.init.draft import Draft
from mcp_layers.cli.init.sources import files_in, likeliest, read

_HELPER = re.compile(r"(?i)(?:^|[/_-])(?:test|example|mock|client|e2e)")


def drafts(folder: Path) -> Iterator[Draft]:
    if not re.search(r"(?i)modelcontextprotocol|mcp", read(folder / "go.mod")):
        return
    files = files_in(folder, ".go", manifest="go.mod")
    mains = (file for file in files if "\nfunc main()" in (text := read(file)) and "//go:build ignore" not in text)
    programs = [file.parent.relative_to(folder).as_posix() for file in mains]
    programs = [name for name in programs if not _HELPER.search(name)] or programs
    # The program at the root has no name to go by, so it wins a tie.
    if package := likeliest(sorted(programs, key=lambda name: name != ".")):
        program = "{tmp}/server.exe" if os.name == "nt" else "{tmp}/server"
        settings = {"build": ["go", "build", "-o", program, f"./{package}".removesuffix("/.")], "command": [program]}
        has_tests = any(file.name.endswith("_test.go") for file in files)
        yield Draft(folder.name, settings, {"command": ["go", "test", "-v", "./..."]} if has_tests else None)

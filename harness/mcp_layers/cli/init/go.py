"""Go modules."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from mcp_layers.cli.init.draft import Draft
from mcp_layers.cli.init.sources import files_in, likeliest, read


def drafts(folder: Path) -> Iterator[Draft]:
    if not re.search(r"(?i)modelcontextprotocol|mcp", read(folder / "go.mod")):
        return
    files = files_in(folder, ".go", manifest="go.mod")
    programs = (file.parent.relative_to(folder).as_posix() for file in files if "\nfunc main()" in read(file))
    if package := likeliest(programs):
        program = "{tmp}/server.exe" if os.name == "nt" else "{tmp}/server"
        settings = {"build": ["go", "build", "-o", program, f"./{package}".removesuffix("/.")], "command": [program]}
        has_tests = any(file.name.endswith("_test.go") for file in files)
        yield Draft(folder.name, settings, {"command": ["go", "test", "-v", "./..."]} if has_tests else None)

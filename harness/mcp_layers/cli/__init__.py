"""The mcp-layers command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import io
import sys
from importlib import import_module, metadata
from typing import NoReturn

BAD_USAGE = 4

_COMMANDS = {
    "check": "run the three layers, and name the one that fails",
    "init": "write a first mcp-layers.toml",
    "serve": "start a target and keep it up",
    "snapshot": "save each target's contract, which later runs compare with",
    "baseline": "accept the findings of a run",
    "merge": "join the results of CI jobs",
    "checks": "list the checks",
}
_TAKE_PYTEST_ARGUMENTS = ("check", "snapshot")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(BAD_USAGE, f"{self.prog}: {message}\n")


def main(words: list[str] | None = None) -> int:
    words = sys.argv[1:] if words is None else words
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A server's text need not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(prog="mcp-layers", description="Test an MCP server in three layers, and name the one that fails.")
    parser.add_argument("--version", action="version", version=metadata.version("pytest-mcp-layers"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=text, description=text, allow_abbrev=False) for name, text in _COMMANDS.items()
    }
    if not words or words[0] not in parsers:
        parser.parse_args(words)
    name, *rest = words
    # Most of a run is imports, which make many objects and little garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    module = import_module(f"{__name__}.{name}")
    module.add_arguments(parsers[name])
    if name == "check":
        # Before the arguments can be refused.
        module.remove_earlier_reports(rest)
    if name in _TAKE_PYTEST_ARGUMENTS:
        split = rest.index("--") if "--" in rest else len(rest)
        arguments, others = parsers[name].parse_known_args(rest[:split])
        arguments.pytest_arguments, arguments.command = others, rest[split + 1 :]
    else:
        arguments = parsers[name].parse_args(rest)
    try:
        return int(module.run(arguments))
    except KeyboardInterrupt:
        return 2

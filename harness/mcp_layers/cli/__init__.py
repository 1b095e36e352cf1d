"""The mcp-layers command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
import traceback
from importlib import import_module, metadata
from typing import NoReturn

from mcp_layers.cli import streams
from mcp_layers.loading import loading

BAD_USAGE = 4
_OWN_BUG = 3

COMMANDS = {
    "check": "run the three layers, and name the one that fails",
    "init": "write a first mcp-layers.toml",
    "serve": "start a target and keep it up",
    "login": "sign in to a target with a browser, and keep the tokens for later runs",
    "snapshot": "save each target's contract, which later runs compare with",
    "baseline": "accept the findings of a run",
    "merge": "join the results of CI jobs",
    "checks": "list the checks",
}
_TAKE_MORE_ARGUMENTS = ("check", "snapshot", "login", "init")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(BAD_USAGE, f"{self.prog}: {message}\n")


def main(words: list[str] | None = None) -> int:
    streams.prepare()
    try:
        status = _run(sys.argv[1:] if words is None else words)
        streams.finish()
    except KeyboardInterrupt:
        print("mcp-layers: interrupted", file=sys.stderr)
        return 2
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        print(f"mcp-layers: {explain_in_one_line(error)}", file=sys.stderr)
        return 1 if isinstance(error, OSError) else _OWN_BUG
    return status


def explain_in_one_line(error: Exception) -> str:
    """Return the words for an error that no command expected."""
    from mcp_layers.report.text import plain

    if isinstance(error, OSError):
        # Python says this once it has failed to write in each of them.
        if "No usable temporary directory" in str(error):
            return "cannot write a temporary file. Is the disk full? TMPDIR names another folder"
        return plain(f"cannot use {error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return plain(f"unexpected {error!r} at {frame.filename}:{frame.lineno}. PYTHONDEVMODE=1 shows the whole trace")


def _run(words: list[str]) -> int:
    parser = _Parser(prog="mcp-layers", description="Test an MCP server in three layers, and name the one that fails.")
    parser.add_argument("--version", action="version", version=metadata.version("pytest-mcp-layers"))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=text, description=text, allow_abbrev=False) for name, text in COMMANDS.items()
    }
    if not words or words[0] not in parsers:
        parser.parse_args(words)
    name, *rest = words
    with loading():
        module = import_module(f"{__name__}.{name}")
    module.add_arguments(parsers[name])
    if name == "check":
        # This must come before the arguments can be refused.
        module.remove_earlier_reports(rest)
    if name in _TAKE_MORE_ARGUMENTS:
        split = rest.index("--") if "--" in rest else len(rest)
        arguments, others = parsers[name].parse_known_args(rest[:split])
        arguments.pytest_arguments, arguments.command = others, rest[split + 1 :]
    else:
        arguments = parsers[name].parse_args(rest)
    return int(module.run(arguments))

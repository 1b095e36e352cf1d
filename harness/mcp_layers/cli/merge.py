"""`mcp-layers merge`: the results of shards, or of layers run as separate jobs, as one verdict and report."""

import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from mcp_layers.cli import BAD_USAGE
from mcp_layers.model.merge import NotOneRun, merge
from mcp_layers.model.result import LAYERS
from mcp_layers.model.settings import Gate
from mcp_layers.options import OPTIONS, REPORTS
from mcp_layers.report import files, terminal
from mcp_layers.report.text import plain


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULT.json", help="the JSON result of each job")
    for name in REPORTS:
        parser.add_argument(f"--{name}", **OPTIONS[name])
    parser.add_argument("--require", type=_gate, **OPTIONS["require"])


def _gate(text: str) -> Gate:
    layers = re.findall(r"[^,\s]+", text)
    for name in layers:
        if name not in LAYERS:
            raise ArgumentTypeError(f"{name} is not one of {', '.join(LAYERS)}")
    return Gate(layers=layers)


def run(arguments: Namespace) -> int:
    def refuse(reason: object, status: int) -> int:
        print(f"mcp-layers merge: {plain(str(reason))}", file=sys.stderr)
        return status

    destinations = files.Destinations.named(Path(), arguments.json, arguments.html, arguments.junit, arguments.markdown)
    given = {path.resolve() for path in arguments.results}
    for path in destinations.with_alternatives:
        if path.resolve() in given:
            return refuse(f"{path} is a result to merge, and would be overwritten: name another output with --json", BAD_USAGE)
    try:
        files.remove(destinations)
        result = merge({str(path): files.read(path) for path in arguments.results}, arguments.require)
        print(terminal.summary(result, colour=_wants_colour(), width=terminal.screen_width()))
        files.write(result, destinations)
    except (files.BadFile, NotOneRun) as error:
        return refuse(error, BAD_USAGE)
    except files.CannotWrite as error:
        return refuse(error, 1)
    print("", *destinations.notes(Path()), f"report: {plain(str(destinations.avoiding_others().html))}", sep="\n")
    return 0 if result.passed else 1


def _wants_colour() -> bool:
    return not os.environ.get("NO_COLOR") and bool(os.environ.get("FORCE_COLOR") or sys.stdout.isatty())

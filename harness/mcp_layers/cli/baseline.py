"""`mcp-layers baseline`: accepts the findings of a run, so that only new ones fail."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mcp_layers.cli import BAD_USAGE
from mcp_layers.engine.registry import catalogue
from mcp_layers.model.problem import counted
from mcp_layers.report import baseline, files
from mcp_layers.report.text import plain


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("result", type=Path, metavar="RESULT.json", help="the JSON result of a run")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the baseline to write or update")


def run(arguments: Namespace) -> int:
    output: Path = arguments.output
    try:
        result = files.read(arguments.result)
        earlier = baseline.read(output) if output.is_file() and output.stat().st_size else []
        accepted = baseline.entries(result, earlier, catalogue())
        baseline.write(output, accepted)
    except (files.BadFile, files.CannotWrite) as error:
        print(f"mcp-layers baseline: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, files.BadFile) else 1
    before, now = set(map(baseline.key, earlier)), set(map(baseline.key, accepted))
    print(plain(f"{output} accepts {counted(len(now), 'finding')}: {len(now - before)} added, {len(before - now)} removed."))
    for caveat in baseline.caveats(result):
        print(plain(caveat))
    return 0

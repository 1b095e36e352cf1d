"""`mcp-layers login`: starts a target as `serve` does, and logs in to it with a browser."""

import argparse
import glob
import json
import sys

from mcp_layers.cli import BAD_USAGE
from mcp_layers.cli.check import run_pytest
from mcp_layers.options import OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [TARGET] [-- SERVER COMMAND]"
    parser.add_argument("target", metavar="TARGET", nargs="?", help="the target, if the configuration has several")
    parser.add_argument("--url", metavar="URL", help="log in to this server, with no configuration")
    for name in ("config", "header"):
        parser.add_argument(f"--{name}", **OPTIONS[name])


def run(arguments: argparse.Namespace) -> int:
    if arguments.pytest_arguments:
        # Not the words themselves, which may be the rest of a header.
        print("mcp-layers login: it takes one target, and the options that --help lists", file=sys.stderr)
        return BAD_USAGE
    given = {
        "config": arguments.config,
        "url": arguments.url,
        "target": arguments.target and glob.escape(arguments.target),
        "command": arguments.command and json.dumps(arguments.command),
    }
    words = [f"--mcp-{name}={value}" for name, value in given.items() if value]
    words += [f"--mcp-header={header}" for header in arguments.header or ()]
    words += ["--mcp-serve=1", "--mcp-login", "--mcp-oauth", "-q", "-s", "--tb=short", "-n0"]
    return run_pytest(words, arguments.config, needs_file=not (arguments.url or arguments.command))

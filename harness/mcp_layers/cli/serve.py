"""`mcp-layers serve`: stdout carries the URL or, on stdio, the server's messages. All else goes to stderr."""

import argparse
import glob
import os

from mcp_layers.cli.check import run_pytest
from mcp_layers.options import OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="its name in the configuration")
    parser.add_argument("--config", **OPTIONS["config"])


def run(arguments: argparse.Namespace) -> int:
    stdout = os.dup(1)
    os.dup2(2, 1)
    words = [f"--mcp-serve={stdout}", f"--mcp-target={glob.escape(arguments.target)}", "-q", "-s", "--tb=short", "-n0"]
    return run_pytest([*words, *([f"--mcp-config={arguments.config}"] if arguments.config else [])], arguments.config)

"""`mcp-layers snapshot`: a run of the contract check alone, which saves instead of comparing."""

import argparse
import os

from mcp_layers.cli import check
from mcp_layers.options import OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for name in ("config", "url", "target"):
        parser.add_argument(f"--{name}", **OPTIONS[name])


def run(arguments: argparse.Namespace) -> int:
    # It is no verdict on the server, so the last run's reports stay.
    unwritten = [f"--mcp-{report}={os.devnull}" for report in ("json", "html", "junit")]
    arguments.pytest_arguments += ["--mcp-snapshot", "--mcp-no-gate", "-k", "contract.kept", *unwritten]
    return check.run(arguments)

"""Removes the earlier reports for a command line that pytest may refuse, so that a green one does not outlive it."""

import argparse
import contextlib
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from mcp_layers.options import REPORTS
from mcp_layers.report import files

_GIVES_NO_VERDICT = {
    *("-h", "--help", "-V", "--version", "--markers", "--cache-show", "--co", "--collect-only", "--collectonly"),
    *("--fixtures", "--funcargs", "--fixtures-per-test", "--setup-only", "--setuponly", "--setup-plan", "--setupplan"),
    *("--mcp-serve", "--mcp-snapshot"),
}


def remove(folder: Path, words: Sequence[str], *prefixes: str) -> None:
    """`prefixes` are what may stand before the name of a report's option."""
    words = list(takewhile(lambda word: word != "--", words))
    if _GIVES_NO_VERDICT.intersection(word.partition("=")[0] for word in words):
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for name in REPORTS:
        parser.add_argument(*(prefix + name for prefix in prefixes), dest=name, nargs="?")
    # The attempt to write the new ones will say what is wrong.
    with contextlib.suppress(files.CannotWrite):
        files.remove(files.Destinations.named(folder, **vars(parser.parse_known_args(words)[0])))

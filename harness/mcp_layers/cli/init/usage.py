"""Finds the subcommands that serve MCP in a program's usage. No other may be tried, since it could do anything."""

import re
from collections.abc import Iterator

_SERVING = ("stdio", "mcp", "serve", "server")
"""The likeliest to speak on stdio first."""

_OPTION = re.compile(r" -m \S+|(?<![\w-])--?\w[\w-]*(?:[ =](?:\{.*?\}|<.*?>|\[\w+(?:\|\w+)+\]|\w+(?:\|\w+)+|[A-Z_]+\b))?")
_NO_SUBCOMMAND = re.compile(r"(?i)\[[\w -]*(?:options|flags)[^][]*\]|\[[\s|]*\]|<[\w-]+>|\S*[./\\]\S*")
_NAMES = re.compile(r"\s*[\[{<(]*([\w:-]+(?: *[,|] *[\w:-]+)*)")


def subcommands(output: str) -> list[str]:
    found = {name: None for name in _listed(output) if set(re.split(r"[-_:]", name)) <= set(_SERVING)}
    return sorted(found, key=lambda name: min(map(_SERVING.index, re.split(r"[-_:]", name))))


def suggests_help(output: str) -> bool:
    return bool(re.search(r"(?<![\w-])(?:--help|-h)\b", output))


def _listed(output: str) -> Iterator[str]:
    """The names that stand where a subcommand does: after the program's name, or first in a row of a list."""
    if not re.search(r"(?i)\b(?:usage|(?:sub)?commands)\b", output):
        return
    # yargs starts with the program's name, and has no word before it.
    usage = re.search(r"(?i)\busage:?\s+(?:\$ )?(\S+)", output) or re.match(r"\s*(\S+) [<\[]", output)
    for line in output.splitlines()[-2000:]:
        row = re.match(r"(?i)\s*(?:usage|(?:available |valid )?(?:sub)?commands):|[ \t│|]{1,8}(?=[^\s│|])", line)
        words = re.split(r"\s{2,}|\t| - ", line[row.end() : 500].strip().removeprefix("$ "))[0] if row else ""
        if usage and f"{words} ".startswith(f"{usage[1]} "):
            words = words.removeprefix(usage[1])
        elif words.startswith("-"):
            continue
        if names := _NAMES.match(_NO_SUBCOMMAND.sub("", _OPTION.sub("", words))):
            yield from (name.rstrip(":") for name in re.split(r" *[,|] *", names[1]))

"""The line at which each key stands, which tomllib does not tell."""

import tomllib
from contextlib import suppress
from typing import Any

import toml_rs

Lines = dict[tuple[str | int, ...], int]


def lines_of(text: str) -> Lines:
    """For valid TOML. Empty if it is past the library's limits."""
    lines: Lines = {}
    # The library leaves out the headers of tables.
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip().startswith("["):
            with suppress(tomllib.TOMLDecodeError):
                key: tuple[str, ...] = ()
                table = tomllib.loads(line.strip())
                while table and isinstance(table, dict):
                    ((name, table),) = table.items()
                    key += (name,)
                    lines.setdefault(key, number)
    try:
        _add(toml_rs.load_with_metadata(text).meta["nodes"], (), lines)
    except toml_rs.TOMLDecodeError:
        return {}
    return lines


def _add(node: Any, key: tuple[str | int, ...], lines: Lines) -> None:
    """A node is a value with its position, or a table of nodes."""
    line = node.get("key_line") or node.get("value_line")
    if isinstance(line, int | tuple):
        lines[key] = line if isinstance(line, int) else line[0]
        for length in range(1, len(key)):
            lines.setdefault(key[:length], lines[key])
        node = node["value"]
    for part, inner in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        _add(inner, (*key, part), lines)

"""A target that is about to be written, and its TOML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.model.toml_text import as_toml, inline, key
from mcp_layers.report.text import plain

_MOST_EXAMPLES = 10
_LONGEST_EXAMPLE = 400


class Refused(Exception):
    """Nothing is written, and the message says why."""


@dataclass
class Draft:
    name: str
    settings: dict[str, Any]
    unit: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)
    variables: dict[str, str | None] = field(default_factory=dict)
    """The ${NAME}s that stand for secrets, with the values that were taken out, where known."""
    tools: list[dict[str, Any]] = field(default_factory=list)
    ways: list[dict[str, Any]] = field(default_factory=list)
    """The settings to try adding, in order, until it answers. Empty for a client's server, which is started only as it is."""
    warnings: list[str] = field(default_factory=list)
    """Notes that are printed too."""


def uniquely_named(drafts: list[Draft]) -> list[Draft]:
    taken = set()
    for draft in drafts:
        stem = draft.name = re.sub(r"[^\w-]+", "-", draft.name).strip("-_") or "server"
        for number in range(2, len(drafts) + 1):
            if draft.name in taken:
                draft.name = f"{stem}-{number}"
        taken.add(draft.name)
    return drafts


def render(drafts: list[Draft]) -> str:
    return "\n".join(line for draft in drafts for line in ("", *_lines(draft)))[1:] + "\n"


def _lines(draft: Draft) -> Iterator[str]:
    table = f"targets.{key(draft.name)}"
    tools = {tool["name"]: tool for tool in draft.tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)}
    # A name that the file cannot spell is left for the checks to report.
    tools = {name: tool for name, tool in tools.items() if name and name.isprintable() and "${" not in name}
    yield from (f"# {note}" for note in map(plain, [*draft.notes, *draft.warnings]))
    yield f"[{table}]"
    # With no tools, `tools = []` would hide the fault.
    yield _pairs({**draft.settings, "tools": list(tools)})
    if draft.unit:
        yield from ("", f"[{table}.unit]", _pairs(draft.unit))
    if tools:
        yield from ("", "# To verify a tool, uncomment its call, give it real arguments, and say what the result contains.")
        yield "# These calls go to the real server. If they write, keep its data in {tmp}, or set `sandbox = true`."
    for position, (name, tool) in enumerate(list(tools.items())[:_MOST_EXAMPLES]):
        yield from [""] if position else []
        yield from (f"# [[{table}.calls]]", f"# {_pairs({'tool': name})}", *_example(tool), '# contains = "..."')


def _example(tool: dict[str, Any]) -> Iterator[str]:
    from mcp_layers.schema.arguments import sample_arguments

    if arguments := sample_arguments(tool.get("inputSchema")):
        written = as_toml(arguments)
        yield f"# arguments = {written if 0 < len(written) <= _LONGEST_EXAMPLE else as_toml(dict.fromkeys(arguments, '...'))}"


def _pairs(table: dict[str, Any]) -> str:
    return "\n".join(f"{key(name)} = {inline(value)}" for name, value in table.items() if value not in (None, [], {}))

"""Tells a reviewer how the tools differ from the saved contract, and what that costs in tokens."""

from collections.abc import Collection, Iterator

from mcp_layers.clients.base import Unusable
from mcp_layers.engine.layer3.toolbox import tokens_of
from mcp_layers.model.problem import clip, counted, where_they_differ
from mcp_layers.model.reply import written
from mcp_layers.model.result import Section, Table
from mcp_layers.schema.contract import Contract, Entry, differences

_PARTS = {"inputSchema": "input schema", "outputSchema": "output schema"}
_MOST_OF_A_PART = 5


async def changed_tools(old: Contract, new: Contract, with_other_results: Collection[str] = ()) -> Section | None:
    """Return None if every tool is as it was."""
    changes = {name: list(_changes(old.tools.get(name), new.tools.get(name))) for name in sorted(old.tools | new.tools)}
    for name in with_other_results:
        changes.setdefault(name, []).append(("results", ""))
    changes = {name: found for name, found in changes.items() if found}
    if not changes:
        return None
    line = f"{counted(len(changes), 'tool')} since the last snapshot"
    rows = [[name, ", ".join(dict.fromkeys(part for part, _ in found))] for name, found in changes.items()]
    overview = Table(caption="Changed tools", columns=["tool", "what changed"], rows=rows, for_review=True)
    try:
        before, after = await tokens_of(old.tools), await tokens_of(new.tools)
    except Unusable:
        pass  # Layer 3 says what is wrong with an adapter that cannot be imported.
    else:
        totals = [f"{sum(tokens.values()):,}" for tokens in (before, after)]
        if totals[0] != totals[1]:
            line += f"; the list went from about {totals[0]} to {totals[1]} tokens"
        overview.columns += ["tokens before", "tokens after"]
        overview.rows = [[name, parts, f"{before.get(name, 0):,}", f"{after.get(name, 0):,}"] for name, parts in rows]
        overview.rows.append(["all tools", "", *totals])
    section = Section(title="Changed tools", line=line, parts=[overview])
    details = [[name, part, text] for name, found in changes.items() for part, text in found if text]
    if details:
        section.parts.append(Table(caption="Changed definitions", columns=["tool", "part", "how"], rows=details, for_review=True))
    return section


def _changes(old: Entry | None, new: Entry | None) -> Iterator[tuple[str, str]]:
    """Yield each part of a definition that has changed, with how."""
    if old is None or new is None:
        yield "new" if old is None else "gone", ""
        return
    for key in sorted(old | new):
        found = list(differences({key: old[key]} if key in old else {}, {key: new[key]} if key in new else {}))
        if found and key == "description":
            was, now = where_they_differ(written(old.get(key, "")), written(new.get(key, "")), 290)
            found = [f"was: {was}", f"now: {now}"]
        if len(found) > _MOST_OF_A_PART:
            found[_MOST_OF_A_PART:] = [f"and {len(found) - _MOST_OF_A_PART} more"]
        yield from ((_PARTS.get(key, key), clip(text)) for text in found)

"""What a tool says about itself is true: its defaults, its examples and its lists of values."""

import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from mcp_layers.checks.common.lists import offered
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.schema.forms import TYPES, type_of
from mcp_layers.schema.tree import walk
from mcp_layers.schema.validation import TooComplex, instance_violations

_MOST_VALUES = 2000


@check("tools.defaults-fit", phase=Phase.LISTS, severity="warning")
async def defaults_fit(server: Probe) -> AsyncIterator[Problem]:
    """Each `default` and each of the `examples` in a tool's `inputSchema` fits the schema that it stands in."""
    given = [(name, *one) for name, tool in (await offered(server)).items() for one in _suggested(tool.get("inputSchema"))]
    require(given, "no schema has a default or an example")
    judged: dict[str, list[Any]] = {}
    for name, pointer, keyword, schema, value in given[:_MOST_VALUES]:
        if (key := json.dumps([schema, value])) not in judged:
            judged[key] = []
            with suppress(TooComplex):
                judged[key] = instance_violations(schema, value)
        if violations := judged[key]:
            yield Problem(
                subject=f"{name} inputSchema{pointer}/{keyword}",
                # Schema generators write null for "not given".
                severity="note" if value is None else None,
                message=f"in the inputSchema of {name}, {show(value, 80)} in `{keyword}` at {pointer or 'the root'} does not fit",
                actual=violations[0].message,
                hint="Models copy these values, and some clients fill defaults in. Correct the value or the schema.",
            )


def _suggested(root: Any) -> Iterator[tuple[str, str, dict[str, Any], Any]]:
    """Each value with its place, its keyword, and a schema that stands by itself."""
    for pointer, node in walk(root):
        examples = node["examples"] if isinstance(node.get("examples"), list) else []
        values = [*(("default", node[key]) for key in ("default",) if key in node), *(("examples", one) for one in examples)]
        needed = ("$schema", "$defs", "definitions") if values and '"$ref"' in json.dumps(node) else ("$schema",)
        for keyword, value in values:
            schema = {key: root[key] for key in needed if key in root} | node
            # Any other reference would lead elsewhere once the schema stands by itself.
            if all(str(inner.get("$ref", "#/def")).startswith(("#/$def", "#/def")) for _, inner in walk(schema)):
                yield pointer, keyword, schema, value


@check("tools.enums-fit", phase=Phase.LISTS, severity="warning")
async def enums_fit(server: Probe) -> AsyncIterator[Problem]:
    """The values of each `enum` in a tool's `inputSchema` have the type that it stands beside."""
    found = [
        (name, pointer, node)
        for name, tool in (await offered(server)).items()
        for pointer, node in walk(tool.get("inputSchema"))
        if isinstance(node.get("enum"), list) and node.get("type") in TYPES
    ]
    require(found, "no schema has an enum")
    for name, pointer, node in found:
        fitting = {node["type"], "integer" if node["type"] == "number" else None}
        if not any(type_of(value) in fitting for value in node["enum"]):
            yield Problem(
                subject=f"{name} inputSchema{pointer}/enum",
                message=f"in the inputSchema of {name}, no value of the enum at {pointer} is of its type, {node['type']}",
                actual=show(node),
                hint="No argument can fit both, and model providers refuse such a tool."
                + (" Put the enum in `items`." if node["type"] == "array" else ""),
            )

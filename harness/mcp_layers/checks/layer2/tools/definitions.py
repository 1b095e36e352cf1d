"""The definitions of the tools: their names and schemas."""

import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any

from mcp_layers.checks.common.lists import definition, offered
from mcp_layers.checks.common.output_schemas import too_complex
from mcp_layers.clients.exchange import as_object, as_objects, evidence
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, MODERN, since
from mcp_layers.schema.forms import Tangled, forms
from mcp_layers.schema.tree import References, walk
from mcp_layers.schema.validation import DIALECTS, TooComplex, Violation, schema_faults

_POSITIONAL = re.compile(r"arg\d+")


@check("tools.schemas-valid", phase=Phase.LISTS, rank=Rank.SHAPE, revisions=ALL, spec="basic#json-schema-usage")
async def schemas_valid(server: Probe) -> AsyncIterator[Problem]:
    """Each `inputSchema` and `outputSchema` is valid in its dialect, and its references lead to a place in it."""
    for name, tool in (await offered(server)).items():
        for key in ("inputSchema", "outputSchema"):
            if not isinstance(schema := tool.get(key), dict):
                continue
            if isinstance(faults := _faults(server, json.dumps(schema)), TooComplex):
                yield too_complex(name, key, faults)
                continue
            for fault in faults[:3]:
                yield Problem(
                    subject=f"{name} {key}{fault.pointer}",
                    message=f"the {key} of {name} is invalid: {fault.message}",
                    actual=show(fault.actual),
                    hint=_schema_hint(schema, fault),
                    evidence=definition(tool),
                )


@per_target
def _faults(target: TargetView, written: str) -> list[Violation] | TooComplex:
    schema = json.loads(written)
    try:
        faults = schema_faults(schema)
        # Before 2025-11-25 the specification named no dialect, and draft-07 was the usual one.
        lenient = faults and target.spoken[0] < "2025-11-25" and "$schema" not in schema
        return schema_faults(schema | {"$schema": DIALECTS["draft-07"]}) if lenient else faults
    except TooComplex as limit:
        return limit


def _schema_hint(schema: dict[str, Any], fault: Violation) -> str:
    if fault.keyword == "$ref":
        ending = str(fault.actual).removeprefix("#")
        nested = next((pointer for pointer, _ in walk(schema) if ending and pointer.endswith(ending)), None)
        return f"The definition is at {nested}. Move it to the root." if nested else "Put the definition under the root's $defs."
    if re.search(r"/exclusiveM\w+$", fault.pointer) and isinstance(fault.actual, bool):
        return "That is how draft-04 and OpenAPI 3.0 write it. Give the bound itself, as a number."
    if fault.pointer.endswith("/required") and isinstance(fault.actual, bool):
        return "Name the property in the `required` array of the object that holds it."
    if fault.pointer.endswith("/items") and isinstance(fault.actual, list):
        return "A tuple is `prefixItems` in 2020-12. For draft-07, say so with $schema."
    return "A model's provider can refuse every request for one such schema."


@check("tools.names-unique", phase=Phase.LISTS, rank=Rank.LISTING, revisions=ALL, spec="server/tools#tool-names")
async def names_unique(server: Probe) -> AsyncIterator[Problem]:
    """No two tools have the same name."""
    await offered(server)
    listing = await server.listing("tools/list")
    if listing.problem:
        raise NotApplicable("the list could not be read")
    counts = Counter(tool["name"] for tool in listing.entries if isinstance(tool.get("name"), str))
    for name in (name for name, count in counts.items() if count > 1):
        pages = [page for page in listing.pages if any(tool.get("name") == name for tool in as_objects(page.result.get("tools")))]
        yield Problem(
            subject=name,
            message=f"the name {name} is not unique: tools/list has {counts[name]} tools with this duplicate name",
            hint="Pages overlap, or two tools share the name." if len(pages) > 1 else "Rename one. A client can call only one.",
            evidence=evidence(*pages[:2]),
        )


@check(
    "tools.names-plain",
    phase=Phase.LISTS,
    severity="warning",
    revisions=since("2025-11-25"),
    newest_only=True,
    spec="server/tools#tool-names",
)
async def names_plain(server: Probe) -> AsyncIterator[Problem]:
    """A tool's name is 1 to 128 ASCII letters, digits, underscores, hyphens and dots."""
    for name, tool in (await offered(server)).items():
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,128}", name):
            odd = "".join(dict.fromkeys(re.findall(r"[^A-Za-z0-9_.-]", name)))
            why = f"has the characters {show(odd)}" if odd else f"is {len(name)} characters long"
            yield Problem(subject=name, message=f"the tool name {show(name)} {why}", evidence=definition(tool))


@check("tools.order-stable", phase=Phase.LISTS, severity="warning", revisions=[MODERN], spec="server/tools#capabilities")
async def order_stable(server: Probe) -> AsyncIterator[Problem]:
    """The tools are listed in the same order each time."""
    require(len(await offered(server)) > 1, "the server has one tool")
    first = [str(tool.get("name")) for tool in await server.entries("tools/list")]
    if (await server.listing("tools/list")).problem:
        raise NotApplicable("the list could not be read")
    second = [str(tool.get("name")) for tool in (await server.list_again("tools/list")).entries]
    if first != second and sorted(first) == sorted(second):
        yield Problem(
            message="tools/list gives the tools in another order the second time",
            expected=", ".join(first),
            actual=", ".join(second),
            hint="Sort them. A changing order defeats the prompt cache of the model's provider.",
        )


@check("tools.arguments-named", phase=Phase.LISTS, severity="warning")
async def arguments_named(server: Probe) -> AsyncIterator[Problem]:
    """A tool's arguments have names of their own, and not `arg0` and `arg1`."""
    tools = await offered(server)
    require(any(as_object(tool.get("inputSchema")).get("properties") for tool in tools.values()), "no tool has arguments")
    for name, tool in tools.items():
        names = list(as_object(as_object(tool.get("inputSchema")).get("properties")))
        if "arg0" in names and all(map(_POSITIONAL.fullmatch, names)):
            yield Problem(
                subject=name,
                message=f"the arguments of {name} are named {', '.join(names)}, which tells a model nothing",
                hint="Java keeps the names of parameters only when it is compiled with -parameters.",
                evidence=definition(tool),
            )


@check("tools.arguments-listed", phase=Phase.LISTS, rank=Rank.LISTING, when=lambda target: bool(target.calls))
async def arguments_listed(server: Probe) -> AsyncIterator[Problem]:
    """The arguments of a declared call are in the tool's `inputSchema`, which is all that a model knows of them."""
    tools = await offered(server)
    require(any(call.arguments or call.arguments_from for call in server.settings.calls), "no declared call has arguments")
    for call in server.settings.calls:
        schema = as_object(tools.get(call.tool, {}).get("inputSchema"))
        known = _argument_names(schema) if schema and not isinstance(call.error, str) else None
        if known is None or not (unknown := [name for name in call.arguments | call.arguments_from if name not in known]):
            continue
        if call.error is True:
            message = f"{call.tool} has no argument {unknown[0]}, so `error = true` may hold for that reason alone"
            hint = "Correct the name. If it is meant, give `error` some words of its message."
            yield Problem(subject=f"{call.tool} {unknown[0]}", severity="warning", message=message, hint=hint)
            continue
        lost = "The schema was lost on its way from the code."
        zod = f"{lost} The SDK cannot convert a union or a refinement at the root, or a schema of another Zod version."
        positional = bool(known) and all(map(_POSITIONAL.fullmatch, known))
        hint = "Compile with -parameters." if positional else "Add it to the schema, or correct the call."
        yield Problem(
            subject=call.tool,
            message=f"{call.tool} is called with {', '.join(unknown)}, but its inputSchema has "
            + (f"only {', '.join(known)}" if known else "no properties"),
            severity=None if positional or not known else "warning",
            actual=show(schema),
            hint=hint if known else advice(server, lost, node=zod),
            evidence=definition(tools[call.tool]),
        )


def _argument_names(schema: dict[str, Any]) -> list[str] | None:
    """None if the schema says that it takes other names too, or if we cannot tell."""
    references = References(schema)
    if any("$ref" in node and references.locate(node) is None for node in references.subschemas.values()):
        return None
    try:
        found = [form for form in forms([schema], references) if form.type == "object"]
    except Tangled:
        return None
    others = ("additionalProperties", "unevaluatedProperties", "patternProperties", "propertyNames", "if", "dependentSchemas")
    if not found or any(value is not False for form in found for keyword in others for value in form.each(keyword)):
        return None
    return list(dict.fromkeys(name for form in found for name in (*form.names, *form.required)))


@check("tools.header-marks-valid", phase=Phase.LISTS, rank=Rank.SHAPE, revisions=[MODERN], spec="server/tools#x-mcp-header")
async def header_marks_valid(server: Probe) -> AsyncIterator[Problem]:
    """Each `x-mcp-header` is a unique header name, on a string, integer or boolean that is reached through `properties` alone."""
    marked = {name: tool for name, tool in (await offered(server)).items() if "x-mcp-header" in str(tool.get("inputSchema"))}
    require(marked, "no schema has an x-mcp-header")
    for name, tool in marked.items():
        for pointer, fault in _header_faults(tool.get("inputSchema")):
            yield Problem(
                subject=f"{name} inputSchema{pointer}",
                message=f"in the inputSchema of {name}, the x-mcp-header at {pointer or 'the root'} {fault}",
                severity=None if server.transport == "http" else "warning",
                hint="Clients on Streamable HTTP drop the tool for it.",
                evidence=definition(tool),
            )


def _header_faults(schema: Any) -> Iterator[tuple[str, str]]:
    seen = set()
    for pointer, node in walk(schema):
        if "x-mcp-header" not in node:
            continue
        header, stated = node["x-mcp-header"], node.get("type")
        types = [kind for kind in (stated if isinstance(stated, list) else [stated]) if kind != "null"]
        if not (isinstance(header, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", header, re.ASCII)):
            yield pointer, f"is {show(header)}, which is no header name"
        elif not re.fullmatch(r"(/properties/[^/]*)+", pointer):
            yield pointer, "is not reached through `properties` alone"
        elif not types or any(kind not in ("string", "integer", "boolean") for kind in types):
            yield pointer, f"is on the type {show(stated)}, and must be on a string, an integer or a boolean"
        elif header.lower() in seen:
            yield pointer, f"repeats {show(header)}"
        seen.add(str(header).lower())

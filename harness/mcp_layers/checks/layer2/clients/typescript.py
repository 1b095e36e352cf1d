"""What version 1 or 2 of the TypeScript SDK refuses, though the specification allows it. These rules need no Node.js."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from mcp_layers.checks.common.lists import definition, offered
from mcp_layers.checks.common.output_schemas import called_tool
from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import LEGACY
from mcp_layers.schema.ajv import AsTypeScript, compile_faults
from mcp_layers.schema.complexity import TooComplex
from mcp_layers.schema.formats import is_date
from mcp_layers.schema.violations import Violation

_LONGEST_LINE = 10 * 2**20
_TIME = re.compile(r"T(?:[01]\d|2[0-3]):[0-5]\d:[0-5]\d(?:\.\d+)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)", re.ASCII)
_PATTERN_HINT = r"Write it as JavaScript does: (?<name>...) for a named group, no (?i), and a \ only before a special character."
_SCHEMA_HINTS = {
    "pattern": _PATTERN_HINT,
    "patternProperties": _PATTERN_HINT,
    "nullable": 'Put "null" among the types, and leave `nullable` out.',
    "$schema": "Leave `$schema` out, or name 2020-12 or draft-07.",
    "$id": "Leave the `$id` of subschemas out.",
    "properties": "Write {} for any value.",
}


@check("typescript.schemas-compile", phase=Phase.LISTS, rank=Rank.LISTING)
async def schemas_compile(server: Probe) -> AsyncIterator[Problem]:
    """The TypeScript SDK can compile each `outputSchema`."""
    for name, tool in (await offered(server)).items():
        schema = as_object(tool.get("outputSchema"))
        for fault in _faults(server, json.dumps(schema))[:3]:
            yield Problem(
                subject=f"{name} outputSchema{fault.pointer}",
                message=f"the TypeScript SDK refuses the outputSchema of {name}: {fault.pointer[1:]} has {fault.message}",
                actual=show(fault.actual),
                hint=_SCHEMA_HINTS.get(fault.keyword, "Leave that keyword out."),
                evidence=definition(tool),
            )


@per_target
def _faults(target: TargetView, schema: str) -> list[Violation]:
    # Another rule reports a schema that is too complex.
    with suppress(TooComplex):
        return compile_faults(json.loads(schema))
    return []


@per_target
def _validators(target: TargetView) -> dict[str, AsTypeScript | None]:
    return {}


@watch("typescript.output-accepted", rank=Rank.LISTING)
def output_accepted(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """`structuredContent` passes the TypeScript SDK's validator, which asserts formats such as `date-time` and `uri`."""
    schema = (called_tool(exchange, target) or {}).get("outputSchema")
    if not (isinstance(schema, dict) and "structuredContent" in exchange.result):
        return
    name, value, validators, key = exchange.subject, exchange.result["structuredContent"], _validators(target), json.dumps(schema)
    try:
        if key not in validators:
            validators[key] = AsTypeScript(schema)
        violations = validator.violations(value) if (validator := validators[key]) else []
    except TooComplex:
        validators[key], violations = None, []
    if violations:
        yield Problem(
            subject=name,
            message=f"the TypeScript SDK refuses the structuredContent of {name}: "
            + "; ".join(violation.message for violation in violations[:3]),
            expected=show(schema),
            actual=show(value),
            hint=_value_hint(violations[0]),
        )


def _value_hint(violation: Violation) -> str:
    if violation.message.endswith((" date-time", " time")):
        return "A time needs its seconds and its zone, as in 2026-01-02T03:04:05Z. Add them, or take `format` out of the schema."
    if violation.keyword in ("format", "multipleOf"):
        return f"Correct the value, or take `{violation.keyword}` out of the schema."
    if violation.keyword == "required":
        return "Every JavaScript object inherits that name, so the field cannot be left out. Send it, or rename it."
    return "Its validator applies the keywords beside a `$ref`, and version 1 knows only those of draft-07."


@watch("typescript.dates-accepted", rank=Rank.LISTING, spec="server/resources#annotations")
def dates_accepted(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A `lastModified` has a date, a time with seconds, and a zone."""
    result = exchange.result
    annotated: list[Any] = [message.get("content") for message in as_objects(result.get("messages"))]
    annotated += [part for key in ("content", "resources", "resourceTemplates") for part in as_objects(result.get(key))]
    for part in as_objects(annotated):
        date = as_object(part.get("annotations")).get("lastModified")
        if isinstance(date, str) and not (is_date(date[:10]) and _TIME.fullmatch(date[10:])):
            yield Problem(
                subject=exchange.subject,
                message=f"the TypeScript SDK refuses the whole result of {exchange.title}, for its lastModified {show(date, 60)}",
                expected="ISO 8601 with a zone, such as 2026-01-02T03:04:05Z",
                actual=show(part),
            )


@check("typescript.extensions-read", phase=Phase.LISTS, rank=Rank.LISTING, revisions=LEGACY, newest_only=True)
async def extensions_read(server: Probe) -> AsyncIterator[Problem]:
    """Before 2026-07-28 too, the capability `extensions` is an object of objects."""
    declared = server.capabilities.get("extensions", {})
    settings = declared.values() if isinstance(declared, dict) else [None]
    if not all(isinstance(one, dict) for one in settings):
        message = "the TypeScript SDK cannot connect, because the capability extensions is not an object of objects"
        yield Problem(message=message, expected='such as {"com.example/feature": {}}', actual=show(declared))


@watch("typescript.lines-fit", rank=Rank.LISTING, transports={"stdio"})
def lines_fit(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A message on stdio has at most 10 MiB, past which the TypeScript SDK closes the connection."""
    for frame in exchange.frames:
        if len(frame.raw) >= _LONGEST_LINE:
            yield Problem(
                subject=exchange.subject,
                message=f"the TypeScript SDK closes the connection on the reply to {exchange.title}, for its size",
                expected="at most 10 MiB",
                actual=f"{len(frame.raw) / 2**20:.1f} MiB",
                hint="Send less at once, or a link to a resource.",
            )

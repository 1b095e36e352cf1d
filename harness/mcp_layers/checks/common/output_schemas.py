"""Whether a tool's result fits its `outputSchema`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_objects
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.engine.registry import rule
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.reply import Reply
from mcp_layers.schema.complexity import Explosive
from mcp_layers.schema.validation import Compiled, TooComplex

SCHEMAS_BOUNDED = rule(
    "tools.schemas-bounded",
    "A tool's schemas are simple enough for a validator to get through them.",
    spec="basic#composition-keyword-resource-use",
)
_DISAGREE = "The tool does its work, and the caller gets an error. Correct the value or the schema."
STRUCTURED_SINCE = "2025-06-18"
# How the TypeScript, Python and Java SDKs say that they have held back what the tool returned. A tool can say the same of
# something else, so these words give only a warning.
OUTPUT_REFUSED = re.compile(
    r"(?i)output validation (?:error|failed)|invalid structured content|output ?schema\b.{0,20}\bbut no structured"
    r"|does not match (?:the )?tool(?:'s)? output ?schema|response missing structured content"
    r"|output \(structuredContent\) .{0,20}validation failed|validation errors? for \w+Output\b"
)


def too_complex(name: str, key: str, limit: TooComplex) -> Problem:
    return Problem(
        check=SCHEMAS_BOUNDED,
        subject=f"{name} {key}",
        message=f"the {key} of {name} is too complex to check: {limit}",
        severity=None if isinstance(limit, Explosive) else "warning",
        hint="A client that validates with it, or writes its references out, hangs or runs out of memory."
        * isinstance(limit, Explosive),
    )


def _is_final(result: dict[str, Any]) -> bool:
    return result.get("resultType", "complete") == "complete" and "task" not in result


def output_problems(exchange: Exchange, tool: dict[str, Any], target: TargetView) -> Iterator[Problem]:
    name, schema, result, reply = exchange.subject, tool.get("outputSchema"), exchange.result, Reply.of(exchange.reply)
    if not isinstance(schema, dict):
        return
    newest = [] if target.options.revision else target.spoken[:1]
    if reply.is_error and OUTPUT_REFUSED.search(reply.text[:600]):
        message = f"{named(exchange)} seems to return what its outputSchema does not allow, and the server's SDK refuses it"
        yield Problem(
            subject=name, severity="warning", message=message, expected=show(schema), actual=reply.shown, hint=_DISAGREE
        )
    # SDK clients hold a server to the schema in any revision, but agree on an old one only if there is no other.
    elif exchange.succeeded and _is_final(result) and exchange.revision >= min([STRUCTURED_SINCE, *newest]):
        if "structuredContent" in result and not (reply.is_error and reply.structured is None):
            yield from _misfits(exchange, schema, target, is_error=reply.is_error)
        elif not reply.is_error:
            yield Problem(
                subject=name,
                message=f"{name} has an outputSchema, but its result has no structuredContent",
                expected=show(schema),
                actual=show(result),
                hint="Clients refuse such a result. Return structuredContent, or drop the outputSchema.",
            )


def _misfits(exchange: Exchange, schema: dict[str, Any], target: TargetView, *, is_error: bool) -> Iterator[Problem]:
    name, value = exchange.subject, exchange.result["structuredContent"]
    compiled, key = _compiled(target), json.dumps(schema)
    try:
        if key not in compiled:
            compiled[key] = Compiled(schema)
        if isinstance(known := compiled[key], TooComplex):
            raise known
        violations = known.violations(value)
    except TooComplex as limit:
        # The next value would take as long to give up on.
        compiled[key] = limit
        yield too_complex(name, "outputSchema", limit)
        return
    if violations:
        yield Problem(
            subject=name,
            message=f"the structuredContent of {name}{' in an error result' * is_error} does not fit its outputSchema: "
            + "; ".join(violation.message for violation in violations[:3]),
            expected=show(schema),
            actual=show(value),
            hint="Leave structuredContent out of an error: the TypeScript client validates it." if is_error else _DISAGREE,
        )


@per_target
def _compiled(target: TargetView) -> dict[str, Compiled | TooComplex]:
    return {}


@per_target
def _tools_seen(target: TargetView, revision: str) -> dict[str, dict[str, Any]]:
    return {}


def called_tool(exchange: Exchange, target: TargetView) -> dict[str, Any] | None:
    """For an answered call, the tool as it was last listed. Watchers show it every exchange, so that it learns the lists."""
    listed = _tools_seen(target, exchange.revision)
    if exchange.method == "tools/list":
        listed.update((str(tool.get("name")), tool) for tool in as_objects(exchange.result.get("tools")))
    return listed.get(exchange.subject) if exchange.method == "tools/call" and exchange.response else None

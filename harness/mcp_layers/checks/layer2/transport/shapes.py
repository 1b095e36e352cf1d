"""Results, and the server's own notifications and requests, have the fields and types that their revision gives them."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.registry import rule, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import LEGACY, MODERN
from mcp_layers.schema.shapes import Violation, message_violations, result_violations
from mcp_layers.schema.tree import follow

_TOO_NEW = "A later revision allows this, and today's SDKs take it. A client that knows only this revision does not."
CACHE_HINTS = rule(
    "caching.hints-given",
    "The results of `server/discover`, the lists and `resources/read` have a `ttlMs` of 0 or more, and a `cacheScope`.",
    rank=Rank.SHAPE,
    revisions=[MODERN],
    spec="server/utilities/caching#cacheable-results",
)


@watch("results.well-formed", rank=Rank.SHAPE, spec="basic#schema")
def results_well_formed(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Each result has the fields and types that its revision prescribes."""
    require(exchange.is_request and exchange.succeeded)
    result = exchange.reply["result"]
    for alike, refused in _judged(exchange.revision, lambda revision: result_violations(revision, exchange.method, result)):
        first = alike[0]
        if first.pointer == "/completion/values" and first.keyword == "maxItems":
            continue  # a rule of its own, which holds in every revision
        more = f" (and {len(alike) - 1:,} more like it)" if len(alike) > 1 else ""
        said = f"{exchange.title}{_entry(exchange, first)}: {first.message}{more}"
        harmless = not refused or _is_tolerated(first)
        yield Problem(
            check=CACHE_HINTS if first.pointer in ("/ttlMs", "/cacheScope") else None,
            # Every result lacks resultType for the same reason.
            subject="resultType" if first.pointer == "/resultType" else f"{exchange.title} {_field(first)}".strip(),
            message=f"the result of {said}" if refused else f"under {exchange.revision}, the result of {said}",
            severity="warning" if harmless or not exchange.legal else None,
            actual=show(first.actual),
            hint=_hint(first, target) if refused else _TOO_NEW,
        )


@watch("messages.well-formed", rank=Rank.SHAPE, spec="basic#schema")
def messages_well_formed(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """The server's own notifications and requests have the parameters that their revision prescribes."""
    require(any("method" in frame.message for frame in exchange.frames))
    for frame in exchange.frames:
        if "method" in frame.message:
            yield from _message_problems(exchange, frame.message, target)


def _message_problems(exchange: Exchange, message: dict[str, Any], target: TargetView) -> Iterator[Problem]:
    for (first, *_), refused in _judged(exchange.revision, lambda revision: message_violations(revision, message)):
        said = f"the server sent {message['method']} in which {first.message}"
        yield Problem(
            subject=f"{message['method']} {_field(first)}",
            message=said if refused else f"under {exchange.revision}, {said}",
            severity=None if refused else "warning",
            actual=show(message),
            hint=_hint(first, target) if refused else _TOO_NEW,
        )


def _judged(revision: str, violations: Callable[[str], list[Violation]]) -> Iterator[tuple[list[Violation], bool]]:
    """The violations of each field, and whether clients refuse them.

    Whichever of the older revisions is agreed, SDK clients parse with the types of the last one.
    """
    parsed_as = max(revision, LEGACY[-1])
    refused = _by_field(violations(parsed_as))
    yield from ((alike, True) for alike in refused.values())
    if revision != parsed_as and not refused:
        yield from ((alike, False) for alike in _by_field(violations(revision)).values())


def _by_field(violations: list[Violation]) -> dict[str, list[Violation]]:
    fields: dict[str, list[Violation]] = {}
    for violation in violations:
        fields.setdefault(_field(violation), []).append(violation)
    return fields


def _field(violation: Violation) -> str:
    """Without positions, which change from run to run."""
    return re.sub(r"/\d+(?=/|$)", "/*", violation.pointer)


def _entry(exchange: Exchange, violation: Violation) -> str:
    entry = as_object(follow(exchange.result, "/".join(violation.pointer.split("/")[:3])))
    name = entry.get("name") or entry.get("uri") if exchange.method in LISTS else None
    return f", for {name}" if isinstance(name, str) else ""


def _is_tolerated(violation: Violation) -> bool:
    # `true` is a valid JSON Schema, which the Go SDK writes for a field of any type. Layer 3 judges who takes it.
    boolean_schema = isinstance(violation.actual, bool) and re.search(r"putSchema/properties/[^/]*$", violation.pointer)
    return bool(boolean_schema) or (violation.pointer, violation.keyword) == ("/ttlMs", "minimum")


def _hint(violation: Violation, target: TargetView) -> str:
    field = _field(violation)
    if violation.actual is None:
        leave_out = "Leave a field without a value out, instead of sending null."
        jackson, pydantic = "@JsonInclude(NON_ABSENT)", "model_dump(exclude_none=True)"
        return advice(target, leave_out, spring=f"{leave_out} Use {jackson}.", python=f"{leave_out} Use {pydantic}.")
    if violation.actual == [] and "must be an object" in violation.message:
        return "The serialiser writes an empty map as []. Make it write {}."
    if field == "/tools/*/inputSchema/type":
        zod = " If the schema comes out empty, the SDK could not convert it: check Zod's version, and use z.object() at the root."
        return 'The root of an inputSchema is {"type": "object"}.' + advice(target, node=zod)
    if field in ("/resultType", "/ttlMs", "/cacheScope"):
        return f"Send the results of {MODERN}, or do not accept that revision: its clients drop a result of the older shape."
    return {
        "/messages/*/role": 'MCP has no system role. Send instructions as "user".',
        "/content/*/text": "A tool with nothing to say returns an empty text, or `content: []`.",
    }.get(field, "Clients refuse the whole message for this.")

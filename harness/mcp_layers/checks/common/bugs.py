"""How a tool takes arguments of ours: with what reads like an unhandled exception, or with no look at its schema."""

import re
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.engine.request import Sent
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.reply import Reply

_BUG = re.compile(
    r"Traceback \(most recent|\b(?:Type|Key|Index|Attribute|Name|UnboundLocal|Recursion|Unicode\w+|Reference)Error\b"
    r"|\b(?:NullPointer|ClassCast|\w*IndexOutOfBounds|ConcurrentModification)Exception\b"
    r"|Cannot invoke \"|\bpanic(?:ked)?\b:?\s(?:at|runtime)"
    r"|Cannot read propert(?:y|ies)\b|is not a function\b|'NoneType' object|object has no attribute|index out of range"
    r"|codec can't (?:en|de)code|name '\w+' is not defined|unsupported operand type"
    r"|\w is not defined\b|is not iterable|is not subscriptable|cannot access local variable|referenced before assignment"
    r"|unexpected keyword argument '|required positional argument|object is not callable|can only concatenate"
)


def reads_like_a_bug(reply: Reply) -> bool:
    return reply.is_error and bool(_BUG.search(reply.text[:2000]))


def escaped(exchange: Exchange, reply: Reply) -> Problem:
    return Problem(
        subject=exchange.subject,
        severity="warning",
        message=f"{named(exchange)} fails with what reads like a bug, although the arguments fit its schema",
        actual=reply.shown,
        hint="Handle this input, or narrow the schema.",
        evidence=evidence(exchange),
    )


def accepted_though_invalid(sent: Sent, schema: Any) -> Problem:
    """Describe the success of a call whose case breaks the tool's schema."""
    case = sent.request.case
    assert case
    is_missing = case.kind == "missing"
    what = f"without its required {case.field}" if is_missing else f"with {show(case.arguments[case.field])} for {case.field}"
    is_text = as_object(as_object(as_object(schema).get("properties")).get(case.field)).get("type") == "string"
    return Problem(
        subject=sent.tool,
        message=f"{sent.tool} succeeds {what}, which its inputSchema does not allow",
        # Some SDKs make a string of anything, and the tool then gets what it asked for.
        severity="note" if is_text and not is_missing else None,
        expected="a result with isError: true",
        actual=sent.reply.shown,
        hint="Validate the arguments against the schema. Models do send such calls.",
        evidence=evidence(sent.exchange),
    )

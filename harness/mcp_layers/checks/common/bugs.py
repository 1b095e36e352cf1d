"""An error that reads like an unhandled exception. Words prove nothing, so this gives a warning at most."""

import re

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.model.problem import Problem
from mcp_layers.model.reply import Reply

_BUG = re.compile(
    r"Traceback \(most recent|\b(?:Type|Key|Index|Attribute|Name|UnboundLocal|Recursion|Unicode\w+|Reference)Error\b"
    r"|\b(?:NullPointer|ClassCast|\w*IndexOutOfBounds|ConcurrentModification)Exception\b"
    r"|Cannot invoke \"|\bpanic(?:ked)?\b:?\s(?:at|runtime)"
    r"|Cannot read propert(?:y|ies)\b|is not a function\b|'NoneType' object|object has no attribute|index out of range"
    r"|codec can't (?:en|de)code|name '\w+' is not defined|unsupported operand type"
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

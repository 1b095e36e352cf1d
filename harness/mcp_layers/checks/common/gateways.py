"""Errors that do not come from the tool, whatever their body says. They meet no expectation, not even `error`."""

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.registry import rule
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Rank

REACHED = rule(
    "calls.reached",
    "No rate limit, gateway or refused credential answers in a tool's place.",
    rank=Rank.CALL,
    blames_server=False,
)

_MEANINGS = {
    **dict.fromkeys((401, 403, 407), "refused credentials"),
    429: "a rate limit",
    **dict.fromkeys((502, 503, 504), "a gateway's error"),
}


def turned_away(exchange: Exchange, subject: str) -> Problem | None:
    if exchange.status not in _MEANINGS:
        return None
    message = f"{exchange.title} got HTTP {exchange.status}, which means {_MEANINGS[exchange.status]}, so it was not judged"
    return Problem(check=REACHED, subject=subject, message=message, actual=exchange.summary, evidence=evidence(exchange))

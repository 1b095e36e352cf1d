"""Errors that do not come from the tool, whatever their body says. They meet no expectation, not even `error`."""

from mcp_layers.clients.exchange import Exchange, Refusal, evidence
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import rule
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Rank

REACHED = rule(
    "calls.reached",
    "No rate limit, gateway or refused credential answers in a tool's place.",
    rank=Rank.CALL,
    blames_server=False,
)


def turned_away(exchange: Exchange, subject: str) -> Problem | None:
    # A limit on the size of a call may be the very error that the user expects.
    if exchange.refusal in (None, Refusal.FORM):
        return None
    assert exchange.refusal
    message = f"{exchange.title} got HTTP {exchange.status}, which means {exchange.refusal.value}, so it was not judged"
    return Problem(check=REACHED, subject=subject, message=message, actual=exchange.summary, evidence=evidence(exchange))


async def refused_like_any_request(server: Probe, exchange: Exchange, subject: str) -> Problem | None:
    """A limit or a login inside the server has no HTTP status. It shows when a list that was served gets the same error."""
    method = f"{str(exchange.method).partition('/')[0]}/list"
    if exchange.code is None or method not in server.declared_lists or (await server.listing(method)).problem:
        return None
    if (control := await server.request(method)).code != exchange.code:
        return None
    message = f"{exchange.title} got an error that {method} now gets too, so it was not judged"
    hint = "A rate limit or a login may be answering every request."
    return Problem(
        check=REACHED, subject=subject, message=message, actual=exchange.summary, hint=hint, evidence=evidence(exchange, control)
    )

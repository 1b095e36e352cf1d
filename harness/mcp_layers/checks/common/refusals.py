"""Judges the answer to a request that ought to be refused."""

from collections.abc import Iterator

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.model.problem import Problem


def unless_refused(exchange: Exchange, what: str, code: int, hint: str = "") -> Iterator[Problem]:
    """Success has the rule's severity. Another code is only a note, since SDKs choose it and clients take any."""
    if exchange.succeeded or (exchange.error and exchange.code != code):
        outcome = "succeeds" if exchange.succeeded else f"gets the code {exchange.code}"
        yield Problem(
            subject=what,
            message=f"{exchange.method} {outcome} for {what}",
            severity=None if exchange.succeeded else "note",
            expected=f"error {code}",
            actual=exchange.summary,
            hint=hint if exchange.succeeded else "",
            evidence=evidence(exchange),
        )

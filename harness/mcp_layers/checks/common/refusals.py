"""Judges the answer to a request that ought to be refused."""

from collections.abc import Iterator

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.probe import Probe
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


def is_refused(exchange: Exchange, code: int) -> bool:
    return exchange.code == code and (exchange.conversation.transport != "http" or exchange.status == 400)


def refusal_missing(server: Probe, exchange: Exchange, code: int, message: str, subject: str = "") -> Problem:
    return Problem(
        subject=subject,
        message=message,
        expected=f"HTTP 400 with the error {code}" if server.transport == "http" else f"the error {code}",
        actual=exchange.summary,
        evidence=evidence(exchange),
    )


def forgotten(server: Probe, exchange: Exchange) -> Problem:
    return Problem(
        check="http.session-kept",
        message=f"a live session gets HTTP {exchange.status}: the server does not know it on every connection",
        expected=f"{exchange.method} is accepted",
        actual=exchange.summary,
        hint="With several workers or replicas, share the sessions between them, or run without sessions."
        + advice(server, fastmcp=" Set stateless_http=True.", spring=" That is the protocol STATELESS."),
        evidence=evidence(exchange),
    )

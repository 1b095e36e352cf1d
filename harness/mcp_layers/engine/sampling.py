"""How much we send that the user did not declare, and what we make of being turned away."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import Found, NotApplicable, Problem

Entry = TypeVar("Entry")

INVENTED = "1"
"""A value for a template's variable or a prompt's argument, which passes for a name and for a number."""
PATIENCE = 2
"""Seconds for a request with values that we invented."""

_SAMPLE = 20
_SAMPLE_SECONDS = 5


class TurnedAway(NotApplicable):
    """A limit or a lack of rights stopped a request that the user did not ask for, which is no fault."""

    def __init__(self, status: int) -> None:
        super().__init__(f"the server turned a request away with HTTP {status}")
        self.status = status


@contextmanager
def unasked() -> Iterator[None]:
    """Around requests that the user did not declare, or not so often. Raise TurnedAway."""
    try:
        yield
    except Found as found:
        status = next((record.http.status for record in reversed(found.problem.evidence.exchanges) if record.http), None)
        if status and status in (401, 403, 413, 429):
            raise TurnedAway(status) from None
        raise


def sample(server: Probe, entries: Sequence[Entry]) -> Iterator[Entry]:
    """Some entries from all over the list, while time lasts. Older revisions get one, to see the shape of its result."""
    count = min(len(entries), _SAMPLE if server.revision == server.spoken[0] else 1)
    deadline = time.monotonic() + _SAMPLE_SECONDS
    for step in range(count):
        if time.monotonic() < deadline:
            yield entries[step * (len(entries) - 1) // max(count - 1, 1)]


def sampled(server: Probe, noun: str, tried: int, listed: int) -> Iterator[Problem]:
    if tried < listed and server.revision == server.spoken[0]:
        yield Problem(subject=f"other {noun}", severity="note", message=f"a sample of {tried} of the {listed:,} {noun} was tried")

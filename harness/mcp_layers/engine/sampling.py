"""How much we send that the user did not declare."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import Problem

Entry = TypeVar("Entry")

INVENTED = "1"
"""A value for a template's variable or a prompt's argument, which passes for a name and for a number."""
PATIENCE = 2
"""Seconds for a request with values that we invented."""

_SAMPLE = 20
_SAMPLE_SECONDS = 5


def sample(server: Probe, entries: Sequence[Entry]) -> Iterator[Entry]:
    """Yield some entries from all over the list, while time lasts. Older revisions get one, to show its result's shape."""
    count = min(len(entries), _SAMPLE if server.revision == server.spoken[0] else 1)
    deadline = time.monotonic() + _SAMPLE_SECONDS
    for step in range(count):
        if time.monotonic() < deadline:
            yield entries[step * (len(entries) - 1) // max(count - 1, 1)]


def sampled(server: Probe, noun: str, tried: int, listed: int) -> Iterator[Problem]:
    if tried < listed and server.revision == server.spoken[0]:
        yield Problem(subject=f"other {noun}", severity="note", message=f"a sample of {tried} of the {listed:,} {noun} was tried")

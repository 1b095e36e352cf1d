"""Tells what a server keeps for good from what it takes while it warms up."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from mcp_layers.model.result import Sample

Measure = Literal["megabytes", "threads", "files"]

LEAST_SAMPLES = 12
_LEAST_COUNT = 20
"""Of threads or files. Pools grow by about as many."""
_LEAST_MEGABYTES = 4
_HEAP_MEGABYTES = {"java": 1000, "dotnet": 500, "node": 150, "bun": 150, "deno": 150}
"""These fill a heap of such a size before they collect it in earnest, and from outside that looks like a leak."""
_STEADY = 0.4
"""Each of the last two stretches must grow at this share of the mean rate."""


@dataclass(frozen=True)
class Growth:
    per: Literal["session", "call"] | None
    """None if neither plain sessions nor plain calls explain it."""
    rate: float


def growth(samples: list[Sample], measure: Measure, programs: set[str]) -> Growth | None:
    """The first quarter is for warming up. The rest is four stretches, between the lowest of three samples at each end."""
    if len(samples) < LEAST_SAMPLES:
        return None
    later = samples[len(samples) // 4 :]
    starts = [part * (len(later) - 3) // 4 for part in range(5)]
    lows = [min(reversed(later[at : at + 3]), key=lambda sample: getattr(sample, measure)) for at in starts]

    def rise(pairs: list[tuple[Sample, Sample]], what: str = measure) -> float:
        return float(sum(getattr(after, what) - getattr(before, what) for before, after in pairs))

    whole = [(lows[0], lows[-1])]
    heaps = [size for name, size in _HEAP_MEGABYTES.items() if name in programs]
    if rise(whole) < (max(heaps, default=_LEAST_MEGABYTES) if measure == "megabytes" else _LEAST_COUNT):
        return None
    mean = rise(whole) / max(rise(whole, "calls"), 1)
    if any(rise([pair]) <= _STEADY * mean * rise([pair], "calls") for pair in list(pairwise(lows))[-2:]):
        return None
    calls, sessions = ([pair for pair in pairwise(later) if pair[1].after == kind] for kind in ("calls", "sessions"))
    per_call = rise(calls) / max(rise(calls, "calls"), 1)
    per_session = (rise(sessions) - max(per_call, 0) * rise(sessions, "calls")) / max(rise(sessions, "sessions"), 1)
    by_calls, by_sessions = per_call * rise(whole, "calls"), per_session * rise(whole, "sessions")
    if max(by_calls, by_sessions) < rise(whole) / 3:
        return Growth(None, mean)
    return Growth("call", per_call) if by_calls > by_sessions else Growth("session", per_session)

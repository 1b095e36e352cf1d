"""The revisions of MCP. They are dates, so they compare as text."""

LEGACY = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN = "2026-07-28"
ALL = (*LEGACY, MODERN)
BATCHING = "2025-03-26"
"""The one that has batches."""
FUTURE = "2099-01-01"
"""An invented one, which no server speaks."""


def since(first: str) -> tuple[str, ...]:
    return between(first, ALL[-1])


def between(first: str, last: str) -> tuple[str, ...]:
    return ALL[ALL.index(first) : ALL.index(last) + 1]

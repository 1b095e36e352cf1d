"""How much a server may send. Each is far above what real servers need, and keeps a broken one from exhausting us."""

MESSAGE_BYTES = 16 * 2**20
MESSAGE_VALUES = 500_000
MESSAGE_DEPTH = 200
MESSAGES_PER_REQUEST = 10_000
BYTES_PER_REQUEST = 4 * MESSAGE_BYTES
LIST_PAGES = 2_000
LIST_ENTRIES = 10_000
LIST_BYTES = 128 * 2**20
LIST_TIMEOUTS = 6
"""A whole listing may take this many times the time-out of one request."""
INPUT_ROUNDS = 10


class LimitHit(Exception):
    """Its text names the limit, and completes "the server sent ..."."""


def message_too_large() -> LimitHit:
    return LimitHit(f"a message larger than the limit of {MESSAGE_BYTES // 2**20} MiB")

"""A message that travels in several writes, as a network may cut it."""

import asyncio
from collections.abc import AsyncIterator

_PAUSE_SECONDS = 0.01


class Pieces(bytes):
    """Any connection sends these bytes in pieces."""


class OneByOne:
    """The pieces, with pauses that keep them apart. One cut goes through a character, if any has several bytes."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        body = self._body
        cut = next((at + 1 for at, byte in enumerate(body) if byte > 127), len(body) // 2)
        for piece in (body[:cut], body[cut:-1], body[-1:]):
            await asyncio.sleep(_PAUSE_SECONDS)
            yield piece

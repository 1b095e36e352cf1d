"""What a transport does for a session: it carries bytes, and tells the conversation about them."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from mcp_layers.clients.exchange import Exchange, Failure
from mcp_layers.clients.frames import Frame
from mcp_layers.clients.traffic import Conversation

HeaderChanges = Mapping[str, str | None]
"""Headers to add or replace. None leaves one out."""


class Connection(ABC):
    def __init__(self, conversation: Conversation) -> None:
        self.conversation = conversation
        self.on_frame: Callable[[Frame], None] = lambda frame: None
        self.lost: tuple[Failure, str] | None = None
        """Why nothing more can be sent."""
        self._tasks: set[asyncio.Task[Any]] = set()

    @abstractmethod
    def start(self, body: bytes, headers: HeaderChanges, legal: bool) -> Exchange:
        """Send a message without waiting. The exchange settles on its response, or when none can come."""

    async def open(self, timeout: float) -> Exchange | None:
        """Do what must come before the first message. Return the exchange that failed, if one did."""
        return None

    def abandon(self, exchange: Exchange) -> None:
        """Stop listening for an exchange."""
        exchange.settle()

    async def close(self) -> None:
        self.lose("closed")
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def lose(self, failure: Failure, detail: str = "") -> None:
        self.lost = self.lost or (failure, detail)
        self.conversation.ended(*self.lost)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

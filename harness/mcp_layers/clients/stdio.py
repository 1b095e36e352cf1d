"""The stdio transport: one message a line, each way."""

import asyncio
import contextlib
from collections.abc import Iterator
from dataclasses import replace

from mcp_layers.clients.connection import Connection, HeaderChanges
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.frames import Lines, parse
from mcp_layers.clients.limits import LimitHit
from mcp_layers.clients.pieces import OneByOne, Pieces
from mcp_layers.clients.traffic import Conversation
from mcp_layers.runtime.backend import Server

_LAST_WORDS_SECONDS = 0.5


class StdioConnection(Connection):
    def __init__(self, conversation: Conversation, server: Server) -> None:
        super().__init__(conversation)
        assert server.stdin and server.stdout
        self._server, self._stdin, self._stdout = server, server.stdin, server.stdout
        self._lines = Lines()
        self._reader: asyncio.Task[None] | None = None
        self._held: bytearray | None = None
        """Lines that wait to be written."""

    def start(self, body: bytes, headers: HeaderChanges, legal: bool) -> Exchange:
        exchange = self.conversation.sent(body, legal=legal)
        if self._reader is None:
            # Not before now, so that a banner is filed under the first message.
            self._reader = self.spawn(self._read())
            self.spawn(self._notice_exit(self._reader))
        if self.lost:
            exchange.settle(*self.lost)
        elif not self._stdin.is_closing():
            if self._held is not None:
                self._held += body + b"\n"
            elif isinstance(body, Pieces):
                self._held = bytearray()
                self.spawn(self._write_pieces(body))
            else:
                # Without drain(): a server that never reads must time out like one that never writes.
                self._stdin.write(body + b"\n")
        if not exchange.is_request:
            exchange.settle()
        return exchange

    @contextlib.contextmanager
    def in_one_write(self) -> Iterator[None]:
        """Around messages that are to arrive together."""
        self._held = bytearray()
        try:
            yield
        finally:
            self._release()

    async def _write_pieces(self, body: bytes) -> None:
        async for piece in OneByOne(body + b"\n"):
            self._stdin.write(piece)
        self._release()

    def _release(self) -> None:
        held, self._held = self._held, None
        self._stdin.write(held or b"")

    def abandon(self, exchange: Exchange) -> None:
        if exchange.failure == "timeout":
            self._file_unfinished_line()
        super().abandon(exchange)

    async def end_input(self, patience: float) -> bool:
        """Close stdin, and say whether the server then ended."""
        self._stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._server.wait(), patience)
            if self._reader:
                await asyncio.wait([self._reader], timeout=_LAST_WORDS_SECONDS)
        return self._server.status is not None

    async def _read(self) -> None:
        try:
            while chunk := await self._stdout.read(2**16):
                for line in self._lines.feed(chunk):
                    self.on_frame(self.conversation.received(line))
                # read() does not yield while its buffer is full, which under a flood would stop every time-out.
                await asyncio.sleep(0)
            self._file_unfinished_line()
            self.lose("closed", "it closed stdout")
        except LimitHit as limit:
            self.lose("limit", str(limit))
        except OSError as error:
            self.lose("closed", str(error))

    async def _notice_exit(self, reader: "asyncio.Task[None]") -> None:
        await self._server.wait()
        # A child of the server can hold stdout open after the server has gone.
        await asyncio.wait([reader], timeout=_LAST_WORDS_SECONDS)
        self.lose("closed")

    def _file_unfinished_line(self) -> None:
        if self._lines.rest.strip():
            with contextlib.suppress(LimitHit):
                frame = parse(bytes(self._lines.rest))
                self.conversation.received(replace(frame, value=None, fault="unterminated"))

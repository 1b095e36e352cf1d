"""An SDK's stdio transport wants to start its server, but we start servers, some in containers. So it starts `pipe.py`."""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from mcp_layers.clients.witnesses import pipe
from mcp_layers.runtime.backend import Server

Serve = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
"""Reads what the SDK writes, and writes what it is to read."""


@asynccontextmanager
async def bridge(serve: Serve) -> AsyncIterator[dict[str, Any]]:
    """The parameters of a `connect` that reaches `serve`."""
    # Other users of the machine can reach the port.
    secret = secrets.token_hex(16).encode()
    serving: list[asyncio.Task[None]] = []

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError):
                if secrets.compare_digest(await reader.readexactly(len(secret)), secret):
                    await serve(reader, writer)
        finally:
            writer.close()

    listener = await asyncio.start_server(lambda *ends: serving.append(asyncio.create_task(admit(*ends))), "127.0.0.1", 0)
    address = f"{listener.sockets[0].getsockname()[1]} {secret.decode()}"
    try:
        yield {"transport": "stdio", "command": [sys.executable, "-I", "-S", pipe.__file__], "env": {pipe.ADDRESS: address}}
    finally:
        listener.close()
        for task in serving:
            task.cancel()
        await asyncio.gather(*serving, return_exceptions=True)


def piped_to(server: Server, overhear: Callable[[bytes], None]) -> Serve:
    """`overhear` is given all that the server writes."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 16):
                if source is server.stdout:
                    overhear(data)
                sink.write(data)
                await sink.drain()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        assert server.stdin and server.stdout
        asking = asyncio.create_task(copy(reader, server.stdin))
        try:
            await copy(server.stdout, writer)
        finally:
            asking.cancel()

    return serve

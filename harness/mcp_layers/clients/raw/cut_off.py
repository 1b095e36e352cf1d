"""An HTTP request on a bare socket, for a client that stops at a chosen byte. No HTTP library offers that."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Literal

import httpx2

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import tls
from mcp_layers.runtime import ports

Part = Literal["nothing", "half the headers", "half the body", "all"]


@asynccontextmanager
async def cut_off(exchange: Exchange, part: Part, *, reset: bool = False) -> AsyncIterator[asyncio.StreamReader]:
    """Send this part of a request that has not left. Afterwards the connection is closed or, as when a process dies, reset."""
    assert exchange.http
    url, body = httpx2.URL(exchange.http.url), exchange.body
    headers = httpx2.Headers({"Host": url.netloc.decode(), "Content-Length": str(len(body))}, encoding="latin-1")
    headers.update(httpx2.Headers(exchange.http.headers, encoding="latin-1"))
    head = b"\r\n".join(
        [b"%s %s HTTP/1.1" % (exchange.http.method.encode(), url.raw_path), *map(b": ".join, headers.raw), b"\r\n"]
    )
    ends = {"nothing": 0, "half the headers": len(head) // 2, "half the body": len(head) + len(body) // 2, "all": None}
    secure = url.scheme == "https"
    reader, writer = await asyncio.open_connection(url.host, ports.port_of(str(url)), ssl=tls(True) if secure else None)
    try:
        writer.write((head + body)[: ends[part]])
        yield reader
    finally:
        with suppress(OSError):
            if reset and not writer.is_closing():
                ports.reset_on_close(writer.get_extra_info("socket"))
            writer.transport.abort()
            await writer.wait_closed()

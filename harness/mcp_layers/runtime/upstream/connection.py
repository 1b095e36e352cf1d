"""Speaks HTTP/1.1 on one connection from a server, with or without TLS, whichever it begins with."""

import asyncio
import socket
import ssl
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http.client import responses
from urllib.parse import urlsplit

import h11

from mcp_layers.runtime import ports
from mcp_layers.runtime.upstream import certificates
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest

Answer = Callable[[UpstreamRequest], Awaitable[UpstreamReply]]

BROKEN_OFF = "the server hung up on the stand-in, as if it did not trust its certificate"
"""Node.js refuses a certificate without a word. A process that is stopped while it connects looks the same."""

_MOST_BYTES = 32 << 20
_TLS_HANDSHAKE = b"\x16"
# These describe one connection, and we send every body whole and decoded.
OF_THE_CONNECTION = {"connection", "keep-alive", "content-length", "transfer-encoding", "content-encoding", "upgrade", "alt-svc"}


class NotServed(Exception):
    """The connection carries something that we cannot answer."""


async def converse(connection: socket.socket, answer: Answer) -> None:
    """Answer requests until the other side hangs up. Raise NotServed."""
    address, port = connection.getsockname()[:2]
    with connection, suppress(OSError):
        is_tls = await _first_byte(connection) == _TLS_HANDSHAKE
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        try:
            context = certificates.context_for(address) if is_tls else None
            transport, _ = await loop.connect_accepted_socket(lambda: protocol, connection, ssl=context)
        except ssl.SSLError:
            raise NotServed("the server did not trust the stand-in's certificate") from None
        except OSError:
            raise NotServed(BROKEN_OFF) from None
        writer = asyncio.StreamWriter(transport, protocol, reader, loop)
        try:
            await _answer_each(reader, writer, "https" if is_tls else "http", f"{address}:{port}", answer)
        except h11.RemoteProtocolError:
            raise NotServed(f"the stand-in was sent something on port {port} that is not HTTP/1.1") from None
        finally:
            transport.abort()


async def _first_byte(connection: socket.socket) -> bytes:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    try:
        loop.add_reader(connection, readable.set)
    except NotImplementedError:
        return b""  # This is Windows, where there is only {upstream}, which has no TLS.
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    return connection.recv(1, socket.MSG_PEEK)


async def _answer_each(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, scheme: str, host: str, answer: Answer
) -> None:
    http = h11.Connection(h11.SERVER, max_incomplete_event_size=1 << 20)
    while request := await _read(http, reader, writer, scheme, host):
        reply = await answer(request)
        if reply.status is None:
            ports.reset_on_close(writer.get_extra_info("socket"))
            return None
        body = b"" if reply.status in (204, 304) else reply.body
        headers = [(name.encode(), value.encode()) for name, value in reply.headers if name.lower() not in OF_THE_CONNECTION]
        headers.append((b"Content-Length", b"%d" % len(body)))
        head = h11.Response(status_code=reply.status, reason=responses.get(reply.status, ""), headers=headers)
        events = [head, h11.Data(b"" if request.method == "HEAD" else body), h11.EndOfMessage()]
        writer.write(b"".join(http.send(event) or b"" for event in events))
        await writer.drain()
        if http.our_state is not h11.DONE:
            writer.close()
            return await writer.wait_closed()
        http.start_next_cycle()
    return None


async def _read(
    http: h11.Connection, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, scheme: str, host: str
) -> UpstreamRequest | None:
    request, body = None, bytearray()
    while True:
        match http.next_event():
            case h11.NEED_DATA:
                if http.they_are_waiting_for_100_continue:
                    writer.write(http.send(h11.InformationalResponse(status_code=100, headers=[])) or b"")
                http.receive_data(await reader.read(1 << 16))
            case h11.Request() as head:
                request = _request_of(head, scheme, host)
            case h11.Data(data=data):
                body += data
                if len(body) > _MOST_BYTES:
                    raise NotServed(f"the stand-in was sent a request of more than {_MOST_BYTES >> 20} MiB")
            case h11.EndOfMessage() if request:
                request.body, request.started = bytes(body), time.monotonic()
                return request
            case _:
                return None


def _request_of(head: h11.Request, scheme: str, host: str) -> UpstreamRequest:
    headers: dict[str, str] = {}
    for name, value in ((name.decode(), value.decode("latin-1")) for name, value in head.headers):
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    if head.method in (b"CONNECT", b"PRI") or headers.get("upgrade", "").lower() == "websocket":
        raise NotServed("the stand-in was asked for a tunnel, for HTTP/2 or for a WebSocket")
    target = head.target.decode()
    url = target if target.startswith(("http://", "https://")) else f"{scheme}://{headers.get('host', host)}{target}"
    try:
        urlsplit(url)
    except ValueError:
        raise NotServed("the stand-in was sent a request with no valid host") from None
    return UpstreamRequest(head.method.decode(), url, headers)

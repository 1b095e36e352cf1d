"""Finds out which of the addresses that a starting application may serve MCP at does answer."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from mcp_layers.model.settings import Transport

if TYPE_CHECKING:
    import httpx2

LOOK_SECONDS = 0.05
_LAST_CHANCE_SECONDS = 3
_REQUEST_SECONDS = 10


class Endpoint(NamedTuple):
    transport: Transport
    path: str = ""
    scheme: str = "http"


async def first_that_answers(
    candidates: Callable[[], list[Endpoint]], port: int, headers: Mapping[str, str], is_hopeless: Callable[[], bool]
) -> Endpoint | None:
    """Wait for the port, and try each candidate. Return None if the application is up and serves at none of them."""
    import httpx2

    deadline = None
    # The certificate is for the checks to judge.
    async with httpx2.AsyncClient(headers=headers, trust_env=False, verify=False, timeout=_REQUEST_SECONDS) as client:
        while not (is_hopeless() or (deadline and time.monotonic() > deadline)):
            if deadline or await answers_at(port):
                for candidate in candidates():
                    served = await _serves(client, candidate, port)
                    if served:
                        return candidate
                    # Its answer on stdio, or the log's last lines, may be a moment behind its first response.
                    if served is not None:
                        deadline = deadline or time.monotonic() + _LAST_CHANCE_SECONDS
            await asyncio.sleep(0.5 if deadline else LOOK_SECONDS)
    return None


async def answers_at(port: int) -> bool:
    """A container's published port takes a connection even before the server listens, and then closes it."""
    with suppress(OSError):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            await asyncio.wait_for(reader.read(1), 0.1)
        except TimeoutError:
            return True
        finally:
            writer.close()
    return False


async def _serves(client: "httpx2.AsyncClient", endpoint: Endpoint, port: int) -> bool | None:
    """A refusal counts, since a ping outside a session deserves one. A web application's page for every path does not.

    None if no response comes, as from a container's port before the server listens behind it.
    """
    import httpx2

    method, body = ("GET", None) if endpoint.transport == "sse" else ("POST", {"jsonrpc": "2.0", "id": 1, "method": "ping"})
    url, accept = f"{endpoint.scheme}://127.0.0.1:{port}{endpoint.path}", "application/json, text/event-stream"
    with suppress(httpx2.TransportError, httpx2.InvalidURL):
        async with client.stream(method, url, json=body, headers={"Accept": accept}) as reply:
            is_page = reply.is_success and "html" in reply.headers.get("content-type", "")
            return reply.status_code not in (404, 405) and reply.status_code < 500 and not is_page
    return None

"""Ports for servers, such that parallel workers never pick the same one and no stale process is tested."""

import asyncio
import random
import socket
import struct
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

from mcp_layers.runtime.backend import Unavailable

# Below the range from which systems take the ports of outgoing connections, which could snatch one before the server binds it.
_RANGE = range(20000, 32000)
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_NO_LINGER = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
_HINT = "Stop the process that holds it, or let the server take {port}. To test a running server, give only its `url`."


class Claim:
    """Holds the UDP port of the same number: a lock that every process sees, and that dies with its holder."""

    def __init__(self, port: int) -> None:
        self.port = port
        self._lock = socket.socket(type=socket.SOCK_DGRAM)
        try:
            self._lock.bind(("127.0.0.1", port))
        except OSError:
            self._lock.close()
            raise

    def release(self) -> None:
        self._lock.close()


def free_port() -> Claim:
    # SystemRandom, because test suites seed the shared generator alike in every worker.
    for port in random.SystemRandom().sample(_RANGE, 200):
        with suppress(OSError):
            for address in ("127.0.0.1", ""):
                with socket.socket() as probe:
                    probe.bind((address, port))
            return Claim(port)
    raise Unavailable(f"no free port was found between {_RANGE.start} and {_RANGE.stop}")


def port_of(url: str) -> int:
    parts = urlsplit(url)
    return parts.port or (443 if parts.scheme == "https" else 80)


def local_port(url: str) -> int | None:
    return port_of(url) if urlsplit(url).hostname in _THIS_MACHINE else None


def stated_port(url: str | None) -> int | None:
    """Return the port of this machine that a target's `url` names, or None if it leaves the choice to us."""
    return local_port(url) if url and "{port}" not in url else None


def reset_on_close(connection: socket.socket) -> None:
    """Make closing the connection look to the other side as if our process had died."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _NO_LINGER)


async def fixed_port(url: str, port: int, patience: float) -> Claim | None:
    """Wait while another worker's server has the port, and refuse it if anything else does."""
    claim = await _await_turn(port, patience)
    try:
        _, writer = await asyncio.wait_for(asyncio.open_connection(urlsplit(url).hostname, port), 1)
    except OSError:
        return claim
    writer.close()
    if claim:
        claim.release()
    raise Unavailable(f"port {port} is already in use, so another process would be tested in place of the server", _HINT)


async def _await_turn(port: int, patience: float) -> Claim | None:
    deadline = time.monotonic() + patience
    while True:
        try:
            return Claim(port)
        except OSError as error:
            if isinstance(error, PermissionError) or time.monotonic() >= deadline:
                return None
        await asyncio.sleep(0.1)

"""The script that an SDK starts as its stdio server. It passes bytes to and from the socket that `bridge.py` has opened."""

import os
import socket
import sys
import threading
from contextlib import suppress

ADDRESS = "MCP_LAYERS_BRIDGE"


def _send(bridge: socket.socket) -> None:
    with suppress(OSError):
        while data := os.read(0, 1 << 16):
            bridge.sendall(data)
    os._exit(0)


if __name__ == "__main__":
    port, secret = os.environ[ADDRESS].split()
    with suppress(OSError), socket.create_connection(("127.0.0.1", int(port))) as bridge:
        bridge.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        bridge.sendall(secret.encode())
        threading.Thread(target=_send, args=(bridge,), daemon=True).start()
        while data := bridge.recv(1 << 16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
    os._exit(0)

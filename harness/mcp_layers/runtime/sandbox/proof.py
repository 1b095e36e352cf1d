"""Shows that a write and a connection do not get out of a sandbox, before any server is trusted to it."""

import os
import select
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from mcp_layers.runtime.log import last_line
from mcp_layers.runtime.sandbox.namespaces import NoSandbox

_ATTEMPTS = """
import _socket, sys
with open("kept", "r+") as file:
    file.write("lost")
for family, address in (_socket.AF_INET, ("127.0.0.1", int(sys.argv[1]))), (_socket.AF_UNIX, "socket"):
    _socket.socket(family).connect_ex(address)
print("tried")
"""
_PATIENCE_SECONDS = 30


def prove(wrapped: Callable[[Sequence[str], Path], Sequence[str]]) -> None:
    """Raise NoSandbox unless all attempts were made, and none got out. `wrapped` puts a command and its folder in the sandbox."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mcp-layers-"))).resolve()
        (folder / "kept").write_text("kept")
        # The path of a socket file has to be short, whatever the temporary folder is called.
        descriptor = os.open(folder, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        file = stack.enter_context(socket.create_server(f"/proc/self/fd/{descriptor}/socket", family=socket.AF_UNIX))
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        command = wrapped([sys.executable, "-I", "-S", "-c", _ATTEMPTS, str(port.getsockname()[1])], folder)
        try:
            ran = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise NoSandbox(f"a trial in it did not end within {_PATIENCE_SECONDS} s") from None
        if ran.stdout.strip() != b"tried":
            raise NoSandbox(f"bubblewrap could not run a program ({last_line(ran.stderr.decode(errors='replace'))})")
        hint = "Check that `bwrap` on PATH is the real bubblewrap."
        if (folder / "kept").read_text() != "kept":
            raise NoSandbox("a trial write got out of it", hint)
        for listener in (file, port):
            waiting = select.poll()
            waiting.register(listener, select.POLLIN)
            if waiting.poll(0):
                raise NoSandbox("a trial connection got out of it", hint)

"""Our side of the talk with holder.py."""

import json
import shutil
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp_layers.runtime.backend import Unavailable

_PATIENCE_SECONDS = 30
_IN_A_CONTAINER = "Run the check in a Linux container, as docs/sandbox.md shows."
_ALLOW_NAMESPACES = (
    "On Ubuntu, run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. "
    "A container needs the options in docs/sandbox.md."
)


class NoSandbox(Unavailable):
    """This machine cannot give us a sandbox that we can trust."""

    def __init__(self, reason: str, hint: str = _ALLOW_NAMESPACES) -> None:
        super().__init__(f"there is no sandbox, because {reason}", hint)
        self.reason = reason


@dataclass(frozen=True)
class Caps:
    """What all processes in one sandbox may use together."""

    tasks: int = 1024
    """Processes and threads."""
    memory: int = 4 << 30
    written: int = 1 << 30
    files: int = 200_000


def program(name: str, package: str) -> str:
    """Return the path of a program that the sandbox needs."""
    if sys.platform != "linux":
        raise NoSandbox("it needs Linux", _IN_A_CONTAINER)
    path = shutil.which(name)
    if not path:
        raise NoSandbox(f"{package} is not installed", f"Install it, for example with `sudo apt-get install {package}`.")
    return path


class Namespaces:
    """A user, a mount and a network namespace, which last until `close`. Each method may block for a moment."""

    def __init__(self, caps: Caps) -> None:
        self._nsenter = program("nsenter", "util-linux")
        self._lock = threading.Lock()
        self._line, theirs = socket.socketpair()
        self._line.settimeout(_PATIENCE_SECONDS)
        script = str(Path(__file__).with_name("holder.py"))
        with theirs:
            self._holder = subprocess.Popen(
                [sys.executable, "-I", "-S", script, str(caps.tasks), str(caps.memory)],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        try:
            self._hear()
        except OSError as error:
            self.close()
            raise NoSandbox(f"this machine does not let us make namespaces ({error})") from None

    @property
    def entering(self) -> list[str]:
        """The start of a command whose rest runs in these namespaces."""
        return [self._nsenter, f"--target={self._holder.pid}", "--user", "--mount", "--net", "--preserve-credentials", "--"]

    def reach(self, path: Path) -> Path:
        """Return the path by which our process reaches this path of the mount namespace."""
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def mount(self, kind: str, place: Path, options: str) -> None:
        self._ask("mount", kind, str(place), options)

    def unmount(self, place: Path) -> None:
        self._ask("unmount", str(place))

    def new_socket(self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM, protocol: int = 0) -> socket.socket:
        """Return a socket that belongs to the network namespace, wherever it is used."""
        _, descriptors = self._ask("socket", family, kind, protocol)
        made = socket.socket(fileno=descriptors[0])
        made.set_inheritable(False)
        made.setblocking(False)
        return made

    def caps_hit(self) -> list[str]:
        """Return the names of the caps for which the processes have been killed since this was last asked."""
        return list(self._ask("caps")[0]["hit"])

    def close(self) -> None:
        self._line.close()
        self._holder.kill()
        self._holder.wait()

    def _ask(self, *request: object) -> tuple[dict[str, Any], list[int]]:
        with self._lock:
            self._line.sendall(json.dumps(request).encode() + b"\n")
            return self._hear()

    def _hear(self) -> tuple[dict[str, Any], list[int]]:
        line, descriptors, _, _ = socket.recv_fds(self._line, 1 << 16, 1)
        answer = json.loads(line or '{"error": "the process that holds the sandbox has ended"}')
        if "error" in answer:
            raise OSError(answer["error"])
        return answer, descriptors

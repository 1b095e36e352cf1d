"""A script that starts processes for pytest and ends them when pytest lets go, or dies. For Linux and macOS.

It runs in a session of its own, so what kills pytest's process group does not reach it. For each process it forks a
keeper, which costs far less than a start of Python. The keeper shares one socket with pytest, and speaks in lines of JSON:

    pytest: the job          keeper: {"pid", "keeper"} or {"error"}, and later {"status"}

When pytest's end of that socket closes, the keeper ends the process and all that descends from it, and then exits.
"""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_MARK = "MCP_LAYERS_KEEPER"
_KILL_SECONDS = 10


class Keeper:
    def __init__(self, line: socket.socket) -> None:
        self.line = line
        # A subreaper adopts orphans, so no descendant can slip away. Elsewhere they are told by a mark in their environment.
        self.adopts = sys.platform == "linux" and ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
        self.mark = os.urandom(8).hex()
        self.childless = threading.Event()

    def keep(self, streams: list[int]) -> None:
        job = json.loads(self.line.makefile("rb").readline())
        signal.signal(signal.SIGTERM, lambda *_: self.line.shutdown(socket.SHUT_RD))
        stdin, stdout, stderr = streams
        try:
            self.process = subprocess.Popen(
                job["command"],
                cwd=job["cwd"],
                env={**job["env"], _MARK: self.mark},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            self.say(error=str(error))
            return
        try:
            for stream in streams:
                os.close(stream)
            self.say(pid=self.process.pid, keeper=os.getpid())
            threading.Thread(target=self.reap, daemon=True).start()
            self.line.recv(1)
        finally:
            self.end(job["grace"])

    def say(self, **message: Any) -> None:
        with suppress(OSError):
            self.line.sendall(json.dumps(message).encode() + b"\n")

    def reap(self) -> None:
        with suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == self.process.pid:
                    self.say(status=os.waitstatus_to_exitcode(status))
        self.childless.set()

    def members(self) -> set[psutil.Process]:
        if self.adopts and self.childless.is_set():
            return set()
        members = set(psutil.Process().children(recursive=True))
        for process in () if self.adopts else psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == self.process.pid or process.environ().get(_MARK) == self.mark:
                    members.add(process)
        return members

    def signal_all(self, number: int) -> bool:
        members = self.members()
        for member in members:
            with suppress(psutil.Error):
                member.send_signal(number)
        return bool(members)

    def end(self, grace: float) -> None:
        self.signal_all(signal.SIGTERM)
        self.childless.wait(grace)
        deadline = time.monotonic() + _KILL_SECONDS
        # Again and again, because a process can fork between the listing and the signal.
        while (self.signal_all(signal.SIGKILL) or not self.childless.is_set()) and time.monotonic() < deadline:
            time.sleep(0.005)


def main() -> None:
    requests = socket.socket(fileno=0)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        # pytest waits for this before it closes its own copies.
        requests.sendall(b".")
        if os.fork() == 0:
            try:
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                requests.close()
                Keeper(socket.socket(fileno=descriptors[0])).keep(descriptors[1:])
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


if __name__ == "__main__":
    main()

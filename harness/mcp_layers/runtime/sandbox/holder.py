"""A script that holds the namespaces of one sandbox, does what can be done only from inside them, and enforces the caps.

All servers of a run join these namespaces, so they share their files and their network as they would outside. The script ends
when its stdin, which is a socket, closes. Each line that it reads is a JSON list of an action and its arguments, and gets one
line back. It imports little, because every sandbox waits for its start.
"""

import ctypes
import json
import os
import select
import signal
import socket
import sys
import time

_NEW_USER_MOUNT_AND_NETWORK = 0x10000000 | 0x20000 | 0x40000000
_RECURSIVE_AND_PRIVATE = 0x4000 | 0x40000
_NO_SETUID_AND_NO_DEVICES = 0x2 | 0x4
_DETACH = 2
_TICK_SECONDS = 0.1


def _call(function: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments) != 0:
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _enter_new_namespaces() -> None:
    maps = {"setgroups": "deny", "uid_map": f"0 {os.geteuid()} 1", "gid_map": f"0 {os.getegid()} 1"}
    _call("unshare", _NEW_USER_MOUNT_AND_NETWORK)
    for name, line in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(line)
    _call("mount", None, b"/", None, ctypes.c_ulong(_RECURSIVE_AND_PRIVATE), None)


class Caps:
    """They are watched, because the kernel's own limits do not bind root's processes, and keep a JVM or Node.js from starting."""

    def __init__(self, most_tasks: int, most_memory: int) -> None:
        self.most_tasks, self.most_memory = most_tasks, most_memory
        self.hit: list[str] = []
        self._network = os.readlink("/proc/self/ns/net")

    def _members(self) -> dict[int, tuple[int, int]]:
        """Return the number of threads and the bytes of memory of each process in this sandbox."""
        members = {}
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            try:
                if pid != os.getpid() and os.readlink(f"/proc/{pid}/ns/net") == self._network:
                    with open(f"/proc/{pid}/status", "rb") as file:
                        status = {words[0]: words[1:] for words in map(bytes.split, file)}
                    kilobytes = int(status[b"RssAnon:"][0]) + int(status[b"RssShmem:"][0])
                    members[pid] = int(status[b"Threads:"][0]), kilobytes * 1024
            except (OSError, KeyError):
                continue  # It has ended, or it is somebody else's.
        return members

    def enforce(self) -> None:
        members = self._members()
        if sum(threads for threads, _ in members.values()) > self.most_tasks:
            self.hit.append("tasks")
        elif sum(memory for _, memory in members.values()) > self.most_memory:
            self.hit.append("memory")
        else:
            return
        # Each server's first process is among them, and its end takes along whatever has been forked since.
        for pid in members:
            try:
                os.kill(pid, signal.SIGKILL)
            except ProcessLookupError:
                continue


def _act(line: socket.socket, caps: Caps, action: str, *arguments: str) -> None:
    if action == "socket":
        with socket.socket(*map(int, arguments)) as made:
            socket.send_fds(line, [b"{}\n"], [made.fileno()])
        return
    answer = {}
    if action == "mount":
        kind, place, options = map(os.fsencode, arguments)
        _call("mount", kind, place, kind, ctypes.c_ulong(_NO_SETUID_AND_NO_DEVICES), options)
    elif action == "unmount":
        _call("umount2", os.fsencode(arguments[0]), _DETACH)
    elif action == "caps":
        answer, caps.hit = {"hit": caps.hit}, []
    line.sendall(json.dumps(answer).encode() + b"\n")


def _complain(line: socket.socket, error: OSError) -> None:
    line.sendall(json.dumps({"error": error.strerror or str(error)}).encode() + b"\n")


def main() -> None:
    line = socket.socket(fileno=0)
    try:
        _enter_new_namespaces()
    except OSError as error:
        return _complain(line, error)
    line.sendall(b"{}\n")
    caps = Caps(int(sys.argv[1]), int(sys.argv[2]))
    requests, next_look = line.makefile("rb"), 0.0
    while True:
        if time.monotonic() >= next_look:
            caps.enforce()
            next_look = time.monotonic() + _TICK_SECONDS
        if not select.select([line], [], [], _TICK_SECONDS)[0]:
            continue
        request = requests.readline()
        if not request:
            return None
        try:
            _act(line, caps, *json.loads(request))
        except OSError as error:
            _complain(line, error)


if __name__ == "__main__":
    main()

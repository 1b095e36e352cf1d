"""Processes on Linux and macOS: pytest's side of the talk with guardian.py."""

import asyncio
import atexit
import errno
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

from mcp_layers.runtime.backend import Unavailable
from mcp_layers.runtime.job import Job
from mcp_layers.runtime.process import Process

_ONE_AT_A_TIME = threading.Lock()


@cache
def _guardian() -> socket.socket:
    ours, theirs = socket.socketpair()
    with theirs:
        guardian = subprocess.Popen(
            [sys.executable, "-P", str(Path(__file__).with_name("guardian.py"))],
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @atexit.register
    def dismiss() -> None:
        ours.close()
        with suppress(subprocess.TimeoutExpired):
            guardian.wait(1)

    return ours


def _ask_for_keeper(descriptors: list[int]) -> None:
    if not _hand_over(descriptors):
        # Someone killed the guardian. Its keepers do not depend on it.
        _guardian.cache_clear()
        _hand_over(descriptors)


def _hand_over(descriptors: list[int]) -> bool:
    """Wait until the guardian has them, because macOS can lose a descriptor that its sender closes while it is on its way."""
    try:
        with _ONE_AT_A_TIME:
            socket.send_fds(_guardian(), [b"."], descriptors)
            return bool(_guardian().recv(1))
    except ConnectionError:
        return False


def _cannot_run(program: str, error: str) -> Unavailable:
    if os.strerror(errno.ENOEXEC) not in error:
        return Unavailable(f"{program} could not be run: {error}")
    message = f"{program} could not be run: it has no #! line, and is no program for this machine"
    return Unavailable(message, "Begin the script with a line such as #!/usr/bin/env node, or name its interpreter in `command`.")


class PosixProcess(Process):
    async def start(self, job: Job) -> None:
        self._open = ExitStack()
        try:
            log = await self._connect(job.stdio)
            request = {"command": list(job.command), "cwd": str(job.cwd), "env": dict(job.env), "grace": job.grace}
            self._to_keeper.write(json.dumps(request).encode() + b"\n")
            answer = await self._hear()
            if "pid" not in answer:
                raise _cannot_run(job.command[0], str(answer.get("error", "the guardian process died")))
        except BaseException:
            self._open.close()
            raise
        self._pids = answer["pid"], answer["keeper"]
        self._watch(log, asyncio.create_task(self._hear_status()))

    async def _connect(self, stdio: bool) -> asyncio.StreamReader:
        with ExitStack() as given_away:
            ours, theirs = socket.socketpair()
            given_away.enter_context(theirs)
            self._from_keeper, self._to_keeper = await asyncio.open_connection(sock=ours)
            self._open.callback(self._to_keeper.close)
            log, stderr = await self._pipe_from(given_away)
            if stdio:
                self.stdout, stdout = await self._pipe_from(given_away)
                self.stdin, stdin = await self._pipe_to(given_away)
            else:
                stdin, stdout = os.open(os.devnull, os.O_RDONLY), stderr
                given_away.callback(os.close, stdin)
            _ask_for_keeper([theirs.fileno(), stdin, stdout, stderr])
        return log

    async def _pipe_from(self, given_away: ExitStack) -> tuple[asyncio.StreamReader, int]:
        ours, theirs = os.pipe()
        given_away.callback(os.close, theirs)
        reader = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(ours, "rb", 0))
        self._open.callback(transport.close)
        return reader, theirs

    async def _pipe_to(self, given_away: ExitStack) -> tuple[asyncio.StreamWriter, int]:
        theirs, ours = os.pipe()
        given_away.callback(os.close, theirs)
        loop = asyncio.get_running_loop()
        protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader())
        transport, _ = await loop.connect_write_pipe(lambda: protocol, os.fdopen(ours, "wb", 0))
        self._open.callback(transport.close)
        return asyncio.StreamWriter(transport, protocol, None, loop), theirs

    async def _hear(self) -> dict[str, int]:
        with suppress(ConnectionError):
            if line := await self._from_keeper.readline():
                return dict(json.loads(line))
        return {}

    async def _hear_status(self) -> int:
        status = (await self._hear()).get("status", -signal.SIGKILL)
        # A wrapper tells of a signal as a shell does.
        return 128 - status if self.wrapper and status - 128 in signal.valid_signals() else status

    async def _end_tree(self) -> None:
        with self._open:
            with suppress(OSError):
                self._to_keeper.write_eof()
            await self.wait()
            await self._hear()  # The keeper hangs up when nothing is left.
        await self._draining

    def _root(self) -> tuple[int, int]:
        return self._pids

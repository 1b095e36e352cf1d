"""A running process with all that it starts. posix.py and windows.py supply the part that differs."""

import asyncio
import re
import shlex
import sys
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mcp_layers.runtime.backend import Server, Usage
from mcp_layers.runtime.log import Log

_LAST_WORDS_SECONDS = 0.2


def _locked_by(pid: int) -> list[Path]:
    locked = []
    for info in Path(f"/proc/{pid}/fdinfo").glob("*"):
        with suppress(OSError):
            if re.search(rb"(?m)^lock:.* WRITE ", info.read_bytes()):
                locked.append(Path(f"/proc/{pid}/fd/{info.name}").readlink())
    # No other process wants a file that is named after this one, as the JVM's performance data is.
    return [path for path in locked if path.stem != str(pid)]


class Process(Server):
    def __init__(self) -> None:
        self.log = Log()
        self._spoke = asyncio.Event()
        self.after_stop: Callable[[], None] = lambda: None
        self.wrapper = ""
        """A program that only carries the server, such as bubblewrap. It is none of the server's children."""
        self._stopping: asyncio.Task[None] | None = None

    @abstractmethod
    async def _end_tree(self) -> None: ...

    @abstractmethod
    def _root(self) -> tuple[int, int]:
        """Its pid, and that of the process under which its descendants are found."""

    def _watch(self, log: asyncio.StreamReader, ended: asyncio.Future[int]) -> None:
        self._ended = ended
        self._draining = asyncio.create_task(self._drain(log))

    async def _drain(self, log: asyncio.StreamReader) -> None:
        while data := await log.read(1 << 18):
            self.log.write(data)
            self._spoke.set()
        self._spoke.set()

    async def logs(self, text: str) -> bool:
        """Wait until the log holds the text. False if it ends first."""
        while text not in self.log.since():
            if self._draining.done():
                return False
            self._spoke.clear()
            await self._spoke.wait()
        return True

    @property
    def status(self) -> int | None:
        return self._ended.result() if self._ended.done() else None

    async def wait(self) -> int:
        status = await asyncio.shield(self._ended)
        # A process that it left behind can hold the pipe open for ever.
        await asyncio.wait([self._draining], timeout=_LAST_WORDS_SECONDS)
        return status

    async def stop(self) -> None:
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        await asyncio.shield(self._stopping)

    async def _stop(self) -> None:
        try:
            await self._end_tree()
        finally:
            self.after_stop()

    def usage(self) -> Usage | None:
        import psutil

        own, root = self._root()
        held = []
        with suppress(psutil.Error):
            for one in {psutil.Process(own), *psutil.Process(root).children(recursive=True)}:
                with suppress(psutil.Error):
                    if sys.platform == "win32":
                        files = one.num_handles()
                    else:
                        files = one.num_fds()
                    held.append((one.memory_info().rss, one.num_threads(), files, Path(one.exe()).stem.lower()))
        if not held:
            return None
        memory, threads, open_files, programs = zip(*held, strict=True)
        return Usage(sum(memory), sum(threads), sum(open_files), set(programs))

    def locked_files(self) -> list[Path]:
        import psutil

        own, root = self._root()
        locked = []
        with suppress(psutil.Error):
            for pid in {own, *(child.pid for child in psutil.Process(root).children(recursive=True))}:
                locked += _locked_by(pid)
        return locked

    def children(self) -> list[str]:
        import psutil

        own, root = self._root()
        lines = []
        with suppress(psutil.Error):
            for child in [] if self._stopping else psutil.Process(root).children(recursive=True):
                with suppress(psutil.Error):
                    if child.pid != own and (words := child.cmdline()) and words[0] != self.wrapper:
                        lines.append(shlex.join(words))
        return lines

"""What every kind of target offers to the layers: a build, its unit tests, and servers to talk to."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mcp_layers.model.settings import Transport
from mcp_layers.runtime.log import Log

XML_LIMIT = 64 << 20
"""Bytes of JUnit XML from one unit run."""


class Unavailable(Exception):
    """This machine lacks something: a JDK, an engine, a program, the port. The server is not to blame."""

    def __init__(self, message: str, hint: str = "", log: str = "") -> None:
        super().__init__(message)
        self.hint, self.log = hint, log


class BuildFailed(Exception):
    def __init__(self, message: str, actual: str = "", log: str = "", hint: str = "") -> None:
        super().__init__(message)
        self.actual, self.log, self.hint = actual, log, hint


UNKNOWN_STATUS = 2**32
"""The exit status of a server that we did not start, once it takes no more connections."""


@dataclass
class Workspace:
    """What the targets of one pytest process have in common."""

    folder: Path
    """The configuration's folder."""
    progress: Callable[[str], None] = lambda line: None
    """Shows what a long build is doing. The first line names the step, and a second can hold its latest output."""
    shared: dict[Any, Any] = field(default_factory=dict)
    """What outlasts a target's run, such as coverage so far, or a build that targets with the same settings do once."""


@dataclass(frozen=True)
class UnitRun:
    command: str
    """Empty when the XML comes from an earlier job."""
    status: int | None
    """None when the command ran out of time."""
    log: str
    patterns: list[str]
    """Where XML was expected. With none, the status decides."""
    reports: dict[Path, bytes]
    """The XML that this run wrote, read at once because another run may overwrite it. Reading stops just past XML_LIMIT."""
    stale: list[Path]
    """XML that matches, but is left from before."""
    unmet: list[str]
    """The patterns that match none of `reports`."""


@dataclass(frozen=True)
class Usage:
    """What a process and its descendants hold together."""

    memory: int
    """Resident, in bytes."""
    threads: int
    files: int
    programs: set[str]


class Server(ABC):
    """One started server: it has either a URL or the two streams."""

    log: Log
    url: str | None = None
    stdin: asyncio.StreamWriter | None = None
    stdout: asyncio.StreamReader | None = None
    waited: float = 0
    """Seconds of `startup_timeout` that its launch has already spent in vain."""

    @property
    @abstractmethod
    def status(self) -> int | None:
        """Its exit status, negative for a signal. None while it runs."""

    @abstractmethod
    async def wait(self) -> int:
        """Return when it has ended and its log is complete. For a server that we did not start, perhaps never."""

    async def ends_within(self, seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.wait(), seconds)
        return self.status is not None

    @abstractmethod
    async def stop(self) -> None:
        """End it and all that it started. It may be called again, and it leaves alone a server that we did not start."""

    def children(self) -> list[str]:
        """The command lines of the processes that it has started, as far as we can see them."""
        return []

    def usage(self) -> Usage | None:
        """None if we cannot see its processes."""
        return None

    def locked_files(self) -> list[Path]:
        """Return the files on which its processes hold an exclusive lock. Only Linux shows them."""
        return []

    async def left_behind(self, patience: float) -> list[str]:
        """Once it has ended: its `children` that have not followed it within these seconds. Only Linux shows them."""
        deadline = time.monotonic() + patience
        while (running := self.children()) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        return running


class Backend(ABC):
    transport: Transport
    """Final once a server has been launched."""

    @abstractmethod
    async def build(self) -> None:
        """Raise Unavailable or BuildFailed. It comes before everything else, and does nothing if there is nothing to build."""

    @abstractmethod
    async def unit_tests(self) -> UnitRun:
        """Raise Unavailable if the runner is not installed."""

    @abstractmethod
    async def launch(self) -> Server:
        """Start a fresh server, on a fresh {port}, which may not be ready to answer yet. Raise Unavailable."""

    def servers_tmp(self) -> str | None:
        """What {tmp} stands for, if the server is given that folder."""
        return None

    def linked_copies(self) -> Path | None:
        """The folder with the copies of what the links in `tmp_from` name outside it."""
        return None

    def locks_a_common_file(self) -> bool:
        """Whether one of its servers has locked a file that a copy with another {tmp} would use too, such as a database."""
        return False

    @abstractmethod
    def let_others_build(self) -> None:
        """From `build` until this or `close`, other runs wait before they build in the same folder."""

    @abstractmethod
    async def stop_servers(self) -> None:
        """Stop every server that it has launched."""

    @abstractmethod
    async def close(self) -> None:
        """Stop every server that it launched, and remove {tmp}."""

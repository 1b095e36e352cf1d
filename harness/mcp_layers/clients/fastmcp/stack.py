"""Which of the two stacks is installed, and importing it in the background, since that takes seconds."""

import asyncio
import logging
import sys
import threading
import warnings
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib import import_module, metadata
from typing import Any, Literal

Part = Literal["sdk", "loop", "endpoint"]
"""The modules of this package that import a heavy library: fastmcp, LangChain, and LangChain's OpenAI client."""

INSTALL_NEW = "pip install -U 'fastmcp>=4' (without the [adapters] extra)"
INSTALL_OLD = "pip install 'pytest-mcp-layers[adapters]'"

_OUR_THREADS = "mcp-layers"
_IMPORTER = f"{_OUR_THREADS}-import"


class Unusable(Exception):
    """The installed libraries do not work together. Its text says what to install."""


@cache
def version(distribution: str) -> tuple[int, ...]:
    """Empty if it is not installed."""
    try:
        return tuple(int(number) for number in metadata.version(distribution).split(".")[:3] if number.isdecimal())
    except metadata.PackageNotFoundError:
        return ()


def is_new() -> bool:
    """fastmcp 4 with langchain.mcp, as opposed to fastmcp 3 with langchain-mcp-adapters."""
    return version("fastmcp") >= (4,)


class _Loggers(dict[str, Any]):
    """pytest walks all loggers around each test, and would fail if an import added one meanwhile."""

    def values(self) -> Any:
        return list(super().values())


class Imports:
    def __init__(self) -> None:
        self._worker: ThreadPoolExecutor | None = None
        self._begun: dict[Part, Future[Any]] = {}

    def begin(self, part: Part) -> "Future[Any]":
        if not self._worker:
            logging.root.manager.loggerDict = _Loggers(logging.root.manager.loggerDict)
            self._worker = ThreadPoolExecutor(1, _IMPORTER)
        if part not in self._begun:
            self._begun[part] = self._worker.submit(_import, part)
        return self._begun[part]

    async def need(self, part: Part) -> None:
        """Return when the part can be imported at no cost. Raise Unusable."""
        await asyncio.shield(asyncio.wrap_future(self.begin(part)))

    def join(self) -> None:
        for begun in self._begun.values():
            begun.exception()

    def stop(self) -> None:
        """End an import that nobody waits for any more, at the next module that it looks for."""
        if self._worker:
            sys.meta_path.insert(0, brake := _Brake())
            self._worker.shutdown(cancel_futures=True)
            sys.meta_path.remove(brake)
        self._worker, self._begun = None, {}


imports = Imports()


def _import(part: Part) -> None:
    if part == "loop" and not is_new() and version("langchain-mcp-adapters") < (0, 3, 2):
        raise Unusable(f"fastmcp 3 needs langchain-mcp-adapters 0.3.2 or newer: {INSTALL_OLD}")
    name = f"{__package__}.sdk" if part == "sdk" else f"mcp_layers.agent.{part}"
    try:
        try:
            import_module(name)
        except (Warning, KeyError):
            # It fell between two tests, where pytest resets the warning filters and removes PYTEST_CURRENT_TEST.
            import_module(name)
    except (ImportError, AttributeError) as error:
        install = INSTALL_NEW if is_new() else INSTALL_OLD
        raise Unusable(f"the installed libraries do not work together: {install}") from error


class _Brake:
    def find_spec(self, *_: object) -> None:
        if threading.current_thread().name.startswith(_IMPORTER):
            raise SystemExit


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return threading.current_thread().name.startswith(_OUR_THREADS)


class _OnOurThreads(Warning, metaclass=_ByThread):
    """As a filter's category, it matches whatever is raised on our threads, and nothing in the user's."""


def ignore_our_warnings() -> None:
    """The libraries' warnings are not the user's business, and under `filterwarnings = error` they would fail the run."""
    warnings.simplefilter("ignore", _OnOurThreads)

"""Keeps the warnings of fastmcp and LangChain out of the user's way. Under `filterwarnings = error`, they would fail the run."""

import threading
import warnings
from collections.abc import Generator

import pytest

from mcp_layers.plugin.nodes import MEMBERSHIP

OUR_THREADS = "mcp-layers"
"""How the name of each of our threads begins."""


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return threading.current_thread().name.startswith(OUR_THREADS)


class _OnOurThreads(Warning, metaclass=_ByThread):
    """As a filter's category, it matches whatever is raised on our threads, and nothing in the user's."""


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """pytest resets the filters after each item."""
    if MEMBERSHIP in item.stash:
        warnings.simplefilter("ignore", _OnOurThreads)
    return (yield)

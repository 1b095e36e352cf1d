"""Keeps fastmcp and LangChain out of the user's way: their slow import, and their warnings."""

import threading
import warnings
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_layers.clients.fastmcp import stack
from mcp_layers.engine.phases import Phase
from mcp_layers.plugin.collection import needs_model
from mcp_layers.plugin.execution import EXECUTION
from mcp_layers.plugin.nodes import MEMBERSHIP

_OUR_THREADS = "mcp-layers"
_IMPORTED = pytest.StashKey[bool]()


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return threading.current_thread().name.startswith(_OUR_THREADS)


class _OnOurThreads(Warning, metaclass=_ByThread):
    """As a filter's category, it matches whatever is raised on our threads, and nothing in the user's."""


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    """Under `filterwarnings = error`, the libraries' warnings would fail the run. pytest resets the filters after each item."""
    if MEMBERSHIP in item.stash:
        warnings.simplefilter("ignore", _OnOurThreads)
    return (yield)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None]:
    """Import while the first check waits for its server. Neither pytest nor the user's tests run meanwhile."""
    member = item.stash.get(MEMBERSHIP, None)
    if not (member and member.planned) or _IMPORTED in item.config.stash:
        return (yield)
    item.config.stash[_IMPORTED] = True
    with ThreadPoolExecutor(1, _OUR_THREADS) as importer:
        for part in _parts_needed(item.session):
            # The check that needs a part reports its failure.
            importer.submit(stack.load, part)
        yield
        if item.config.stash[EXECUTION].target.runner.has_failed:
            importer.shutdown(cancel_futures=True)


def _parts_needed(session: pytest.Session) -> list[stack.Part]:
    members = {item: item.stash[MEMBERSHIP] for item in session.items if MEMBERSHIP in item.stash}
    ours = [member.planned for member in members.values() if member.planned]
    fixtures = {name for item in members for name in getattr(item, "fixturenames", ())}
    agent = "mcp_agent" in fixtures or any(one.rule.layer == "layer3" for one in ours)
    # The items of the other SDKs have a label.
    client = agent or "mcp_client" in fixtures or any(one.rule.phase == Phase.SDK_CLIENTS and not one.label for one in ours)
    run = session.config.stash[EXECUTION].target.run
    live = run.options.model in ("live", "record") and not (run.model and run.model.fixture) and any(map(needs_model, members))
    live &= not run.options.spares_the_model
    needed: dict[stack.Part, bool] = {"clients.fastmcp.sdk": client, "agent.loop": agent, "agent.endpoint": live}
    return [part for part, is_needed in needed.items() if is_needed]

"""Keeps fastmcp and LangChain out of the user's way: their slow import, and their warnings."""

import threading
import warnings
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_layers.clients.fastmcp import stack
from mcp_layers.engine.phases import Phase
from mcp_layers.plugin.execution import EXECUTION
from mcp_layers.plugin.extra_work import needs_model
from mcp_layers.plugin.nodes import MEMBERSHIP

_OUR_THREADS = "mcp-layers"
_IMPORTER = pytest.StashKey[ThreadPoolExecutor]()


class _ByThread(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return threading.current_thread().name.startswith(_OUR_THREADS)


class _OnOurThreads(Warning, metaclass=_ByThread):
    """As a filter's category, it matches whatever is raised on our threads, and nothing in the user's."""


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, object, object]:
    """Import while the first checks wait for the build, the unit tests and the server. No test of the user's runs meanwhile."""
    if not (member := item.stash.get(MEMBERSHIP, None)):
        return (yield)
    # Under `filterwarnings = error`, the libraries' warnings would fail the run. pytest resets the filters after each item.
    warnings.simplefilter("ignore", _OnOurThreads)
    stash, runner = item.config.stash, item.config.stash[EXECUTION].target.runner
    if member.planned and _IMPORTER not in stash:
        stash[_IMPORTER] = ThreadPoolExecutor(1, _OUR_THREADS)
        for part in _parts_needed(item.session):
            # The check that needs a part reports its failure.
            stash[_IMPORTER].submit(stack.load, part)
    outcome = yield
    following = nextitem and nextitem.stash.get(MEMBERSHIP, None)
    if _IMPORTER in stash and not (member.layer == "layer1" and following and following.planned):
        stash[_IMPORTER].shutdown(cancel_futures=runner.has_failed)
    return outcome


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

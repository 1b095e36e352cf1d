"""The tricks that only save time. Each gains at least 10% on a row of `make bench`, and docs/performance.md has the figures.

One more is in `mcp_layers/loading.py`, because the command needs it before pytest is imported.
"""

import gc
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Literal

import pytest

from mcp_layers.clients.fastmcp import stack
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.runner import Runner
from mcp_layers.loading import loading
from mcp_layers.plugin.extra_work import needs_model
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.libraries import OUR_THREADS
from mcp_layers.plugin.nodes import MEMBERSHIP, Membership


def only_client(members: list[Membership]) -> Literal["raw", "fastmcp"] | None:
    """Return the client that a target's items use, if they need only one. engine/shortcut.py then starts only one process."""
    served = [member for member in members if member.layer != "layer1"]
    if all(member.phase == Phase.DECLARED for member in served):
        return "raw"
    if not any(member.planned for member in served):
        return "fastmcp"
    return None


class BackgroundImports:
    """Imports fastmcp and LangChain while the first checks wait for the build, the unit tests and the server."""

    def __init__(self, invocation: Invocation, current_runner: Callable[[], Runner]) -> None:
        self._invocation, self._current_runner = invocation, current_runner
        self._importer: ThreadPoolExecutor | None = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, object, object]:
        member = item.stash.get(MEMBERSHIP, None)
        if not (member and member.planned):
            return (yield)
        runner = self._current_runner()
        # Maven and Gradle keep every core busy, and the server's start does not.
        if not self._importer and member.layer == "layer1" and runner.run.settings.project:
            return (yield)
        if not self._importer:
            self._importer = ThreadPoolExecutor(1, OUR_THREADS)
            for part in self._parts_needed(item.session):
                # The check that needs a part reports its failure.
                self._importer.submit(self._load, part)
        outcome = yield
        # No test of the user's may run meanwhile.
        following = nextitem and nextitem.stash.get(MEMBERSHIP, None)
        if not (member.layer == "layer1" and following and following.planned):
            self._importer.shutdown(cancel_futures=runner.has_failed)
        return outcome

    def _load(self, part: stack.Part) -> None:
        # In the user's own pytest, the collector is theirs.
        with loading() if self._invocation.config.option.mcp_only else nullcontext():
            stack.load(part)

    def _parts_needed(self, session: pytest.Session) -> list[stack.Part]:
        members = {item: item.stash[MEMBERSHIP] for item in session.items if MEMBERSHIP in item.stash}
        ours = [member.planned for member in members.values() if member.planned]
        fixtures = {name for item in members for name in getattr(item, "fixturenames", ())}
        agent = "mcp_agent" in fixtures or any(one.rule.layer == "layer3" for one in ours)
        # The items of the other SDKs have a label.
        client = agent or "mcp_client" in fixtures or any(one.rule.phase == Phase.SDK_CLIENTS and not one.label for one in ours)
        options, model = self._invocation.options, self._invocation.settings.model
        has_endpoint = options.model in ("live", "record") and not (model and model.fixture)
        live = has_endpoint and not options.spares_the_model and any(map(needs_model, members))
        needed: dict[stack.Part, bool] = {"clients.fastmcp.sdk": client, "agent.loop": agent, "agent.endpoint": live}
        return [part for part, is_needed in needed.items() if is_needed]


class QuickExit:
    """pytest and then Python collect garbage several times on the way out, which takes long with those libraries loaded.

    It is only for our own command. In the user's pytest, that collecting is how unclosed resources come to light.
    """

    @pytest.hookimpl(tryfirst=True)
    def pytest_unconfigure(self) -> None:
        gc.freeze()

"""pytest-xdist: each target stays on one worker, so that the verdicts are those of a serial run."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

import pytest

from mcp_layers.plugin import pytest_internals
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.later_round import digest
from mcp_layers.plugin.nodes import MEMBERSHIP
from mcp_layers.plugin.verdicts import Verdicts


class Controller:
    def __init__(self, config: pytest.Config, verdicts: Verdicts) -> None:
        if config.option.dist == "each":
            raise pytest.UsageError("--dist=each would give a target several verdicts. Run once for each environment")
        self._verdicts, self._users_dist = verdicts, config.option.dist
        config.option.dist = "loadgroup"
        self._claims = tempfile.mkdtemp(prefix="mcp-layers-")
        config.add_cleanup(lambda: shutil.rmtree(self._claims, ignore_errors=True))

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["mcp_layers"] = {"dist": self._users_dist, "claims": self._claims}

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._verdicts.collected_by_workers = list(ids)

    def pytest_handlecrashitem(self, crashitem: str) -> None:
        self._verdicts.note_dead_worker(crashitem)


class Worker:
    def __init__(self, invocation: Invocation, given: dict[str, str]) -> None:
        self._invocation, self._users_dist, self._claims = invocation, given["dist"], Path(given["claims"])
        self._is_mine: dict[str, bool] = {}
        pytest_internals.keep_group_names(invocation.config)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        groups: dict[str, list[pytest.Item]] = {}
        for item in items:
            # Other tests stay together as the user's own --dist asks.
            own = {"loadfile": item.nodeid.partition("::")[0], "loadscope": item.nodeid.rpartition("::")[0]}.get(self._users_dist)
            member = item.stash.get(MEMBERSHIP, None)
            if member:
                groups.setdefault(self._invocation.group_of(member.target), []).append(item)
            elif own:
                item.add_marker(pytest.mark.xdist_group(digest(own)))
        for group, members in groups.items():
            # xdist joins all of an item's groups into one name, so each item of a target must have the same ones.
            theirs = {repr(mark): mark for item in members for mark in item.iter_markers("xdist_group")}
            for item in members:
                item.add_marker(pytest.mark.xdist_group(digest(group)))
                item.own_markers += theirs.values()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """xdist hands the rest of a dead worker's items to the next, the one that killed it included."""
        if MEMBERSHIP not in item.stash:
            return
        target = item.stash[MEMBERSHIP].target
        if target not in self._is_mine:
            self._is_mine[target] = self._claim(target)
        if not self._is_mine[target]:
            pytest.skip("the worker that began this target died")

    def pytest_runtest_logreport(self, report: Any) -> None:
        """Send nothing about a target that a dead worker had begun, so that its remaining items count as missing."""
        updates = getattr(report, "mcp_updates", None)
        if updates:
            report.mcp_updates = [(target, update) for target, update in updates if self._is_mine.get(target, True)]

    def _claim(self, target: str) -> bool:
        """Return whether this is the first worker to begin the target."""
        try:
            (self._claims / digest(target)).touch(exist_ok=False)
        except OSError as error:
            # On another machine the folder is not there.
            return not isinstance(error, FileExistsError)
        return True

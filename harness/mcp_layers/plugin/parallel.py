"""pytest-xdist: each target stays on one worker, so that the verdicts are those of a serial run."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

import pytest

from mcp_layers.plugin import pytest_internals
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.nodes import MEMBERSHIP
from mcp_layers.plugin.verdicts import Verdicts


def _short(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:16]


class Controller:
    def __init__(self, config: pytest.Config, verdicts: Verdicts) -> None:
        if config.option.dist == "each":
            raise pytest.UsageError("--dist=each would give a target several verdicts. Run once for each environment")
        self._verdicts, self._asked = verdicts, config.option.dist
        config.option.dist = "loadgroup"
        self._claims = tempfile.mkdtemp(prefix="mcp-layers-")
        config.add_cleanup(lambda: shutil.rmtree(self._claims, ignore_errors=True))

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["mcp_layers"] = {"dist": self._asked, "claims": self._claims}

    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._verdicts.collected_elsewhere = list(ids)

    def pytest_handlecrashitem(self, crashitem: str) -> None:
        self._verdicts.lose(crashitem)


class Worker:
    def __init__(self, invocation: Invocation, given: dict[str, str]) -> None:
        self._invocation, self._asked, self._claims = invocation, given["dist"], Path(given["claims"])
        self._mine: dict[str, bool] = {}
        pytest_internals.keep_group_names(invocation.config)

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        groups: dict[str, list[pytest.Item]] = {}
        for item in items:
            # Other tests stay together as the user's own --dist asks.
            own = {"loadfile": item.nodeid.partition("::")[0], "loadscope": item.nodeid.rpartition("::")[0]}.get(self._asked)
            if member := item.stash.get(MEMBERSHIP, None):
                groups.setdefault(self._invocation.group_of(member.target), []).append(item)
            elif own:
                item.add_marker(pytest.mark.xdist_group(_short(own)))
        for group, members in groups.items():
            # xdist joins all of an item's groups into one name, so each item of a target must have the same ones.
            theirs = {repr(mark): mark for item in members for mark in item.iter_markers("xdist_group")}
            for item in members:
                item.add_marker(pytest.mark.xdist_group(_short(group)))
                item.own_markers += theirs.values()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """xdist hands the rest of a dead worker's items to the next, the one that killed it included."""
        if member := item.stash.get(MEMBERSHIP, None):
            if member.target not in self._mine:
                self._mine[member.target] = self._claim(member.target)
            if not self._mine[member.target]:
                pytest.skip("the worker that began this target died")

    def pytest_runtest_logreport(self, report: Any) -> None:
        """What has been skipped in that way is missing."""
        if updates := getattr(report, "mcp_updates", None):
            report.mcp_updates = [(target, update) for target, update in updates if self._mine.get(target, True)]

    def _claim(self, target: str) -> bool:
        try:
            (self._claims / _short(target)).touch(exist_ok=False)
        except OSError as error:
            # On another machine the folder is not there.
            return not isinstance(error, FileExistsError)
        return True

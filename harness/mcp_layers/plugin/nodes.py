"""The configuration as a tree of pytest nodes: mcp-layers.toml::target::layer::check."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import pytest

from mcp_layers.engine.phases import Phase
from mcp_layers.engine.plan import Planned, planned
from mcp_layers.engine.user_code import TEST_PASSES
from mcp_layers.model.flows import needs
from mcp_layers.model.labels import calls_of
from mcp_layers.model.result import Item, Stage
from mcp_layers.model.settings import Target
from mcp_layers.plugin import pytest_internals


@dataclass(frozen=True)
class Membership:
    """What makes a pytest item part of a target's plan."""

    target: str
    layer: Stage
    planned: Planned | None = None
    """The built-in check, or None for a user's test."""

    @property
    def phase(self) -> Phase:
        return self.planned.rule.phase if self.planned else Phase.USER_TESTS

    def item(self, id: str) -> Item:
        return Item(id=id, check=self.planned.rule.id if self.planned else TEST_PASSES, layer=self.layer)


MEMBERSHIP = pytest.StashKey[Membership]()
COULD_NOT_RUN = pytest.StashKey[bool]()
"""It is we who skip this test, and not its author, so its layer has not run in full."""
PERFORM = pytest.StashKey[Callable[[pytest.FixtureRequest], None]]()
"""The function that runs a CheckItem. It is kept in the stash of pytest's config."""


def built_in_id(file_id: str, target: str, entry: Planned) -> str:
    return f"{file_id}::{target}::{entry.rule.layer}::{entry.name}"


class ConfigFile(pytest.File):
    def __init__(self, *, targets: dict[str, Target], **details: Any) -> None:
        super().__init__(**details)
        self._targets = targets

    def collect(self) -> Iterator[pytest.Collector]:
        for name, settings in self._targets.items():
            yield TargetNode.from_parent(self, path=self.path, nodeid=f"{self.nodeid}::{name}", target=name, settings=settings)


class TargetNode(pytest_internals.ModuleWithoutFile):
    """pytest takes this for a module, so that a target's fixture can have that scope."""

    def __init__(self, *, target: str, settings: Target, **details: Any) -> None:
        super().__init__(**details)
        self.name, self._settings = target, settings

    def collect(self) -> Iterable[pytest.Collector]:
        for layer, entries in groupby(planned(self._settings), lambda entry: entry.rule.layer):
            yield LayerNode.from_parent(self, name=layer, members=[Membership(self.name, layer, entry) for entry in entries])


class LayerNode(pytest.Collector):
    def __init__(self, *, members: list[Membership], **details: Any) -> None:
        super().__init__(**details)
        self._members = members
        self.add_marker(self.name)

    def collect(self) -> Iterator[pytest.Item]:
        return map(self._item, self._members)

    def _item(self, member: Membership) -> pytest.Item:
        assert member.planned
        item = CheckItem.from_parent(self, name=member.planned.name, callobj=_check)
        item.stash[MEMBERSHIP] = member
        if self.config.pluginmanager.has_plugin("timeout"):
            # The project's limit is for one test. An item may include a build, and has the target's own limits.
            item.add_marker(pytest.mark.timeout(0))
        if self.config.pluginmanager.has_plugin("socket"):
            # pytest-socket keeps unit tests off the network, and a check must reach its server.
            item.add_marker("enable_socket")
        return item

    def needed_by(self, selected: list[pytest.Item], settings: Target) -> Iterator[pytest.Item]:
        """Yield the calls that were not selected, and from which these items of this layer take arguments."""
        calls = {one.planned.label: one for one in self._members if one.planned and one.planned.rule.each is calls_of}
        names = {item.name for item in selected}
        wanted = {label for label, member in calls.items() if member.planned and member.planned.name in names}
        for label in needs(calls_of(settings), wanted):
            if label not in wanted:
                item = self._item(calls[label])
                item.own_markers += selected[0].iter_markers("xdist_group")
                yield item


class CheckItem(pytest.Function):
    """This is a Function, because only those can ask for the fixtures that a configuration names."""

    def setup(self) -> None:
        # A project's autouse fixtures are meant for its own tests.
        pytest_internals.set_up_fixtures(self, ["request"])
        super().setup()

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, self.nodeid.partition("::")[2]


def _check(request: pytest.FixtureRequest) -> None:
    request.config.stash[PERFORM](request)

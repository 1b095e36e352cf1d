"""Collects the built-in checks and the user's tests for each target, orders them, and makes the plan."""

import inspect
import os
from collections.abc import Generator, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from mcp_layers.config.mistakes import BadConfig, nearest
from mcp_layers.discovery import FILE_NAME
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.plan import Planned, planned
from mcp_layers.engine.registry import catalogue
from mcp_layers.engine.user_code import TEST_RUNS
from mcp_layers.model.result import Item, Record
from mcp_layers.paths import relative_name
from mcp_layers.plugin import extra_work, marks, pytest_internals
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.isolated_install import unexamined_notes
from mcp_layers.plugin.left_out import LeftOut
from mcp_layers.plugin.nodes import MEMBERSHIP, ConfigFile, LayerNode, Membership, TargetNode, built_in_id

_MARKED_LATE = "to run for each target, it needs its marker on the function, class or module, not from a hook or a parameter"


class Plan(Record):
    targets: dict[str, list[Item]]
    """All items of each target: `missing` until they report, or `deselected`."""
    narrowed: bool
    """The user's tests were looked for only in some places."""
    notes: list[str]
    """Sentences for the summary, about what was asked for or may exist and is not in the plan."""

    @property
    def is_empty(self) -> bool:
        return all(item.outcome == "deselected" for items in self.targets.values() for item in items)


class Collection:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation, self._config = invocation, invocation.config
        self._path = invocation.path or invocation.start / FILE_NAME
        self._targets = {name: invocation.settings.targets[name] for name in invocation.targets}
        root = self._config.rootpath
        self._file_id = self._path.relative_to(root).as_posix() if self._path.is_relative_to(root) else self._path.name
        self._users_tests: dict[str, Membership] = {}
        self._unusable: dict[str, str] = {}
        """Tests that are meant for a layer and cannot run, each with the reason."""
        self._collected_rules: set[str] | None = None
        """The rules that had been declared when the first target was collected."""
        self._idle_options: list[str] = []
        self.plan: Plan | None = None
        places = [Path(os.path.abspath(invocation.start / argument.partition("::")[0])) for argument in self._config.args]
        self.narrowed = names_places(self._config) and not any(self._path.parent.is_relative_to(place) for place in places)
        self.left_out = LeftOut(self._config, self._path, places)
        self._config.args = [self._without_brackets(argument) for argument in self._where_to_collect(places)]

    def _where_to_collect(self, places: list[Path]) -> list[str]:
        option = self._config.option
        if not self._invocation.path:
            return []
        if option.mcp_serve or option.mcp_snapshot:
            return [str(self._path)]
        if names_places(self._config) or any(self._path.is_relative_to(place) for place in places):
            return self._config.args
        # With `testpaths`, the built-in checks would silently vanish.
        return [*self._config.args, str(self._path)]

    def _without_brackets(self, argument: str) -> str:
        """pytest reads [ in a path as the start of a test's parameters. Inside such a folder, a relative path has none."""
        path, colons, rest = argument.partition("::")
        start = self._invocation.start
        if "[" not in path or not os.path.exists(start / path):
            return argument
        relative = relative_name(start / path, start)
        if "[" in relative:
            raise pytest.UsageError(f"pytest takes no path with [ in it, as {relative} has. Run the command inside that folder")
        return relative + colons + rest

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(collector, TargetNode) and self._collected_rules is None:
            self._collected_rules = set(catalogue())
        if isinstance(collector, pytest.Session) and not self._invocation.path:
            report.result.append(self._file(collector))
        return report

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        return self._file(parent) if file_path == self._invocation.path else None

    def _file(self, parent: pytest.Collector) -> pytest.Collector:
        return ConfigFile.from_parent(parent, path=self._path, nodeid=self._file_id, targets=self._targets)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if not marks.layer_of(metafunc.definition):
            return
        known = self._invocation.settings.targets
        mark = metafunc.definition.get_closest_marker("mcp_target")
        names = mark.args if mark and mark.args else known
        for name in names:
            if name not in known:
                pytest.fail(f"{metafunc.definition.name}: there is no target {name}. {nearest(str(name), known)}", pytrace=False)
        if "mcp_target" not in metafunc.fixturenames:
            metafunc.fixturenames.append("mcp_target")
        metafunc.parametrize("mcp_target", [name for name in known if name in names], indirect=True, ids=str)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        """Mark each test with its layer, inside pytest-asyncio's own wrapper, which adopts the tests that have its marker."""
        made = yield
        for test in made if isinstance(made, list) else [made]:
            layer = marks.layer_of(test) if isinstance(test, pytest.Function) else None
            if not layer:
                continue
            test.add_marker(layer)
            has_a_runner = test.get_closest_marker("asyncio") or test.get_closest_marker("anyio")
            if inspect.iscoroutinefunction(test.obj) and not has_a_runner and self._config.pluginmanager.has_plugin("asyncio"):
                test.add_marker("asyncio")
        return made

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        layer = marks.layer_of(item)
        if MEMBERSHIP in item.stash or not layer:
            return
        name = pytest_internals.parameters(item).get("mcp_target")
        if isinstance(item, pytest.Function) and isinstance(name, str):
            item.stash[MEMBERSHIP] = self._users_tests[item.nodeid] = Membership(name, layer)
            # Our fixture goes first, so that a blocked test sets up nothing else.
            pytest_internals.set_up_fixtures(item, ["mcp_target", *item.fixturenames])
        elif pytest_internals.parameters(item):
            self._unusable[item.nodeid] = _MARKED_LATE
        else:
            self._unusable[item.nodeid] = "only a pytest function can run for each target, and a unittest case cannot"

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            if MEMBERSHIP not in item.stash and marks.layer_of(item):
                self._unusable.setdefault(item.nodeid, _MARKED_LATE)

        marks.deselect(self._config, items, lambda item: not self._is_asked_for(item))

    def _is_asked_for(self, item: pytest.Item) -> bool:
        invocation, option = self._invocation, self._config.option
        if invocation.later_round.only and item.nodeid not in invocation.later_round.only:
            return False
        member = item.stash.get(MEMBERSHIP, None)
        if member is None:
            return not option.mcp_only
        concerned = member.planned.rule.revisions if member.planned else None
        if invocation.options.revision and concerned and invocation.options.revision not in concerned:
            return False
        if member.target not in invocation.chosen:
            return False
        is_quick = member.layer == "layer2" and member.phase not in (Phase.SDK_CLIENTS, Phase.EXPLORING, Phase.CONDITIONS)
        return is_quick or not option.mcp_quick or bool(extra_work.options_that_ask_for(item))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Order the items and make the plan. That must wait until now, because --ff reorders after `modifyitems`."""
        session.items += list(self._calls_needed_by(session.items))
        members = {item: item.stash[MEMBERSHIP] for item in session.items if MEMBERSHIP in item.stash}
        others = [item for item in session.items if item not in members]
        session.items[:] = [*others, *self._in_order(members)]
        for item in members:
            self._invocation.rerun.learn(item)
        try:
            self._raise_if_something_is_missing(members)
        except BadConfig as mistake:
            raise pytest.UsageError(str(mistake)) from None
        self._idle_options = extra_work.notes_on_idle_options(self._config, members)
        self.plan = self.plan_of(item.nodeid for item in members)

    def _in_order(self, members: dict[pytest.Item, Membership]) -> list[pytest.Item]:
        """Sort by target, layer and phase, and then as the items were planned or collected."""
        first = self._invocation.later_round.first
        targets = {name: at for at, name in enumerate(sorted(self._targets, key=lambda name: name not in first))}
        checks = {(name, entry.name): at for name, entries in self._built_in.items() for at, entry in enumerate(entries)}
        tests = {id: at for at, id in enumerate(self._users_tests)}

        def place(item: pytest.Item) -> tuple[int, str, int, int]:
            member = members[item]
            number = checks[member.target, item.name] if member.planned else tests[item.nodeid]
            return targets[member.target], member.layer, member.phase, number

        return sorted(members, key=place)

    def _calls_needed_by(self, items: list[pytest.Item]) -> Iterator[pytest.Item]:
        for layer in dict.fromkeys(item.parent for item in items):
            if isinstance(layer, LayerNode):
                selected = [item for item in items if item.parent is layer]
                yield from layer.needed_by(selected, self._targets[selected[0].stash[MEMBERSHIP].target])

    @cached_property
    def _built_in(self) -> dict[str, list[Planned]]:
        return {name: list(planned(settings)) for name, settings in self._targets.items()}

    def plan_of(self, ids: Iterable[str] | None) -> Plan:
        """Given None, as when a run ends before it has collected, every item of the chosen targets counts as selected."""
        selected = set(ids or ())
        targets: dict[str, list[Item]] = {}
        for name in self._built_in:
            targets[name] = self._all_items_of(name)
            for item in targets[name]:
                is_selected = name in self._invocation.chosen if ids is None else item.id in selected
                item.outcome = "missing" if is_selected else "deselected"
            if name in self._invocation.chosen:
                unusable = self.left_out.broken | self._unusable
                targets[name] += [Item(id=id, check=TEST_RUNS, layer="layer2", reason=why) for id, why in unusable.items()]
        narrowed = self.narrowed or self.left_out.ignores_tests()
        # The gate and the baseline must know that some tests did not run.
        has_built_in_checks = bool(selected - self._users_tests.keys())
        if narrowed and has_built_in_checks and (self._invocation.gate or self._invocation.policy.baseline):
            uncollected = self.left_out.uncollected_items(self._users_tests)
            for name in self._invocation.chosen:
                targets[name] += uncollected
        return Plan(targets=targets, narrowed=narrowed, notes=[*unexamined_notes(self._config), *self._idle_options])

    def _all_items_of(self, name: str) -> list[Item]:
        members = {built_in_id(self._file_id, name, one): Membership(name, one.rule.layer, one) for one in self._built_in[name]}
        members |= {id: member for id, member in self._users_tests.items() if member.target == name}
        return [members[id].item(id) for id in sorted(members, key=lambda id: (members[id].layer, members[id].phase))]

    def _raise_if_something_is_missing(self, members: dict[pytest.Item, Membership]) -> None:
        configuration = self._invocation.configuration
        for id, rule in catalogue().items():
            if rule.function and self._collected_rules and id not in self._collected_rules:
                raise BadConfig(f"the check {id} is declared too late to run. Move it to a conftest.py beside {self._path.name}")
        if members and not self.narrowed:
            configuration.require_known_checks(catalogue())
        for name in dict.fromkeys(member.target for member in members.values()):
            target = self._targets[name]
            unset = configuration.unset("targets", name)
            if unset and not (target.optional or target.fixture):
                raise BadConfig(f"{configuration.source}: {unset}")
        if self._invocation.options.model in ("live", "record") and any(map(extra_work.needs_model, members)):
            unset = configuration.unset("model")
            if unset:
                raise BadConfig(f"{configuration.source}: {unset}. --mcp-model=scripted runs without a model")


def names_places(config: pytest.Config) -> bool:
    """Whether the command line names files or folders. A path in `addopts` is a default, as `testpaths` is."""
    return config.args_source is pytest.Config.ArgsSource.ARGS and not set(config.args).isdisjoint(config.invocation_params.args)

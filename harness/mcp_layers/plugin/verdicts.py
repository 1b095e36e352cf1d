"""Gathers the reports into a result, and ends the run with it. It lives in the process that the user started."""

import json
import platform
import time
from collections.abc import Generator
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import pytest

from mcp_layers.engine.reach import ignored_judges, options_of
from mcp_layers.engine.registry import catalogue
from mcp_layers.model.result import Facts, Finding, Item, Result, TargetResult, Update
from mcp_layers.model.verdict import judge
from mcp_layers.paths import relative_name
from mcp_layers.plugin.collection import Collection, Plan
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.report import files, terminal, wording
from mcp_layers.report.text import plain

_PACKAGES = ("pytest-mcp-layers", "pytest", "fastmcp", "mcp", "langchain", "langchain-mcp-adapters")
_CANNOT_RUN = (pytest.ExitCode.USAGE_ERROR, pytest.ExitCode.INTERNAL_ERROR)


def destinations(config: pytest.Config) -> files.Destinations:
    option, start = config.option, config.invocation_params.dir
    named = files.Destinations.named(start, option.mcp_json, option.mcp_html, option.mcp_junit, option.mcp_markdown)
    # `snapshot` leaves the last run's reports alone. It sends the others elsewhere, but no option moves this one.
    return named.without_lcov() if option.mcp_snapshot else named


class Verdicts:
    def __init__(self, invocation: Invocation, collection: Collection, *, must_judge: bool) -> None:
        self.invocation, self._collection, self._config = invocation, collection, invocation.config
        self._must_judge = must_judge
        """The run is meant to judge servers, so that judging none is a failure."""
        self._plan: Plan | None = None
        self._items: dict[str, dict[str, Item]] = {name: {} for name in invocation.targets}
        self._findings: dict[str, list[Finding]] = {name: [] for name in invocation.targets}
        self._facts = {name: Facts() for name in invocation.targets}
        self._lost: dict[str, str] = {}
        """The item at which each target's worker died."""
        self._started, self._clock = datetime.now(UTC), time.monotonic()
        self.result: Result | None = None
        self._write_error = ""
        self._fails_outside_the_layers = False
        self.collected_by_workers: list[str] = []
        self.is_the_only_summary = False
        """pytest has printed nothing of its own, so the summary must say all."""

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        plan = report.__dict__.pop("mcp_plan", None)
        if plan and not self._plan:
            self._plan = Plan.model_validate(json.loads(plan))
            if not self._plan.is_empty:
                remove_reports(self._config)
        for name, packed in report.__dict__.pop("mcp_updates", ()):
            if name in self._lost:
                continue
            update = Update.model_validate(json.loads(packed))
            self._items[name] |= {item.id: item for item in update.items}
            self._findings[name] += update.findings
            self._facts[name] = update.facts or self._facts[name]

    def note_dead_worker(self, id: str) -> None:
        """A worker died in this item. What another makes of the target's other items is out of order, so it is not used."""
        for name, items in self.plan().targets.items():
            for item in items:
                if item.id in (id, id.rpartition("@")[0]) and name not in self._lost:
                    self._lost[name] = item.id
                    self._items[name][item.id] = item.model_copy(update={"reason": "the pytest worker died while it ran"})

    def plan(self) -> Plan:
        return self._plan or self._collection.plan or self._collection.plan_of(self.collected_by_workers)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None]:
        yield
        plan = self.plan()
        collected = self._plan or self._collection.plan or self.collected_by_workers
        if session.exitstatus in _CANNOT_RUN or (session.exitstatus == pytest.ExitCode.INTERRUPTED and not collected):
            remove_reports(self._config)
            if not collected and not self._collection.narrowed:
                plan = self._collection.plan_of(None)
        if session.exitstatus == pytest.ExitCode.USAGE_ERROR or (plan.is_empty and not self._must_judge):
            return
        self.result = result = self._result_of(plan)
        try:
            files.write(result, destinations(self._config))
        except files.CannotWrite as failure:
            self._write_error = str(failure)
        # A shard without targets has nothing to judge, and the merge still needs its result.
        passed = (result.passed or wording.is_empty_shard(result)) and not self._write_error
        if session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.OK if passed else pytest.ExitCode.TESTS_FAILED
        else:
            self._fails_outside_the_layers = passed

    def _result_of(self, plan: Plan) -> Result:
        invocation = self.invocation
        with_credentials = bool(invocation.headers or self._config.option.mcp_oauth)
        targets = []
        for name, planned in plan.targets.items():
            reported = self._items[name]
            steps = [item for item in reported.values() if item.layer == "setup"]
            settings, items = invocation.settings.targets[name], [reported.get(item.id, item) for item in planned]
            for item in items:
                item.options = options_of(item, settings, invocation.options, with_credentials=with_credentials)
            target = TargetResult(
                name=name,
                items=[*steps, *items],
                findings=self._findings[name],
                facts=self._facts[name],
                # No run can show that the fault is gone if its check is, so such an entry is never stale.
                baseline=[entry for entry in invocation.policy.baseline if entry.target == name and entry.check in catalogue()],
                ignored=ignored_judges(settings, items),
            )
            targets.append(judge(target, None if self._config.option.mcp_no_gate else invocation.gate))
        narrowed = plan.narrowed or self._config.option.mcp_quick or bool(invocation.options.revision)
        return Result(
            partial=narrowed or any(item.outcome == "deselected" for target in targets for item in target.items),
            targets=targets,
            started=self._started.isoformat(timespec="seconds"),
            seconds=round(time.monotonic() - self._clock, 2),
            versions=_versions(),
            config=relative_name(invocation.path, invocation.start) if invocation.path else "",
            config_digest=invocation.configuration.digest,
            gate=invocation.gate,
            shard=invocation.shard,
            all_targets=list(invocation.settings.targets),
        )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None]:
        """Write after pytest's own list of failures, so that the verdict is what stays on the screen."""
        yield
        # `snapshot` gives no verdict, and says itself what it saved.
        if self._config.option.mcp_snapshot:
            if self._write_error:
                terminalreporter.write_line(self._write_error, red=True)
        elif self.result:
            writer = self._config.get_terminal_writer()
            if not self.is_the_only_summary:
                terminalreporter.write_sep("=", "mcp-layers")
            places, start = destinations(self._config), self.invocation.start
            page = self._config.option.mcp_html or relative_name(places.avoiding_others().html, start)
            remarks = [*map(plain, self.plan().notes), *places.notes(start)]
            if not self._write_error:
                remarks.append(f"report: {plain(page)}")
            width = terminal.screen_width()
            terminalreporter.write_line(terminal.summary(self.result, colour=writer.hasmarkup, width=width, remarks=remarks))
            # These two overrule the verdict, and so come after it.
            if self.is_the_only_summary and self._fails_outside_the_layers:
                said = "The run still fails, because pytest met an error outside the layers. -v --tb=short shows it."
                terminalreporter.write_line(said, red=True)
            if self._write_error:
                terminalreporter.write_line(self._write_error, red=True)


def remove_reports(config: pytest.Config) -> None:
    try:
        files.remove(destinations(config))
    except files.CannotWrite:
        # The attempt to write the new ones will say so.
        return


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    return versions

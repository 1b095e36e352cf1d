"""Runs the items of one target after another, and puts what they learn on pytest's reports. It lives where the tests run."""

import asyncio
import inspect
import json
import signal
import threading
from collections.abc import Awaitable, Callable, Generator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pytest

from mcp_layers.engine.connect.diagnosis import notice_a_late_death
from mcp_layers.engine.findings import is_ignored
from mcp_layers.engine.history import requests_left_unanswered, tools_that_work
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.registry import Rule, catalogue
from mcp_layers.engine.runner import Ending
from mcp_layers.engine.user_code import FIXTURE, TEST_LEFT_OUT, TEST_PASSES, TEST_RUNS
from mcp_layers.model.problem import Problem
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.result import Evidence, Outcome, Record, Update
from mcp_layers.paths import relative_name
from mcp_layers.plugin import pytest_internals, speed
from mcp_layers.plugin.collection import Collection
from mcp_layers.plugin.configured_targets import configured
from mcp_layers.plugin.current_target import CurrentTarget
from mcp_layers.plugin.event_loop import EventLoop
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.nodes import COULD_NOT_RUN, MEMBERSHIP, PERFORM, Membership
from mcp_layers.plugin.progress import Progress
from mcp_layers.report import terminal
from mcp_layers.report.text import plain, tamed
from mcp_layers.runtime.backend import Workspace

T = TypeVar("T")

EXECUTION = pytest.StashKey["Execution"]()
_SETTLED = pytest.StashKey[bool]()
"""The runner has recorded the item's outcome, which pytest's report then follows."""
_WORKING = pytest.StashKey[list[str]]()
"""The tools that have given a result in the body of a user's test."""
_UNANSWERED = pytest.StashKey[list[str]]()
"""The requests of a user's test that had no reply when its body ended."""


def packed(record: Record) -> str:
    """Return it as ASCII JSON, because a lone surrogate on a worker's report ends the whole run."""
    return json.dumps(record.model_dump(), default=str)


class Execution:
    def __init__(self, invocation: Invocation, collection: Collection) -> None:
        self._invocation, self._collection = invocation, collection
        self.loop = EventLoop()
        self.progress = Progress(after_dots=not invocation.config.option.mcp_only)
        self.workspace = Workspace(invocation.configuration.folder, self.progress.show)
        self._current: CurrentTarget | None = None
        self._members: list[Membership] = []
        self._plan_sent = False
        self._unsent: list[tuple[str, str]] = []
        """Updates, each with its target, that wait for a report."""
        self._next: pytest.Item | None = None
        invocation.config.stash[EXECUTION], invocation.config.stash[PERFORM] = self, self.perform

    @property
    def target(self) -> CurrentTarget:
        assert self._current
        return self._current

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._members = [item.stash[MEMBERSHIP] for item in session.items if MEMBERSHIP in item.stash]
        # SIGTERM acts as Ctrl-C does, so that a cancelled job tears down its fixtures and writes its reports.
        is_controller = session.config.pluginmanager.has_plugin("mcp-layers-controller")
        ours = (self._members or is_controller) and threading.current_thread() is threading.main_thread()
        if ours and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            try:
                return (yield)
            finally:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, object, object]:
        self._next = nextitem
        self._begin(item)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        """A plugin that retries an item sets it up again, perhaps after its target has been finished."""
        self._begin(item)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if MEMBERSHIP not in item.stash or item.stash[MEMBERSHIP].planned:
            return (yield)
        run = self.target.run
        with tools_that_work(run) as item.stash[_WORKING], requests_left_unanswered(run) as item.stash[_UNANSWERED]:
            return (yield)

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> None:
        """An async test that no plugin has taken, as under `-p no:asyncio`, would fail as if the server were at fault."""
        test = pyfuncitem.obj
        if MEMBERSHIP in pyfuncitem.stash and inspect.iscoroutinefunction(test):
            pyfuncitem.obj = lambda **arguments: asyncio.run(test(**arguments))

    def _begin(self, item: pytest.Item) -> None:
        if MEMBERSHIP not in item.stash:
            return
        member = item.stash[MEMBERSHIP]
        if self._current and self._current.run.name != member.target:
            self._finish()
        if not self._current:
            self._current = self._target_named(member.target)
        self._current.runner.begin(member.item(item.nodeid))
        self.progress.begin(member.target, self._current.run.redactor)
        item.stash[_SETTLED] = item.stash[COULD_NOT_RUN] = False

    def _target_named(self, name: str) -> CurrentTarget:
        with_unit_tests = any(member.layer == "layer1" and member.planned for member in self._members)
        own = [member for member in self._members if member.target == name]
        target = replace(
            configured(name, self._invocation, self.workspace),
            with_unit_tests=with_unit_tests,
            only_client=speed.only_client(own),
            explores=any(member.phase is Phase.EXPLORING for member in own),
        )
        return CurrentTarget(target, self._invocation, self.loop, self._watchers(name, own))

    def _watchers(self, name: str, members: list[Membership]) -> list[Rule]:
        """Return the selected rules that watch traffic. A run of layer 3 alone has all, so that it blames the right layer."""
        settings = self._invocation.settings.targets[name]
        rules = [member.planned.rule for member in members if member.planned]
        if not any(member.layer == "layer2" for member in members):
            rules += [rule for rule in catalogue().values() if rule.layer == "layer2"]
        return [rule for rule in rules if rule.kind == "watch" and not is_ignored(rule, settings)]

    def perform(self, request: pytest.FixtureRequest) -> None:
        self.target.prepare(request)
        self.loop.call(self.target.runner.perform(request.node.stash[MEMBERSHIP].planned))
        request.node.stash[_SETTLED] = True

    def admit(self, request: pytest.FixtureRequest) -> None:
        """Get the server ready for a user's test, or end the test."""
        test, runner = request.node, self.target.runner
        wants_fresh = test.get_closest_marker("mcp_fresh") and test.stash[MEMBERSHIP].layer != "layer1"
        fresh = bool(wants_fresh) and not runner.obstacle()
        if fresh and not self.target.can_be_fresh(request):
            # It counts as left out, so that its layer cannot meet a gate.
            runner.record("deselected", f"mcp_fresh needs a server that we start, and {runner.run.name} is already running")
            self._skip_test(request)
        self.target.prepare(request, fresh=fresh)
        if not self.loop.call(self.target.runner.admit()):
            self._skip_test(request)

    def provide(self, request: pytest.FixtureRequest, check: str, make: Callable[[], Awaitable[T]]) -> T:
        """Make the value of one of our fixtures. What goes wrong is reported as by a check, and ends the test."""
        runner = self.target.runner

        async def attempt() -> list[T]:
            endings: list[Ending] = []
            async with runner.attempt(check, endings):
                return [await make()]
            outcome, reason = endings[0]
            # The test applies to the server all the same, so its layer has not run in full.
            await runner.conclude("deselected" if outcome == "skipped" else outcome, reason)
            return []

        made = self.loop.call(attempt())
        if not made:
            self._skip_test(request)
        return made[0]

    def _skip_test(self, request: pytest.FixtureRequest) -> None:
        request.node.stash[_SETTLED] = True
        pytest.skip("it cannot run")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        member = item.stash.get(MEMBERSHIP, None)
        if member and (report.when != "setup" or not report.passed):
            runner = self.target.runner
            settled = item.stash.get(_SETTLED, False) and report.when != "teardown"
            if not settled:
                self._tell_the_runner(item, call, report)
            update = runner.take()
            if member.planned and update.findings:
                declared = getattr(member.planned.entry(runner.run.settings), "place", "")
                for finding in update.findings:
                    finding.place = finding.place or (declared if finding.layer != "setup" else "")
            is_a_failed_test = not settled and report.failed and not member.planned
            _make_report_agree(update, report, item, keep_traceback=is_a_failed_test)
            _mask_secrets(report, runner.run.redactor)
            if update != Update():
                self._unsent.append((member.target, packed(update)))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        """Put the plan and the updates on the report only now, because a plugin that retries an item drops earlier reports."""
        if not self._plan_sent and self._collection.plan:
            report.mcp_plan, self._plan_sent = packed(self._collection.plan), True
        if self._unsent:
            report.mcp_updates, self._unsent = self._unsent, []

    def _tell_the_runner(self, item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        """Tell the runner how pytest saw this step of the item."""
        if report.failed:
            self._report_failure(item, call, report)
        if report.when == "teardown":
            self._after_teardown()
        else:
            self._conclude(item, report)

    def _report_failure(self, item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport) -> None:
        file = relative_name(item.path, self._invocation.configuration.folder)
        problem = Problem(
            subject=f"{file}::{item.nodeid.partition('::')[2]}",
            message=_how_it_failed(item, report),
            place=self._place(item, call),
            actual=pytest_internals.crash_message(report) or (call.excinfo.exconly() if call.excinfo else report.longreprtext),
            evidence=Evidence(detail=report.longreprtext[-20_000:]),
        )
        is_in_a_users_test = report.when == "call" and not item.stash[MEMBERSHIP].planned
        self.target.runner.report(problem, TEST_PASSES if is_in_a_users_test else TEST_RUNS)

    def _conclude(self, item: pytest.Item, report: pytest.TestReport) -> None:
        reason = getattr(report, "wasxfail", "") or (report.longrepr[2] if isinstance(report.longrepr, tuple) else "")
        outcome: Outcome = "passed" if report.passed else "skipped"
        if report.passed and item.stash.get(_WORKING, None):
            self.target.run.facts.used("verified", *item.stash[_WORKING])
        if report.skipped:
            self._collection.left_out.note_skip(item, reason)
            # A check that the project has marked to be skipped may well apply to the server, so the run is partial.
            if item.stash[MEMBERSHIP].planned or item.stash[COULD_NOT_RUN]:
                outcome = "deselected"
        self.loop.call(self.target.runner.conclude(outcome, reason, report.duration))

    def _after_teardown(self) -> None:
        """End the test's own server, and the target too if this was its last item."""
        target = self.target
        for problem in target.end_fresh():
            target.runner.report(problem, FIXTURE)
        following = self._next.stash.get(MEMBERSHIP, None) if self._next else None
        if following and following.target == target.run.name:
            return
        self.loop.call(notice_a_late_death(target.run))
        for problem in self._collection.left_out.problems():
            target.runner.report(problem, TEST_LEFT_OUT)
        for problem in self._finish():
            target.runner.report(problem, FIXTURE)

    def _place(self, item: pytest.Item, call: pytest.CallInfo[None]) -> str:
        """Return the last line of the user's own code that the failure passed through."""
        folders = (self._invocation.configuration.folder, item.path.parent)
        for entry in reversed(call.excinfo.traceback if call.excinfo else []):
            path = Path(entry.path)
            foreign = "site-packages" in path.parts or entry.frame.f_globals.get("__name__", "").startswith("mcp_layers.")
            if not foreign and any(map(path.is_relative_to, folders)):
                return f"{relative_name(path, self._invocation.start)}:{entry.lineno + 1}"
        return ""

    def _finish(self) -> list[Problem]:
        target, self._current = self._current, None
        return target.close() if target else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        try:
            self._finish()
        finally:
            self.loop.close()

    def pytest_unconfigure(self) -> None:
        self.progress.close()


def _mask_secrets(report: Any, redactor: Redactor) -> None:
    report.sections = [(title, tamed(redactor.text(text))) for title, text in report.sections]
    if report.failed:
        shown = tamed(redactor.text(report.longreprtext))
        # Otherwise pytest's own form stays, since it has colours and the line for the short summary.
        if shown != report.longreprtext:
            report.longrepr = shown


def _how_it_failed(item: pytest.Item, report: pytest.TestReport) -> str:
    if report.when != "call":
        return f"the {report.when} of {item.name} fails"
    unanswered = item.stash.get(_UNANSWERED, None)
    return f"{item.name} fails, with no reply to {unanswered[-1]}" if unanswered else f"{item.name} fails"


def _make_report_agree(update: Update, report: Any, item: pytest.Item, *, keep_traceback: bool) -> None:
    """Make pytest's report agree with ours."""
    denials = sorted((finding for finding in update.findings if finding.effect in ("fails", "stops")), key=lambda f: f.rank)
    recorded = next((entry for entry in update.items if entry.id == item.nodeid), None)
    if denials and not keep_traceback:
        report.outcome, report.longrepr = "failed", "\n\n".join(map(terminal.finding_text, denials[:10]))
        report.__dict__.pop("wasxfail", None)
    elif not denials and report.failed:
        report.outcome, report.wasxfail = "skipped", "accepted by the baseline or the configuration"
    elif recorded and recorded.outcome in ("skipped", "blocked", "deselected") and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "skipped", (str(item.path), 1, plain(f"{recorded.outcome}: {recorded.reason}"))

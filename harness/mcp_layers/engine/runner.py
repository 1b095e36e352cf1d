"""Takes one target through its items: the steps of setup when they are first needed, and no layer after a failed one."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from itertools import cycle

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.connect import diagnosis, revisions
from mcp_layers.engine.findings import Policy, finding_of, is_ignored
from mcp_layers.engine.fresh import fresh_server
from mcp_layers.engine.history import History
from mcp_layers.engine.internal_errors import NO_BUG, own_bug
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.plan import Planned
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import RULES, Rule
from mcp_layers.engine.running import CAN_START, CAN_TEST, NotRunning, problem_of
from mcp_layers.engine.sandbox.blame import Blame
from mcp_layers.engine.sandbox.held_back import where_held_back_calls_repeat
from mcp_layers.engine.sandbox.second_copy import start_early
from mcp_layers.engine.setup import Setup
from mcp_layers.engine.target import ConfiguredTarget, TargetRun
from mcp_layers.engine.user_code import TEST_PASSES, TEST_RUNS
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.engine.watching import Watchers
from mcp_layers.model.problem import Blocked, Found, NotApplicable, NotInFull, Problem, Spared, clip
from mcp_layers.model.result import STAGES, Accepted, Effect, Evidence, Facts, Finding, Item, Outcome, Rank, Stage, Update
from mcp_layers.model.revisions import ALL
from mcp_layers.runtime.backend import BuildFailed, Unavailable

Ending = tuple[Outcome, str]
"""How an item or a part of it ended, and why."""

_DENIALS: set[Effect] = {"fails", "stops"}
_MOST_FINDINGS = 500
_OPENING = ("initialize", "notifications/initialized", "server/discover", "")
_BLOCKERS = {"setup": "setup did not succeed", **{f"layer{number}": f"layer {number} did not pass" for number in (1, 2)}}


class Runner:
    def __init__(self, target: ConfiguredTarget, policy: Policy, watching: Iterable[Rule]) -> None:
        run = TargetRun(target, self._report_on_the_way, is_judged=True)
        self.run = run
        """The run that the items share, or for the time being that of a test with a server of its own."""
        self.setup = Setup(run, lambda step: self._update.items.append(step))
        self._policy = policy
        self._watchers = Watchers(run, watching)
        self._update = Update()
        self._facts = Facts()
        self._broken: set[Stage] = set()
        self._reported: dict[tuple[str, str, str, str], Finding] = {}
        self._seen: dict[str, set[tuple[str, str | None, str]]] = defaultdict(set)
        self.history = History(run)
        self._phases: dict[str, Phase] = {}
        """The phase of each built-in item so far."""
        self._item = Item(id="", check="", layer="setup")
        self._latest: Exchange | None = None
        self._revisions_used: set[str] = set()
        """Those on which the running item has judged something."""
        self._fault: Problem | None = None
        """What has ended the running item, or what it has found that an earlier item has reported."""
        self._blame = Blame(run)
        self._attach(run)
        run.copy_taps.append(self._attach_copy)

    def _attach(self, run: TargetRun) -> None:
        run.traffic.taps.append(self._note_sent)

    def _note_sent(self, exchange: Exchange) -> None:
        self._latest = exchange
        if exchange.legal and exchange.method not in _OPENING:
            self._revisions_used.add(exchange.revision)
        # Only from the user's own code. A password that we have made up is no secret, and is needed to repeat the call.
        if self._item.id not in self._phases:
            self.run.redactor.of_calls.learn_data(exchange.params.get("arguments"))

    def _attach_copy(self, copy: TargetRun) -> None:
        self._attach(copy)
        copy.traffic.item, copy.traffic.when_full = self._item.id, self._watchers.look

    @asynccontextmanager
    async def on_a_fresh_server(self, target: ConfiguredTarget) -> AsyncIterator[None]:
        """Give the item that has begun a server of its own, and then go back to the one that the items share."""
        try:
            async with fresh_server(self.setup.run, target) as run:
                self._attach(run)
                self._turn_to(run)
                yield
        finally:
            self._turn_to(self.setup.run)

    def _turn_to(self, run: TargetRun) -> None:
        if run is not self.run:
            self._watchers.look()
            self._watchers.follow(run)
            run.traffic.item = self._item.id
            self.run = run

    def begin(self, item: Item) -> None:
        self._item, self._latest, self._fault = item, None, None
        self._revisions_used = set()
        self.run.traffic.item = item.id
        if self.run.copy:
            self.run.copy.traffic.item = item.id
        self._blame.item_began = time.monotonic()
        self.history.begin(item)
        # So that an item which is tried again fails again.
        self._reported = {key: finding for key, finding in self._reported.items() if finding.item != item.id}

    def take(self) -> Update:
        update, self._update = self._update, Update()
        if self.setup.run.facts != self._facts:
            self._facts = self.setup.run.facts.model_copy(deep=True)
            update.facts = self.run.redactor.record(self._facts)
        return update

    @property
    def has_failed(self) -> bool:
        return bool(self._broken)

    def obstacle(self) -> Ending | None:
        """Return why the item that has begun cannot run."""
        if self.run.facts.unavailable:
            return "skipped", self.run.facts.unavailable
        if self.setup.has_failed:
            return "blocked", _BLOCKERS["setup"]
        earlier = [stage for stage in STAGES[: STAGES.index(self._item.layer)] if stage in self._broken]
        return ("blocked", _BLOCKERS[earlier[0]]) if earlier and not self._policy.keep_going else None

    async def set_up(self) -> None:
        """Take the steps of set-up that the item needs, unless it cannot run anyway."""
        if self.run is not self.setup.run:
            return
        if not self.obstacle():
            await self.setup.build()
        if not self.obstacle() and self._item.layer != "layer1":
            await self.setup.start()

    async def perform(self, planned: Planned) -> None:
        """Run the item that has begun: a built-in one, or a user's check."""
        item = self._item
        await self.set_up()
        if obstacle := self.obstacle():
            return self.record(*obstacle)
        if planned.rule.needs_model and self.run.options.spares_the_model:
            return self.record("deselected", Spared.REASON)
        checked, entry = (
            planned.rule,
            _entries(TargetView(self.run), planned.rule.id)[planned.position] if planned.rule.each else None,
        )
        is_declared = checked.each and item.layer == "layer2" and checked.phase != Phase.SDK_CLIENTS
        if not checked.is_users:
            self._phases[item.id] = checked.phase
        began = time.monotonic()
        outcomes = await (self._watch(checked) if checked.kind == "watch" else self._check(checked, entry))
        best = min(outcomes, key=lambda ending: ("blocked", "deselected", "passed", "skipped").index(ending[0]))
        if is_declared and best[0] == "skipped" and not self.run.facts.unavailable:
            best = self._never_judged(planned, best[1])
        elif best[0] == "passed" and self._fault:
            best = "blocked", "what it found has been reported with an earlier item"
        return await self.conclude(*best, seconds=time.monotonic() - began)

    def _never_judged(self, planned: Planned, reason: str) -> Ending:
        """To put up with deaths or silences is not to put up with a declared result that never came."""
        fault = self._fault or Problem(message=f"{planned.label} was not judged: {reason}")
        if RULES[fault.check or planned.rule.id].blames_server and not self._effects() & _DENIALS:
            self.report(replace(fault, check=None, severity=None, subject=planned.label, waivable=False), planned.rule.id)
        return "blocked", fault.message

    async def admit(self) -> bool:
        """Make the server ready for a user's test. If it cannot run, record why."""
        await self.set_up()
        obstacle = self.obstacle()
        if not obstacle and self._item.layer != "layer1" and not await self._connect():
            obstacle = "blocked", "the handshake failed"
        if obstacle:
            self.record(*obstacle)
        return not obstacle

    async def _connect(self) -> bool:
        outcomes: list[Ending] = []
        async with self.attempt("handshake.completes", outcomes):
            await revisions.connect(self.run)
        return outcomes[0][0] == "passed"

    async def _watch(self, watcher: Rule) -> list[Ending]:
        await self._connect()
        self._report_sightings(watcher)
        self._revisions_used = set(self._watchers.applied.get(watcher.id, ()))
        return [("passed", "") if watcher.id in self._watchers.applied else ("skipped", "no traffic that it concerns")]

    async def _check(self, checked: Rule, entry: object) -> list[Ending]:
        outcomes: list[Ending] = []
        revisions = [""]
        if checked.layer != "layer1":
            if not await self._connect():
                return [("blocked", "the handshake failed")]
            revisions = self._revisions(checked)
            if self.run.target.explores and Phase.ORDINARY <= checked.phase < Phase.EXPLORING and checked.layer == "layer2":
                start_early(TargetView(self.run))
        self._revisions_used.clear()
        for revision in revisions:
            async with self.attempt(checked.id, outcomes, revision):
                with self.run.permissions.for_the_user() if checked.is_users else nullcontext():
                    await self._ask(checked, Probe(self.run, revision) if revision else TargetView(self.run), entry, revision)
        for revision in revisions if checked.repeats_held_back_calls and not self._effects() & _DENIALS else []:
            real = Probe(self.run, revision)
            async with self.attempt(checked.id, outcomes, revision), where_held_back_calls_repeat(real) as copy:
                await self._ask(checked, copy, entry, revision)
        # A check that runs once may use any client, so there its traffic tells more than its probe.
        if checked.revisions or not self._revisions_used:
            self._revisions_used = {one for one, ending in zip(cycle(revisions), outcomes) if ending[0] == "passed"}
        return outcomes or [("skipped", "it concerns a revision or transport that the server does not speak")]

    async def _ask(self, checked: Rule, target: TargetView, entry: object, revision: str) -> None:
        assert checked.function
        async for problem in checked.function(target, *([entry] if checked.each else [])):
            finding = self.report(problem, checked.id, revision)
            if finding and finding.effect in _DENIALS and finding.item != self._item.id:
                self._fault = problem

    def _revisions(self, checked: Rule) -> list[str]:
        spoken = self.run.sessions.spoken if self.run.backend.transport in checked.transports else []
        fitting = [revision for revision in spoken if revision in (checked.revisions or spoken)]
        return fitting[:1] if checked.revisions is None or checked.newest_only else fitting

    @asynccontextmanager
    async def attempt(self, check: str, outcomes: list[Ending], revision: str = "") -> AsyncIterator[None]:
        """Run a part of an item. Whatever ends it is reported, and how it ended is added to `outcomes`."""
        ending: Ending = "skipped", "a fault ended it"
        with self._explaining(check, revision):
            try:
                yield
                ending = "passed", ""
            except NotInFull as reason:
                ending = "deselected", str(reason)
            except NotApplicable as reason:
                ending = "skipped", str(reason)
            except Blocked as reason:
                ending = "blocked", str(reason)
        outcomes.append(ending)

    @contextmanager
    def _explaining(self, check: str, revision: str = "") -> Iterator[None]:
        try:
            yield
        except Found as found:
            self.report(found.problem, check, revision)
            self._fault = found.problem
        except BuildFailed as failure:
            self.report(problem_of(failure, check), check)
        except Unavailable as lack:
            self.setup.note_failure(NotRunning.because_of(lack, CAN_TEST if self._item.layer == "layer1" else CAN_START))
        except Exception as error:
            self.report(_crash(check, error), check, revision)

    def report(self, problem: Problem, check: str, revision: str = "", provoked_by: str = "") -> Finding | None:
        """Turn a problem into its finding, which an earlier item may have made."""
        phase = self._phases.get(provoked_by or self._item.id)
        is_probe = bool(phase and phase.is_probing)
        if self._latest and RULES[problem.check or check].layer == "layer2" and problem.evidence == Evidence():
            problem = replace(problem, evidence=evidence(self._latest))
        reconsidered = self._blame.reconsidered(problem, RULES[problem.check or check], self.run, is_probe=is_probe)
        if reconsidered is None or reconsidered.check != problem.check:
            excused = Accepted(target=self.run.name, check=problem.check or check, subject=problem.subject).title
            if excused not in self.run.facts.excused and len(self.run.facts.excused) < _MOST_FINDINGS:
                self.run.facts.excused.append(excused)
        if reconsidered is None:
            return None
        problem = reconsidered
        broken = RULES[problem.check or check]
        self.run.broken_rules.setdefault(broken.id, set()).add(problem.subject)
        if problem.waivable and is_ignored(broken, self.run.settings):
            return None
        if broken.id in (NO_BUG, TEST_PASSES, TEST_RUNS):
            broken = replace(broken, layer=self._item.layer)
        # The same finding on another revision, or from another item, is not one more.
        seen = self._seen[broken.id]
        if len(seen) < _MOST_FINDINGS:
            seen.add((problem.subject, problem.severity, problem.message))
        if (problem.subject, problem.severity, problem.message) not in seen:
            # Of its own subject, so that a baseline of the first ones does not hide the rest.
            message = f"there are more than {_MOST_FINDINGS} findings of this check, and the rest are left out"
            problem = Problem(subject="the rest", message=message, severity=problem.severity)
        finding = finding_of(problem, broken, self.run, self._policy)
        first = self._reported.setdefault((finding.check, finding.subject, finding.severity, finding.message), finding)
        if revision and revision not in first.evidence.revisions:
            first.evidence.revisions.append(revision)
        if first is finding:
            finding.item, finding.from_probe = self._item.id, is_probe
            if provoked_by and phase is Phase.CONDITIONS:
                # What a server sends wrongly only after a condition follows from that condition.
                finding.rank = max(finding.rank, Rank.CONSEQUENCE + 1)
            # The baseline would hide a finding that it accepts, and without it the accepted ones would hide any other.
            rerun = self._policy.rerun(self._needed_items(provoked_by or self._item.id), finding.effect != "accepted")
            finding.rerun = self.run.redactor.text(rerun)
            finding.provoked_by = provoked_by
            self._update.findings.append(finding)
            if finding.effect in _DENIALS:
                self._broken.add(finding.layer)
        return first

    def _report_on_the_way(self, problem: Problem) -> None:
        self.report(problem, self._item.check)

    def _needed_items(self, provoker: str) -> list[str]:
        return list(dict.fromkeys([*self.history.before(provoker), provoker, self._item.id]))

    def _report_sightings(self, watcher: Rule) -> None:
        for sighting in self._watchers.take(watcher):
            self.report(sighting.problem, watcher.id, provoked_by=sighting.item)

    async def conclude(self, outcome: Outcome, reason: str = "", seconds: float = 0) -> None:
        """End the item, with what else has come to light while it ran."""
        await diagnosis.notice_deaths(self.run)
        if self.run.copy:
            await diagnosis.notice_deaths(self.run.copy)
        if self._item.layer == "layer3":
            for watcher in self._watchers.rules:
                self._report_sightings(watcher)
        self.record(outcome, reason, seconds)

    def _effects(self) -> set[Effect]:
        """Return the effects of the running item's findings."""
        return {finding.effect for finding in self._update.findings if finding.layer != "setup"}

    def record(self, outcome: Outcome, reason: str = "", seconds: float = 0) -> None:
        if (effects := self._effects()) & _DENIALS:
            outcome, reason = "failed" if "fails" in effects else "error", ""
        elif self.run.facts.unavailable:
            outcome, reason = "skipped", self.run.facts.unavailable
        changes = {"outcome": outcome, "reason": clip(self.run.redactor.text(reason)), "seconds": round(seconds, 4)}
        revisions = sorted(self._revisions_used.intersection(ALL)) if outcome in ("passed", "failed") else []
        self._update.items.append(self._item.model_copy(update={**changes, "revisions": revisions}))


@per_target
def _entries(target: TargetView, check: str) -> list[object]:
    """Return the declared calls, reads or the like. They are looked up late, because a fixture's values and {tmp} change them."""
    each = RULES[check].each
    assert each
    return list(each(target.settings).values())


def _crash(check: str, error: Exception) -> Problem:
    problem = own_bug(check, error)
    if not (check in RULES and RULES[check].is_users):
        return problem
    if isinstance(error, AssertionError):
        return Problem(actual=problem.actual, evidence=problem.evidence)
    return replace(problem, check=TEST_RUNS, message=f"your check {check} raised an exception", hint="")

"""The target that is being tested, with the fixtures that its settings name."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack

import pytest

from mcp_layers.config.mistakes import BadConfig
from mcp_layers.engine.layer3.neighbours import of_a_neighbour
from mcp_layers.engine.registry import Rule
from mcp_layers.engine.runner import Runner
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.user_code import FIXTURE, MODEL_FIXTURE
from mcp_layers.model.problem import Found, Problem
from mcp_layers.model.result import Item
from mcp_layers.plugin import pytest_internals
from mcp_layers.plugin.collection import needs_model
from mcp_layers.plugin.configured_fixtures import ConfiguredFixtures, FixtureFailed
from mcp_layers.plugin.event_loop import EventLoop
from mcp_layers.plugin.invocation import Invocation, learn_secrets
from mcp_layers.plugin.nodes import MEMBERSHIP
from mcp_layers.runtime.backend import Unavailable, Workspace

_NOT_FOR_NEIGHBOURS: dict[str, object] = {"revision": None, "allow": [], "allow_read_only": False}


class CurrentTarget:
    def __init__(
        self,
        name: str,
        invocation: Invocation,
        loop: EventLoop,
        workspace: Workspace,
        watching: Iterable[Rule],
        with_unit_tests: bool,
        is_neighbour: bool = False,
    ) -> None:
        self._invocation, self._loop = invocation, loop
        settings, model = invocation.settings.targets[name], invocation.settings.model
        # The command line's word on these was about the target that is being judged.
        options = invocation.options.model_copy(update=_NOT_FOR_NEIGHBOURS) if is_neighbour else invocation.options
        self._shared = TargetRun(name, settings, options, workspace, with_unit_tests=with_unit_tests)
        self._shared.model = model
        self.runner = Runner(self._shared, invocation.policy, watching)
        learn_secrets(self.run.redactor, settings, model)
        for value in invocation.headers.values():
            self.run.redactor.add(value)
        self._fixtures = ConfiguredFixtures()
        self._fresh: tuple[ConfiguredFixtures, ExitStack] | None = None
        """While a test has a server of its own: its back end, and what undoes the rest."""
        self._awaits_fixture = settings.fixture is not None
        self._neighbours: list[CurrentTarget] = []
        self._awaits_model = bool(model and model.fixture and invocation.options.model in ("live", "record"))
        if not settings.fixture:
            self.run.facts.unavailable = invocation.configuration.unset("targets", name)

    @property
    def run(self) -> TargetRun:
        return self.runner.run

    def begin_fresh(self, request: pytest.FixtureRequest) -> None:
        """Give the test a server, a {tmp} and a back end of its own, until `end_fresh`."""
        settings, facts = self._invocation.settings.targets[self.run.name], self.run.facts
        has_own_back_end = settings.fixture and pytest_internals.fixture_scope(request, settings.fixture) in ("function", None)
        if not (settings.launched or has_own_back_end):
            pytest.skip(f"mcp_fresh needs a server that we start, and {self.run.name} is one that is already running")
        if has_own_back_end or not settings.fixture:
            self.runner.history.stands_apart(request.node.nodeid)
        self._loop.call(self.runner.turn_to(self._shared.another(settings)))
        self._fresh = ConfiguredFixtures(), (undo := ExitStack())
        undo.enter_context(self._fixtures.set_aside())
        undo.callback(setattr, self, "_awaits_fixture", self._awaits_fixture)
        self._awaits_fixture = settings.fixture is not None
        # The report goes on describing the shared server.
        undo.callback(facts.server.update, dict(facts.server))
        if facts.revisions:
            undo.callback(setattr, facts, "revisions", dict(facts.revisions))

    def end_fresh(self) -> list[Problem]:
        if not self._fresh:
            return []
        (fixtures, undo), self._fresh = self._fresh, None
        with undo:
            try:
                self._loop.call(self.runner.turn_back())
            finally:
                problems = fixtures.release()
        return problems

    def prepare(self, request: pytest.FixtureRequest) -> None:
        """Get the fixtures that the item needs. They run on pytest's thread."""
        member = request.node.stash[MEMBERSHIP]
        if member.layer != "layer1" or self._invocation.configuration.builds_from_variables(self.run.name):
            self._get_back_end(request)
        self._get_model(request)
        in_company = needs_model(request.node) or (member.planned and member.planned.rule.id.startswith("alongside."))
        for name in self.run.settings.alongside if in_company and not self.runner.obstacle() else ():
            if name not in (self.run.name, *self.run.neighbours):
                self.run.neighbours[name] = self._start_neighbour(name, request)

    def _start_neighbour(self, name: str, request: pytest.FixtureRequest) -> TargetRun | Problem:
        """It is set up as for a test, and is not judged."""
        neighbour = CurrentTarget(
            name, self._invocation, self._loop, self.run.workspace, (), with_unit_tests=False, is_neighbour=True
        )
        self._neighbours.append(neighbour)
        run, runner = neighbour.run, neighbour.runner
        # Its secrets may now show in this target's findings.
        run.redactor = self.run.redactor
        learn_secrets(run.redactor, run.settings, None)
        runner.begin(Item(id=request.node.nodeid, check="", layer="layer2"))
        neighbour._get_back_end(request)
        if self._loop.call(runner.admit()) or (run.facts.unavailable and run.settings.optional):
            run.report = lambda problem: self.run.report(of_a_neighbour(name, problem))
            return run
        for fault in sorted(runner.take().findings, key=lambda finding: finding.rank):
            return Problem(message=fault.message, expected=fault.expected, actual=fault.actual, evidence=fault.evidence)
        return Problem(message=run.facts.unavailable or "the handshake failed")

    def _get_back_end(self, request: pytest.FixtureRequest) -> None:
        if self._awaits_fixture and not self.runner.obstacle():
            self._awaits_fixture = False
            given = _outcome_of(self._fresh[0] if self._fresh else self._fixtures, request, str(self.run.settings.fixture))
            self._loop.call(self.runner.step("start", FIXTURE, lambda: self._apply(given)))

    def _get_model(self, request: pytest.FixtureRequest) -> None:
        if self._awaits_model and needs_model(request.node) and not self.runner.obstacle():
            self._awaits_model = False
            given = _outcome_of(self._fixtures, request, str(self.run.model and self.run.model.fixture))
            if isinstance(given, FixtureFailed):
                self.runner.report(given.problem, MODEL_FIXTURE)
            elif given is None:
                self.runner.report(Problem(message="the fixture of [model] returns nothing"), MODEL_FIXTURE)
            else:
                self.run.chat_model = self._shared.chat_model = given

    async def _apply(self, given: object) -> None:
        run, configuration = self.run, self._invocation.configuration
        name = str(run.settings.fixture)
        if isinstance(given, FixtureFailed):
            optional = given.skipped and run.settings.optional
            raise Unavailable(f"{given}: {given.problem.actual}") if optional else Found(given.problem)
        if not isinstance(given, Mapping | None):
            message = f"the fixture {name} gives a {type(given).__name__}"
            raise Found(Problem(subject=name, message=message, expected='values for ${NAME}, such as {"DB_URL": url}, or None'))
        values = {str(key): str(value) for key, value in (given or {}).items()}
        run.redactor.learn(values)
        if unset := configuration.unset("targets", run.name, values=values):
            message = f"{unset}, and the fixture {name} does not give it"
            raise Unavailable(message) if run.settings.optional else Found(Problem(subject=name, message=message))
        try:
            settings = configuration.target(run.name, values)
        except BadConfig as mistake:
            raise Found(
                Problem(subject=name, message=f"the values of the fixture {name} do not fit", actual=str(mistake))
            ) from None
        learn_secrets(run.redactor, settings, None)
        await self.runner.change_settings(settings)

    def close(self) -> list[Problem]:
        """The server goes first, and then its back end."""
        problems = self.end_fresh()
        try:
            self._loop.call(self.run.close())
            while self._neighbours:
                problems += self._neighbours.pop().close()
        finally:
            problems += self._fixtures.release()
        return problems


def _outcome_of(fixtures: ConfiguredFixtures, request: pytest.FixtureRequest, name: str) -> object:
    try:
        return fixtures.get(request, name)
    except FixtureFailed as failure:
        return failure

"""The target that is being tested, with the fixtures that its settings name, its neighbours and its fresh servers."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace

import pytest

from mcp_layers.engine.layer3.neighbours import of_a_neighbour
from mcp_layers.engine.registry import Rule
from mcp_layers.engine.runner import Runner
from mcp_layers.engine.running import NotRunning, running
from mcp_layers.engine.target import ConfiguredTarget, Neighbour, TargetRun
from mcp_layers.engine.user_code import FIXTURE, MODEL_FIXTURE
from mcp_layers.model.problem import Problem
from mcp_layers.plugin import pytest_internals
from mcp_layers.plugin.configured_fixtures import ConfiguredFixtures, FixtureFailed
from mcp_layers.plugin.configured_targets import configured, with_variables
from mcp_layers.plugin.event_loop import EventLoop
from mcp_layers.plugin.extra_work import needs_model
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.nodes import MEMBERSHIP

_NOT_FOR_NEIGHBOURS: dict[str, object] = {"revision": None, "allow": [], "allow_read_only": False, "coverage": False}
"""What the command line says of these is about the target that is being judged."""


class CurrentTarget:
    def __init__(self, target: ConfiguredTarget, invocation: Invocation, loop: EventLoop, watching: Iterable[Rule]) -> None:
        self._target, self._invocation, self._loop = target, invocation, loop
        self.runner = Runner(target, invocation.policy, watching)
        self._shared = self.runner.run
        self._fixtures = ConfiguredFixtures()
        self._neighbours = ExitStack()
        self._fresh = ExitStack()
        """Ends the server and the back end that the running test has to itself."""
        self._failed_teardowns: list[Problem] = []
        self._awaits_model = bool(target.model and target.model.fixture and target.options.model in ("live", "record"))
        if not target.settings.fixture:
            self.run.facts.unavailable = invocation.configuration.unset("targets", target.name)

    @property
    def run(self) -> TargetRun:
        return self.runner.run

    def prepare(self, request: pytest.FixtureRequest, *, fresh: bool = False) -> None:
        """Get the fixtures and the neighbours that the item needs. A `fresh` test gets a server of its own, until `end_fresh`."""
        member = request.node.stash[MEMBERSHIP]
        if fresh:
            self._begin_fresh(request)
        elif member.layer != "layer1" or self._invocation.configuration.builds_from_variables(self.run.name):
            self._get_back_end(request)
        self._get_model(request)
        in_company = needs_model(request.node) or (member.planned and member.planned.rule.id.startswith("alongside."))
        if in_company and not self.runner.obstacle():
            for name in self.run.settings.alongside:
                if name not in (self.run.name, *self.run.neighbours):
                    self.run.neighbours[name] = self._start_neighbour(name, request)

    def _get_back_end(self, request: pytest.FixtureRequest) -> None:
        setup = self.runner.setup
        if self._target.settings.fixture and not setup.has_tried(FIXTURE) and not self.runner.obstacle():
            with setup.step(FIXTURE):
                target = with_variables(self._target, self._invocation.configuration, self._fixtures, request)
                self._loop.call(setup.change_settings(target.settings))

    def _get_model(self, request: pytest.FixtureRequest) -> None:
        if not (self._awaits_model and needs_model(request.node)) or self.runner.obstacle():
            return
        self._awaits_model = False
        try:
            model = self._fixtures.get(request, str(self.run.model and self.run.model.fixture))
        except FixtureFailed as failure:
            self.runner.report(failure.problem, MODEL_FIXTURE)
            return
        if model is None:
            self.runner.report(Problem(message="the fixture of [model] returns nothing"), MODEL_FIXTURE)
        self.run.chat_model = self._shared.chat_model = model

    def _start_neighbour(self, name: str, request: pytest.FixtureRequest) -> Neighbour:
        def report(problem: Problem) -> None:
            self.run.report(of_a_neighbour(name, problem))

        # It shares the redactor, because its secrets may now show in this target's findings.
        target = configured(name, self._invocation, self._target.workspace, self._target.redactor)
        target = replace(target, options=target.options.model_copy(update=_NOT_FOR_NEIGHBOURS))
        try:
            target = self._with_own_back_end(target, self._neighbours, request)
            return self._neighbours.enter_context(self._loop.entered(running(target, report=report)))
        except NotRunning as failure:
            return str(failure) if failure.machine_lacks_something and target.settings.optional else failure.problem

    def can_be_fresh(self, request: pytest.FixtureRequest) -> bool:
        """A server that is already running is fresh only if a fixture starts one for each test."""
        return self._target.settings.launched or self._fixture_is_for_one_test(request)

    def _fixture_is_for_one_test(self, request: pytest.FixtureRequest) -> bool:
        name = self._target.settings.fixture
        return name is not None and pytest_internals.fixture_scope(request, name) in ("function", None)

    def _begin_fresh(self, request: pytest.FixtureRequest) -> None:
        if self._fixture_is_for_one_test(request) or not self._target.settings.fixture:
            self.runner.history.stands_apart(request.node.nodeid)
        self._fresh.enter_context(self._fixtures.set_aside())
        with self.runner.setup.fresh_start():
            target = self._with_own_back_end(self._target, self._fresh, request)
            self._fresh.enter_context(self._loop.entered(self.runner.on_a_fresh_server(target)))

    def _with_own_back_end(self, target: ConfiguredTarget, until: ExitStack, request: pytest.FixtureRequest) -> ConfiguredTarget:
        """Run the target's fixture, and tear it down when the stack is closed."""
        fixtures = ConfiguredFixtures()
        until.callback(lambda: self._failed_teardowns.extend(fixtures.release()))
        return with_variables(target, self._invocation.configuration, fixtures, request)

    def end_fresh(self) -> list[Problem]:
        """Go back to the shared server, and return what went wrong in the teardown of fixtures."""
        self._fresh.close()
        problems, self._failed_teardowns = self._failed_teardowns, []
        return problems

    def close(self) -> list[Problem]:
        """Stop each server before its back end, and return what went wrong in the teardown of fixtures."""
        try:
            with self._neighbours:
                self._fresh.close()
                self._loop.call(self._shared.close())
        finally:
            self._failed_teardowns += self._fixtures.release()
        return self._failed_teardowns

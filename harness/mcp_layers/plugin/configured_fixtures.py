"""The fixtures that a configuration names. Whatever their scope, they last as long as their target."""

import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import pytest

from mcp_layers.model.problem import Problem, trace_of
from mcp_layers.model.result import Evidence
from mcp_layers.plugin.pytest_internals import finalizers_to, function_fixtures_forgotten

_ENDINGS = (Exception, pytest.fail.Exception, pytest.skip.Exception)


class FixtureFailed(Exception):
    def __init__(self, problem: Problem, *, skipped: bool = False) -> None:
        super().__init__(problem.message)
        self.problem, self.skipped = problem, skipped


class ConfiguredFixtures:
    def __init__(self) -> None:
        self._teardowns: list[tuple[str, Callable[[], object]]] = []

    def get(self, request: pytest.FixtureRequest, name: str) -> Any:
        # The session's teardowns stay pytest's.
        nodes = request.node.listchain()[1:]
        try:
            with finalizers_to(nodes, lambda teardown: self._teardowns.append((name, teardown))):
                return request.getfixturevalue(name)
        except pytest.FixtureLookupError as error:
            hint = "Define it in a conftest.py beside the configuration or above it."
            raise FixtureFailed(Problem(subject=name, message=f"there is no fixture {error.argname}", hint=hint)) from None
        except _ENDINGS as error:
            skipped = isinstance(error, pytest.skip.Exception)
            raise FixtureFailed(_problem(name, "skips" if skipped else "fails", error), skipped=skipped) from None

    def set_aside(self) -> AbstractContextManager[None]:
        """Meanwhile, whoever asks for one of function scope gets another instance of it."""
        return function_fixtures_forgotten([teardown for _, teardown in self._teardowns])

    def release(self) -> list[Problem]:
        problems = []
        while self._teardowns:
            name, teardown = self._teardowns.pop()
            try:
                teardown()
            except _ENDINGS as error:
                problems.append(_problem(name, "fails in its teardown", error))
        return problems


def _problem(name: str, what: str, error: BaseException) -> Problem:
    return Problem(
        subject=name,
        message=f"the fixture {name} {what}",
        actual="".join(traceback.format_exception_only(error)).strip(),
        evidence=Evidence(detail=trace_of(error)),
    )

"""Makes a target that the engine can start from the command line, the configuration and the target's fixture."""

import os
from collections.abc import Mapping
from dataclasses import replace

import pytest

from mcp_layers.config.load import Configuration
from mcp_layers.config.mistakes import BadConfig
from mcp_layers.engine.call_secrets import learn_declared
from mcp_layers.engine.running import CAN_START, NotRunning
from mcp_layers.engine.target import ConfiguredTarget
from mcp_layers.engine.user_code import FIXTURE
from mcp_layers.model.problem import Problem
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.settings import Model, OAuth, Target
from mcp_layers.plugin.configured_fixtures import ConfiguredFixtures, FixtureFailed
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.runtime.backend import Workspace


def configured(name: str, invocation: Invocation, workspace: Workspace, redactor: Redactor | None = None) -> ConfiguredTarget:
    """Return the target as it is before its fixture has run. The redactor learns its secrets."""
    settings, model = invocation.settings.targets[name], invocation.settings.model
    redactor = redactor or Redactor()
    learn_secrets(redactor, settings, model)
    for value in invocation.headers.values():
        redactor.add(value)
    return ConfiguredTarget(name, settings, invocation.options, workspace, redactor, model)


def with_variables(
    target: ConfiguredTarget, configuration: Configuration, fixtures: ConfiguredFixtures, request: pytest.FixtureRequest
) -> ConfiguredTarget:
    """Return the target with a value for each ${NAME}, or raise NotRunning. Its fixture runs, so call this on pytest's thread."""
    name = target.settings.fixture
    if not name:
        if unset := configuration.unset("targets", target.name):
            raise NotRunning(Problem(check=CAN_START, message=unset), machine_lacks_something=True)
        return target

    values = _values_from(name, fixtures, request)
    target.redactor.learn(values)
    if unset := configuration.unset("targets", target.name, values=values):
        problem = Problem(check=FIXTURE, subject=name, message=f"{unset}, and the fixture {name} does not give it")
        raise NotRunning(problem, machine_lacks_something=True)
    try:
        settings = configuration.target(target.name, values)
    except BadConfig as mistake:
        message = f"the values of the fixture {name} do not fit"
        raise NotRunning(Problem(check=FIXTURE, subject=name, message=message, actual=str(mistake))) from None
    learn_secrets(target.redactor, settings, None)
    return replace(target, settings=settings)


def _values_from(name: str, fixtures: ConfiguredFixtures, request: pytest.FixtureRequest) -> dict[str, str]:
    try:
        given = fixtures.get(request, name)
    except FixtureFailed as failure:
        raise NotRunning(replace(failure.problem, check=FIXTURE), machine_lacks_something=failure.skipped) from None
    if not isinstance(given, Mapping | None):
        message = f"the fixture {name} gives a {type(given).__name__}"
        expected = 'values for ${NAME}, such as {"DB_URL": url}, or None'
        raise NotRunning(Problem(check=FIXTURE, subject=name, message=message, expected=expected))
    return {str(key): str(value) for key, value in (given or {}).items()}


def learn_secrets(redactor: Redactor, target: Target, model: Model | None) -> None:
    for values in (
        os.environ,
        target.env,
        target.headers,
        target.unit.env if target.unit else {},
        model.headers if model else {},
    ):
        redactor.learn(values)
    builds = [part if isinstance(part, list) else [part] for part in target.build or ()]
    unit = target.unit.command if target.unit else None
    redactor.learn_arguments([*(target.command or ()), *target.args, *target.maven_args, *target.gradle_args, *(unit or ())])
    redactor.learn_arguments([word for command in builds for word in command])
    redactor.learn_url(target.url or "")
    learn_declared(redactor, target)
    if isinstance(target.oauth, OAuth):
        redactor.add(target.oauth.client_secret or "")
    if model:
        redactor.learn_url(model.base_url or "")
        redactor.add(model.api_key or "")

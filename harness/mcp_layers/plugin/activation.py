"""Registers the plugin's parts, once a configuration has been found.

Collection and Execution work where the tests run, and Verdicts where the user is. Without xdist that is one process.
"""

import os
import re
from pathlib import Path

import pytest

from mcp_layers.config.mistakes import BadConfig
from mcp_layers.engine.registry import RULES
from mcp_layers.options import any_is_given
from mcp_layers.plugin import client_fixtures, libraries, marks, parallel, quiet, speed, target_fixture, upstream_fixture
from mcp_layers.plugin.collection import Collection, names_places
from mcp_layers.plugin.execution import Execution
from mcp_layers.plugin.invocation import Invocation
from mcp_layers.plugin.logging_in import LoggingIn
from mcp_layers.plugin.serving import Serving
from mcp_layers.plugin.verdicts import Verdicts, remove_reports
from mcp_layers.report.files import BadFile
from mcp_layers.report.text import lines

_NEGATED = re.compile(r"\bnot\b\s*(?:\((?:[^()]|\([^()]*\))*\)|\w+)")
_RUNS_NOTHING = (
    "collectonly",
    "showfixtures",
    "show_fixtures_per_test",
    "setuponly",
    "setupplan",
    "markers",
    "help",
    "cacheshow",
)


def activate(config: pytest.Config, path: Path | None) -> None:
    option, register = config.option, config.pluginmanager.register
    worker = getattr(config, "workerinput", None)
    gives_a_verdict = worker is None and not option.mcp_serve and not any(getattr(option, name, None) for name in _RUNS_NOTHING)
    must_judge = _asks_for_layers(config)
    if gives_a_verdict and (must_judge or not _selects_some_tests(config, path)):
        # This comes before anything can go wrong, so that an earlier green report does not outlive this run.
        remove_reports(config)
    marks.register(config)
    config.add_cleanup(_forget_conftest_checks)
    try:
        invocation = Invocation(config, path)
    except (BadConfig, BadFile) as mistake:
        raise pytest.UsageError("\n".join(lines(str(mistake)))) from None
    collection = Collection(invocation)
    execution = Execution(invocation, collection)
    if worker is not None:
        # It is registered before Collection, whose hooks then run first.
        register(parallel.Worker(invocation, worker["mcp_layers"]), "mcp-layers-worker")
    register(collection, "mcp-layers-collection")
    register(collection.left_out, "mcp-layers-left-out")
    register(execution, "mcp-layers-execution")
    register(target_fixture, "mcp-layers-target-fixture")
    register(client_fixtures, "mcp-layers-client-fixtures")
    register(upstream_fixture, "mcp-layers-upstream-fixture")
    register(libraries, "mcp-layers-libraries")
    register(speed.BackgroundImports(invocation, lambda: execution.target.runner), "mcp-layers-background-imports")
    if option.mcp_only:
        register(speed.QuickExit(), "mcp-layers-quick-exit")
    if option.mcp_login:
        register(LoggingIn(invocation, execution, int(option.mcp_serve)), "mcp-layers-logging-in")
    elif option.mcp_serve:
        register(Serving(invocation, execution, int(option.mcp_serve)), "mcp-layers-serving")
    verdicts = Verdicts(invocation, collection, must_judge=must_judge)
    if gives_a_verdict:
        register(verdicts, "mcp-layers-verdicts")
    if option.mcp_only and (gives_a_verdict or worker):
        quiet.take_over(config, verdicts, execution.progress)
    if worker is None and getattr(option, "dist", "no") != "no" and option.tx and not option.collectonly:
        register(parallel.Controller(config, verdicts), "mcp-layers-controller")


def _asks_for_layers(config: pytest.Config) -> bool:
    """Whether one of our options is given, or `-m` names a layer without a `not` before it."""
    if any_is_given(config.option):
        return True
    return bool(re.search(r"\blayer[123]\b", _NEGATED.sub("", config.option.markexpr)))


def _selects_some_tests(config: pytest.Config, path: Path | None) -> bool:
    """Whether `-m`, `-k` or a path may leave out all of the built-in checks."""
    if config.option.markexpr or config.option.keyword:
        return True
    places = [os.path.abspath(config.invocation_params.dir / place) for place in config.args]
    includes_the_configuration = path is not None and any(map(path.is_relative_to, places))
    return names_places(config) and not includes_the_configuration


def _forget_conftest_checks() -> None:
    """A later run in this process imports its conftest.py anew, and may be another project's."""
    for id in [id for id, rule in RULES.items() if rule.function and rule.function.__module__ == "conftest"]:
        del RULES[id]

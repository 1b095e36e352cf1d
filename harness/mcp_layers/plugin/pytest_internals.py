"""Everything that we use of pytest and its plugins beyond their public API. pyproject.toml bounds their versions for it.

The pytest of a server's own environment imports this too, so it needs nothing but pytest, and runs on older Pythons.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest


def fixture_function(test: pytest.Item, name: str) -> Callable[..., Any] | None:
    """What gives the test this fixture, if anything does."""
    info = getattr(test, "_fixtureinfo", None)
    definitions = info.name2fixturedefs.get(name) if info else None
    return definitions[-1].func if definitions else None


def parameters(test: pytest.Item) -> dict[str, object]:
    return dict(test.callspec.params) if hasattr(test, "callspec") else {}


def set_up_fixtures(test: pytest.Function, names: list[str]) -> None:
    """Have pytest set up just these for the test, in this order."""
    test.fixturenames = list(dict.fromkeys(names))


def crash_message(report: pytest.TestReport) -> str:
    """The line that pytest's short summary gives for a failure."""
    return str(getattr(getattr(report.longrepr, "reprcrash", None), "message", ""))


@contextmanager
def finalizers_to(nodes: list[Any], take: Callable[[Callable[[], object]], None]) -> Iterator[None]:
    """pytest hands a fixture's teardown to the node of its scope. Meanwhile, `take` gets those of these nodes."""
    for node in nodes:
        node.addfinalizer = take
    try:
        yield
    finally:
        for node in nodes:
            del node.addfinalizer


def fixture_scope(request: pytest.FixtureRequest, name: str) -> str | None:
    definitions = request._fixturemanager.getfixturedefs(name, request.node)
    return definitions[-1].scope if definitions else None


@contextmanager
def function_fixtures_forgotten(teardowns: list[Any]) -> Iterator[None]:
    """Of the fixtures whose teardowns `finalizers_to` has taken, those of function scope are meanwhile set up anew."""
    owners = [getattr(getattr(teardown, "func", None), "__self__", None) for teardown in teardowns]
    held: list[Any] = [one for one in owners if isinstance(one, pytest.FixtureDef) and one.scope == "function"]
    states = {one: (one.cached_result, one._finalizers) for one in held}
    for one in held:
        one.cached_result, one._finalizers = None, []
    try:
        yield
    finally:
        for one, state in states.items():
            one.cached_result, one._finalizers = state


class ModuleWithoutFile(pytest.Module):
    def _getobj(self) -> object:
        # Plugins and conftests look at `item.module`.
        return type(pytest)(self.name)


def filter_plugins(manager: pytest.PytestPluginManager, wanted: Callable[[str], bool]) -> None:
    """Of the plugins that `-p` and `pytest_plugins` name, import only those that are wanted."""
    load = manager.import_plugin

    def import_plugin(modname: str, consider_entry_points: bool = False) -> None:
        if wanted(modname):
            load(modname, consider_entry_points)

    manager.import_plugin = import_plugin  # type: ignore[method-assign]


def failed_conftest(error: BaseException) -> Path | None:
    from _pytest.config import ConftestImportFailure

    return error.path if isinstance(error, ConftestImportFailure) else None


def keep_group_names(config: pytest.Config) -> None:
    """Have an xdist worker tell the controller each item's group, as it does under --dist=loadgroup."""
    config.option.loadgroup = True

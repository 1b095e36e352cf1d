"""Everything that we use of pytest and its plugins beyond their public API. pyproject.toml bounds their versions for it.

The pytest of a server's own environment imports this too, so it needs nothing but pytest, and runs on older Pythons.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest


def fixture_function(test: pytest.Item, name: str) -> Callable[..., Any] | None:
    """Return the function that gives the test this fixture, if anything does."""
    info = getattr(test, "_fixtureinfo", None)
    definitions = info.name2fixturedefs.get(name) if info else None
    return definitions[-1].func if definitions else None


def parameters(test: pytest.Item) -> dict[str, object]:
    return dict(test.callspec.params) if hasattr(test, "callspec") else {}


def set_up_fixtures(test: pytest.Function, names: list[str]) -> None:
    """Have pytest set up just these for the test, in this order."""
    test.fixturenames = list(dict.fromkeys(names))


def crash_message(report: pytest.TestReport) -> str:
    """Return the line that pytest's short summary gives for a failure."""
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
    """Meanwhile, set up anew each fixture of function scope whose teardown `finalizers_to` has taken."""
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
        return ModuleType(self.name)


def known_fixtures(config: pytest.Config) -> list[tuple[str, tuple[str, ...]]]:
    """Return the name and the arguments of each fixture in the plugins and conftest.py files that pytest has loaded."""
    from _pytest.fixtures import FixtureFunctionDefinition

    modules = [plugin for plugin in config.pluginmanager.get_plugins() if isinstance(plugin, ModuleType)]
    fixtures = [value for module in modules for value in vars(module).values() if type(value) is FixtureFunctionDefinition]
    return [(fixture.name, tuple(inspect.signature(fixture).parameters)) for fixture in fixtures]


def undefined_fixtures(test: pytest.Item) -> list[str]:
    """Return the fixtures that the test asks for and nothing defines."""
    names = getattr(test, "fixturenames", ())
    return [name for name in names if name != "request" and name not in parameters(test) and not fixture_function(test, name)]


def guard_imports(
    manager: pytest.PytestPluginManager,
    import_plugin: Callable[[str, Callable[[], object]], None],
    import_conftest: Callable[[Path, Callable[[], object]], object],
) -> None:
    """Send each conftest.py, and each plugin that `-p` or `pytest_plugins` names, through one of these two functions.

    They are given pytest's own way of importing it. Where `import_conftest` returns None, pytest gets an empty module.
    """
    load_plugin, load_conftest = manager.import_plugin, manager._importconftest

    def guarded_plugin(name: str, *more: Any, **options: Any) -> None:
        import_plugin(name, lambda: load_plugin(name, *more, **options))

    def guarded_conftest(path: Path, *more: Any, **options: Any) -> object:
        return import_conftest(path, lambda: load_conftest(path, *more, **options)) or ModuleType("conftest")

    vars(manager).update(import_plugin=guarded_plugin, _importconftest=guarded_conftest)


def repeat_warning_filter(config: pytest.Config, ours: str) -> None:
    """Put our filter after each of those in `filterwarnings`, which pytest applies before it calls any hook."""
    read = config.getini

    def getini(name: str) -> Any:
        return [line for theirs in read(name) for line in (theirs, ours)] if name == "filterwarnings" else read(name)

    vars(config).update(getini=getini)


def add_arguments_for_workers(config: pytest.Config, *words: str) -> None:
    """xdist starts each worker with the arguments that the controller was given."""
    config.invocation_params = replace(config.invocation_params, args=(*config.invocation_params.args, *words))


def keep_group_names(config: pytest.Config) -> None:
    """Have an xdist worker tell the controller each item's group, as it does under --dist=loadgroup."""
    config.option.loadgroup = True

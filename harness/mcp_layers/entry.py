"""What pytest loads in every project, so it is tiny: the options, and the search for a configuration."""

import contextlib
import os
import shlex
from pathlib import Path

import pytest

from mcp_layers.discovery import FILE_NAME, find_configuration
from mcp_layers.options import NESTED, OPTIONS, any_is_given

_STARTED = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # This is the first moment at which we run, and pytest can refuse to go on at any later one.
    config = pluginmanager.get_plugin("pytestconfig")
    if isinstance(config, pytest.Config):
        config.add_cleanup(lambda: _remove_reports_unless_started(config))
    _keep_our_modules_as_they_are(pluginmanager)
    group = parser.getgroup("mcp-layers", "MCP servers in three layers")
    for name, details in OPTIONS.items():
        group.addoption(f"--mcp-{name}", **details)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser) -> None:
    # We bring pytest-asyncio, which warns in every suite that leaves this unset. From 1.5, this value means the same.
    if early_config.pluginmanager.has_plugin("asyncio"):
        from pytest_asyncio import __version__

        if tuple(map(int, __version__.split(".")[:2])) >= (1, 5):
            about = "default scope of the asyncio event loop used to execute async fixtures"
            parser.addini("asyncio_default_fixture_loop_scope", about, default="fixture-scope")


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    path = None if option.mcp_command or option.mcp_url else _configuration(config)
    if not (path or option.mcp_command or option.mcp_url):
        if any_is_given(option) and not os.environ.get(NESTED):
            raise pytest.UsageError(f"there is no {FILE_NAME} here or above. `mcp-layers init` writes one")
        return
    if os.environ.get(NESTED):
        from mcp_layers.plugin.marks import NestedRun

        config.pluginmanager.register(NestedRun(), "mcp-layers-nested")
    else:
        from mcp_layers.plugin.activation import activate

        activate(config, path)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.stash[_STARTED] = True


def _remove_reports_unless_started(config: pytest.Config) -> None:
    if _STARTED in config.stash or os.environ.get(NESTED) or hasattr(config, "workerinput"):
        return
    start, words = config.invocation_params.dir, list(config.invocation_params.args)
    with contextlib.suppress(ValueError, TypeError):
        words = [*config.getini("addopts"), *shlex.split(os.environ.get("PYTEST_ADDOPTS", "")), *words]
    places = [start, *(start / word.partition("::")[0] for word in words if not word.startswith("-"))]
    if any(word.startswith("--mcp-") for word in words) or any(find_configuration([place]) for place in places):
        from mcp_layers.plugin import earlier_reports

        earlier_reports.remove(start, words, "--mcp-")


def _configuration(config: pytest.Config) -> Path | None:
    start = config.invocation_params.dir
    if config.option.mcp_config:
        return Path(os.path.abspath(start / config.option.mcp_config))
    given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    places = [Path(os.path.abspath(start / argument.partition("::")[0])) for argument in given] or [start]
    return find_configuration(places, top=config.rootpath if config.inipath else None)


def _keep_our_modules_as_they_are(pluginmanager: pytest.PytestPluginManager) -> None:
    """pytest would rewrite the asserts in all of our package, which takes seconds wherever it cannot cache the result.

    It has no public way to take that back. If these names ever go, we are only slower.
    """
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("mcp_layers")
    getattr(pluginmanager.rewrite_hook, "_marked_for_rewrite_cache", {}).clear()

"""What pytest loads in every project, so it is tiny: the options, and the search for a configuration."""

import os
from pathlib import Path

import pytest

from mcp_layers.discovery import FILE_NAME, find_configuration
from mcp_layers.options import NESTED, OPTIONS


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("mcp-layers", "MCP servers in three layers")
    for name, details in OPTIONS.items():
        group.addoption(f"--mcp-{name}", **details)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser) -> None:
    # We bring pytest-asyncio, which warns in every suite that leaves this unset. The value is its behaviour when unset.
    key = "asyncio_default_fixture_loop_scope"
    plugin = early_config.pluginmanager.get_plugin("asyncio")
    if default := getattr(plugin, "_MATCH_FIXTURE_SCOPE", None):
        parser.addini(key, "default scope of the asyncio event loop used to execute async fixtures", default=default)


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    path = None if option.mcp_command or option.mcp_url else _configuration(config)
    if not (path or option.mcp_command or option.mcp_url):
        if any(getattr(option, f"mcp_{name.replace('-', '_')}") for name in OPTIONS) and not os.environ.get(NESTED):
            raise pytest.UsageError(f"there is no {FILE_NAME} here or above. `mcp-layers init` writes one")
        return
    if os.environ.get(NESTED):
        from mcp_layers.plugin.marks import StandDown

        config.pluginmanager.register(StandDown(), "mcp-layers-nested")
    else:
        from mcp_layers.plugin.activation import activate

        activate(config, path)


def _configuration(config: pytest.Config) -> Path | None:
    start = config.invocation_params.dir
    if config.option.mcp_config:
        return Path(os.path.abspath(start / config.option.mcp_config))
    given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    places = [Path(os.path.abspath(start / argument.partition("::")[0])) for argument in given] or [start]
    return find_configuration(places, top=config.rootpath if config.inipath else None)

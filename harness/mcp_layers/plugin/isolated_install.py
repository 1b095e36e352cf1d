"""How `mcp-layers check` meets a project's pytest settings, from an install that may lack its plugins and modules."""

import contextlib
import glob
import io
import os
import shlex
import sys
from collections.abc import Generator
from importlib import metadata, util
from pathlib import Path

import pytest

from mcp_layers.plugin import pytest_internals
from mcp_layers.plugin.project_files import ProjectFiles

# A plugin that is absent leaves its keys unknown.
LENIENT = ["-o", "required_plugins=", "-o", "strict_config=false", "-W", "ignore::pytest.PytestConfigWarning"]
_NEEDED = (
    "Tests of the layers depend on it. Install pytest-mcp-layers in the project's environment, "
    "or move that conftest.py into the folder of the tests that need it."
)


def project_files(words: list[str], places: list[Path]) -> ProjectFiles:
    """As the settings that pytest finds for these arguments define them. Nothing of the project's is imported."""
    quick = ["--disable-plugin-autoload", "--assert=plain", *LENIENT]
    # Settings that pytest cannot read count as none. It says what is wrong with them if they turn out to be needed.
    for given in ([*words, *quick], ["-c", os.devnull, f"--rootdir={places[0]}", "-o", "addopts=", *quick]):
        reader = _SettingsReader()
        with contextlib.redirect_stderr(io.StringIO()), contextlib.suppress(Exception):
            pytest.main(given, plugins=[reader])
        if config := reader.config:
            listed = [path for pattern in config.getini("testpaths") for path in _expand(config.rootpath, pattern)]
            return ProjectFiles(config, [*places, *listed], reader.plugins)
    raise pytest.UsageError("pytest does not start")


def options(files: ProjectFiles, words: list[str]) -> list[str]:
    """They come last. An xdist worker reads the `-p` in `addopts` before any other, so this module must stand first there."""
    addopts = ["-p", __name__, *files.config.getini("addopts")]
    # Without the unit tests, coverage would fall short of its bound.
    if "--cov" in " ".join(addopts) and "--cov" not in " ".join(words) and util.find_spec("pytest_cov"):
        addopts.append("--no-cov")
    return ["-o", f"addopts={shlex.join(addopts)}"]


def _expand(root: Path, pattern: str) -> list[Path]:
    return [Path(os.path.abspath(root / name)) for name in glob.glob(pattern, root_dir=root, recursive=True)]


class _SettingsReader:
    def __init__(self) -> None:
        self.config: pytest.Config | None = None
        self.plugins: list[str] = []

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pytest_internals.filter_plugins(pluginmanager, self._note)

    def _note(self, plugin: str) -> bool:
        self.plugins.append(plugin)
        return False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None]:
        self.config = early_config
        raise pytest.UsageError("the settings are all that is needed")
        yield


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    """`options` names this module as a plugin, so that xdist's workers have it too."""
    pluginmanager.register(DoWithout())


class DoWithout:
    """Leaves out the plugins that are absent, their options in `addopts`, and a conftest.py that only other tests need."""

    def __init__(self) -> None:
        self._left_out: list[str] = []
        self._unusable_conftest = ""

    def pytest_addhooks(self, pluginmanager: pytest.PytestPluginManager) -> None:
        pytest_internals.filter_plugins(pluginmanager, self._is_installed)

    def _is_installed(self, plugin: str) -> bool:
        top = plugin.partition(".")[0]
        if top in sys.modules or any(map(util.find_spec, (top, f"_pytest.{top}"))):
            return True
        if metadata.entry_points(group="pytest11", name=plugin):
            return True
        self._left_out.append(plugin)
        return False

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, parser: pytest.Parser, args: list[str]
    ) -> Generator[None, object, object]:
        try:
            yield
        except Exception as error:
            conftest = pytest_internals.failed_conftest(error)
            if not conftest:
                raise
            self._unusable_conftest = f"{os.path.relpath(conftest)} cannot be imported ({error.__cause__})"
            if ProjectFiles(early_config, [conftest.parent]).concern_layers:
                if isinstance(error.__cause__, ModuleNotFoundError):
                    raise pytest.UsageError(f"{self._unusable_conftest}. {_NEEDED}") from None
                raise
        added = len(args) - len(early_config.invocation_params.args)
        unknown = {word for word in parser.parse_known_and_unknown_args(args)[1] if word.startswith("-")}
        kept, takes_value = [], False
        for word in args[:added]:
            if word in unknown or (takes_value and not word.startswith("-")):
                self._left_out.append(word)
            else:
                kept.append(word)
            takes_value = word in unknown and "=" not in word
        args[:added] = kept
        return None

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._unusable_conftest:
            terminalreporter.write_line(f"{self._unusable_conftest}, so its fixtures are left out.")
        if self._left_out:
            terminalreporter.write_line(f"Left out of pytest's settings, since it is not installed: {' '.join(self._left_out)}")

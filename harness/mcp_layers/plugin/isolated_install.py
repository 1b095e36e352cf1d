"""How `mcp-layers check` meets a project's pytest settings and tests, from an install that may lack its plugins and modules."""

import os
import shlex
import sys
from collections.abc import Callable, Generator
from pathlib import Path
from types import ModuleType

import pytest

from mcp_layers.model.problem import counted
from mcp_layers.paths import relative_name
from mcp_layers.plugin import marks, pytest_internals
from mcp_layers.plugin.text_search import TextSearch

_NO_CONFIG_WARNINGS = "ignore::pytest.PytestConfigWarning"
ARGUMENTS = [
    *("-p", "mcp_layers", "-o", "log_cli=false"),
    # A plugin that is absent leaves its keys unknown.
    *("-o", "required_plugins=", "-o", "strict_config=false", "-W", _NO_CONFIG_WARNINGS),
]
_UNEXAMINED = pytest.StashKey[dict[str, str]]()
"""The files in which pytest could not look for tests of the layers, each with the reason."""

_ADVICE = (
    "Tests of the layers depend on it. Install pytest-mcp-layers in the project's environment, "
    "or move that conftest.py into the folder of the tests that need it."
)


def note_unexamined(config: pytest.Config, path: Path, reason: str) -> None:
    name = relative_name(path, config.invocation_params.dir)
    config.stash.setdefault(_UNEXAMINED, {}).setdefault(name, reason)


def unexamined_notes(config: pytest.Config) -> list[str]:
    if _UNEXAMINED not in config.stash:
        return []
    (first, reason), *others = sorted(config.stash[_UNEXAMINED].items())
    more = f", nor in {counted(len(others), 'other file')}" if others else ""
    return [f"pytest could not look for tests of the layers in {first} ({reason}){more}."]


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    """This module is a plugin, so that xdist's workers can be given it by name."""
    config = pluginmanager.get_plugin("pytestconfig")
    assert isinstance(config, pytest.Config)
    pluginmanager.register(DoWithout(config))
    pluginmanager.register(UnitTestsStayOut())


class DoWithout:
    """Leaves out each plugin, option and conftest.py that cannot be had here, unless the layers seem to need it."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._left_out: list[str] = []
        self._broken_conftests: dict[Path, str] = {}
        self._is_collecting = False
        pytest_internals.guard_imports(config.pluginmanager, self._import_plugin, self._import_conftest)
        # After `error`, pytest's warning about a filter whose module is absent would end the run.
        pytest_internals.repeat_warning_filter(config, _NO_CONFIG_WARNINGS)

    def _import_plugin(self, name: str, load: Callable[[], object]) -> None:
        try:
            load()
        except Exception:
            if name.rpartition(".")[2] in TextSearch(self._config, [self._config.rootpath]).helper_modules:
                raise
            self._left_out.append(name)

    def _import_conftest(self, path: Path, load: Callable[[], object]) -> object:
        if self._is_below_a_broken_conftest(path):
            return None
        try:
            return load()
        except (Exception, SystemExit, pytest.skip.Exception) as error:
            cause = error.__cause__ or error
            said = f"{relative_name(path)} cannot be imported ({cause})"
            if not TextSearch(self._config, [path.parent]).finds_layers_in(path.parent):
                self._broken_conftests[path] = said
                return None
            # Before it collects, pytest has no words for a skip or an exit.
            if isinstance(cause, ModuleNotFoundError) or not (self._is_collecting or isinstance(error, Exception)):
                raise pytest.UsageError(f"{said}. {_ADVICE}") from None
            raise

    def _is_below_a_broken_conftest(self, path: Path) -> bool:
        return any(path.is_relative_to(conftest.parent) for conftest in self._broken_conftests)

    def pytest_sessionstart(self) -> None:
        self._is_collecting = True

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """A conftest.py may be what makes its tests safe to import."""
        return (collection_path.suffix == ".py" and self._is_below_a_broken_conftest(collection_path)) or None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_load_initial_conftests(self, parser: pytest.Parser, args: list[str]) -> Generator[None]:
        """Drop the options in `addopts` that no plugin and no conftest.py has declared."""
        yield
        from_addopts = len(args) - len(self._config.invocation_params.args)
        unknown = {word for word in parser.parse_known_and_unknown_args(args)[1] if word.startswith("-")}
        kept, takes_value = [], False
        for word in args[:from_addopts]:
            if word in unknown or (takes_value and not word.startswith("-")):
                self._left_out.append(word)
            else:
                kept.append(word)
            takes_value = word in unknown and "=" not in word
        args[:from_addopts] = kept

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        """A worker reads the `-p` in `addopts` before any other, so this module must stand first there."""
        addopts = shlex.join(["-p", __name__, *self._config.getini("addopts")])
        # It applies the warning filters even earlier.
        filters = "\n".join(self._config.getini("filterwarnings"))
        pytest_internals.add_arguments_for_workers(self._config, "-o", f"addopts={addopts}", "-o", f"filterwarnings={filters}")

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for said in self._broken_conftests.values():
            terminalreporter.write_line(f"{said}, so its fixtures and tests are left out.")
        if self._left_out:
            terminalreporter.write_line(f"Left out of pytest's settings, since it is not installed: {' '.join(self._left_out)}")


class UnitTestsStayOut:
    """`check` runs no unit test. So what `addopts` asks of them, and what they do when they are imported, must not count."""

    def __init__(self) -> None:
        self._has_users_tests = False

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> Generator[None, object, object]:
        if not _is_on_the_command_line(early_config, "--cov"):
            early_config.known_args_namespace.cov_source = []
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.option.doctestmodules = False
        if not _is_on_the_command_line(config, "--junit"):
            config.option.xmlpath = None

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, object, object]:
        environment, folder, modules = dict(os.environ), os.getcwd(), dict(sys.modules)
        outcome = yield
        # A test of the layers may rely on any of this, as it can under plain pytest.
        if not self._has_users_tests:
            os.environ.clear()
            os.environ.update(environment)
            os.chdir(folder)
            _remove_mocked_modules(modules)
        return outcome

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._has_users_tests |= item.path.suffix == ".py" and bool(marks.layer_of(item))


class BrokenHook:
    """Ends a run in which a hook of a conftest.py fails before the first check, if the layers need nothing of the project."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._config: pytest.Config | None = None
        self.has_ended_the_run = False

    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        self._config = config

    def pytest_runtest_logstart(self) -> None:
        self._config = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        conftests = [entry.path for entry in excinfo.traceback if Path(entry.path).name == "conftest.py"]
        if not (self._config and conftests):
            return
        above = min(self._folder, Path(conftests[0]).parent, key=lambda folder: len(folder.parts))
        if not TextSearch(self._config, [above]).finds_layers_in(above):
            self.has_ended_the_run = True
            said = f"{relative_name(conftests[0])} fails ({excinfo.value}), so the checks run without the project's tests"
            pytest.exit(said, pytest.ExitCode.INTERNAL_ERROR)


def _is_on_the_command_line(config: pytest.Config, option: str) -> bool:
    return any(word.startswith(option) for word in config.invocation_params.args)


def _remove_mocked_modules(earlier: dict[str, ModuleType]) -> None:
    """Unit tests often put a mock in the place of `mcp` or `httpx`, which our clients need. A real module has a spec."""
    new = sys.modules.keys() - earlier.keys()
    mocked = {name for name in new if "." not in name and not getattr(sys.modules[name], "__spec__", None)}
    for name in new:
        if name.partition(".")[0] in mocked or type(sys.modules[name]).__module__ == "unittest.mock":
            del sys.modules[name]
    sys.modules.update(earlier)

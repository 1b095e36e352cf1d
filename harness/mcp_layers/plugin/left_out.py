"""The files that pytest does not collect: which of them `check` passes over, and which must be named."""

import glob
import os
from collections.abc import Generator, Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from mcp_layers.discovery import FILE_NAME
from mcp_layers.engine.user_code import TEST_PASSES
from mcp_layers.model.problem import Problem, clip
from mcp_layers.model.result import Item
from mcp_layers.paths import relative_name
from mcp_layers.plugin import marks, pytest_internals
from mcp_layers.plugin.isolated_install import note_unexamined
from mcp_layers.plugin.text_search import TextSearch
from mcp_layers.runtime.log import telling_line


class LeftOut:
    def __init__(self, config: pytest.Config, configuration: Path, places: list[Path]) -> None:
        self._config, self._configuration, self._places = config, configuration, places
        self._is_check: bool = config.option.mcp_only
        self._search = TextSearch(config, [configuration.parent, *places])
        self.broken: dict[str, str] = {}
        """By node id, the files and folders with tests of a layer that cannot be collected, each with the reason."""
        self._skipped: dict[Path, str] = {}
        """The files and folders with tests of a layer that are skipped as a whole, each with the reason."""

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        if collection_path in self._configuration.parents:
            # Even if pytest would pass over it, as it does .ci or build.
            return False
        if not self._is_check or collection_path == self._configuration:
            return None
        if not collection_path.is_dir():
            return collection_path.suffix != ".py" or None
        if os.path.isfile(collection_path / FILE_NAME):
            return True
        # pytest is slow to go through what a build in another language has left. It also asks about the neighbours of a
        # file that it was given, which are not worth a search.
        is_searched = any(map(collection_path.is_relative_to, self._places))
        return (is_searched and collection_path not in self._search.folders_with_python) or None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        try:
            report = yield
        except SystemExit as error:
            if not self._is_check:
                raise
            report = pytest.CollectReport(collector.nodeid, "failed", f"it exits with {error.code}", [])
        if report.passed:
            return report
        reason = clip(telling_line(report.longreprtext)) if report.failed else report.longrepr[2]
        if self._configuration.is_relative_to(collector.path) or self._search.finds_layers_in(collector.path):
            if report.failed:
                self.broken[collector.nodeid] = f"pytest could not collect it: {reason}"
            else:
                self._skipped[collector.path] = reason
        elif self._is_check:
            if report.failed:
                note_unexamined(self._config, collector.path, reason)
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return report

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """A fixture that is missing here may be one that gives the test ours."""
        if self._is_check and not marks.layer_of(item):
            for name in pytest_internals.undefined_fixtures(item):
                note_unexamined(self._config, item.path, f"there is no fixture {name}")

    def note_skip(self, item: pytest.Item, reason: str) -> None:
        """A module's `pytestmark` skips its tests only when they are due."""
        module = item.getparent(pytest.Module)
        for mark in module.own_markers if module else ():
            said = mark.kwargs.get("reason") or next((word for word in mark.args if isinstance(word, str)), "unconditional skip")
            if mark.name in ("skip", "skipif") and reason.endswith(said):
                self._skipped[item.path] = reason

    def problems(self) -> Iterator[Problem]:
        """Name the files with tests of a layer that the project keeps pytest from running."""
        reasons = {path: (why, "") for path, why in self._skipped.items()}
        if self._config.args_source is pytest.Config.ArgsSource.TESTPATHS:
            for path in self._search.test_files:
                if not any(map(path.is_relative_to, self._places)) and self._search.finds_layers_in(path):
                    reasons[path] = ("it is outside `testpaths`", "Add its folder to `testpaths`, or give its path.")
        for path, (why, hint) in sorted(reasons.items()):
            name = relative_name(path, self._configuration.parent)
            yield Problem(subject=name, message=f"the layers' tests in {name} did not run: {why}", hint=hint)

    def uncollected_items(self, collected_ids: Iterable[str]) -> list[Item]:
        """Return a deselected item for each layer of each file from which none of its tests was collected."""
        collected = {id.partition("::")[0] for id in collected_ids}
        items = []
        for path in self._search.test_files:
            id = relative_name(path, self._config.rootpath)
            if id not in collected and self._search.finds_layers_in(path):
                for layer in self._search.layers_named_in(path):
                    items.append(Item(id=f"{id} {layer}", check=TEST_PASSES, layer=layer, outcome="deselected"))
        return items

    def ignores_tests(self) -> bool:
        """Whether --ignore or --ignore-glob keeps a file of the layers from being collected."""
        option, start = self._config.option, glob.escape(str(self._config.invocation_params.dir))
        for given in [*map(glob.escape, option.ignore or ()), *(option.ignore_glob or ())]:
            pattern = os.path.normpath(os.path.join(start, given))
            for file in self._search.test_files:
                if any(fnmatch(str(path), pattern) for path in (file, *file.parents)) and self._search.finds_layers_in(file):
                    return True
        return False

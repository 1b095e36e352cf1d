"""Where a configuration's sources are, and what a run of it is known to write."""

import argparse
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mcp_layers.cli.watch.changes import is_source
from mcp_layers.config import load
from mcp_layers.config.mistakes import BadConfig
from mcp_layers.model.settings import Target, as_list
from mcp_layers.report.files import Destinations
from mcp_layers.runtime.fingerprint import matching, sources_matching
from mcp_layers.runtime.own_build import OwnBuild


class Places:
    def __init__(self, arguments: argparse.Namespace, path: Path | None) -> None:
        self._arguments, self._path = arguments, path
        self._folder = path.parent if path else Path.cwd()
        self._targets: list[Target] = []
        self.reports = Destinations.named(Path.cwd(), arguments.json, arguments.html, arguments.junit, arguments.markdown)

    def read_again(self) -> None:
        """While the configuration is broken, the places stay as they were. The round says what is wrong."""
        given = self._arguments
        with suppress(BadConfig):
            read = load.from_file(self._path) if self._path else load.from_command_line(given.command, given.url, self._folder)
            self._targets = list(read.settings.targets.values())

    def roots(self) -> set[Path]:
        given = [word.partition("::")[0] for word in self._arguments.pytest_arguments]
        named = [Path(word) for word in given if word.endswith(".py") or os.path.isdir(word)]
        named += map(Path, filter(None, [self._arguments.baseline, self._path]))
        named += [place for target in self._targets for place in self._places_of(target)]
        found = {place.resolve() for place in [self._folder, *named] if os.path.exists(place)}
        # A file is watched through its folder, since editors save by putting another in its place.
        folders = {place if place.is_dir() else place.parent for place in found}
        return {folder for folder in folders if not folders.intersection(folder.parents)}

    def _places_of(self, target: Target) -> Iterator[Path]:
        cwd = self._folder / target.cwd
        yield cwd
        yield self._folder / (target.project or ".")
        yield from matching([target.jar] if target.jar else [], self._folder)
        for pattern in target.build_inputs:
            yield from sources_matching(pattern, cwd)
        yield from (cwd / word for word in [*(target.command or ()), *target.args] if is_source(Path(word)))

    def written(self) -> set[Path]:
        paths = list(self.reports.with_alternatives)
        for target in self._targets:
            cwd = (self._folder / target.cwd).resolve()
            paths += OwnBuild(target, cwd, self._folder).generated()
            if target.unit and target.unit.command:
                paths += matching(as_list(target.unit.junit), cwd)
        return {path.resolve() for path in paths}

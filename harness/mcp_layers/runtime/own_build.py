"""A target's own `build` commands: when they can be skipped, and how they are kept from trusting misleading dates.

We are not told what they write, so we compare the folder before and after.
"""

import asyncio
import json
import os
import re
import stat
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from mcp_layers.model.settings import Target
from mcp_layers.runtime.fingerprint import Stamp, backdated, files_under, fingerprint, is_installed, matching, sources_matching

States = dict[str, list[int]]
"""For each path: its date, size and inode, and the time of its last change, which no program can set back.

Of a folder, only that it exists."""


@dataclass
class LastBuild:
    """What a build left behind."""

    inputs: str | None = None
    ended: int = 0
    outputs: States = field(default_factory=dict)
    others: States = field(default_factory=dict)
    generated: list[str] = field(default_factory=list)
    """The outputs that are surely not sources too, as a file that the build only formats would be."""


def is_untouched(outputs: States) -> bool:
    return _states(map(Path, outputs)) == outputs


def _states(paths: Iterable[Path]) -> States:
    states = {}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            state = [status.st_mtime_ns, status.st_size, status.st_ino, status.st_ctime_ns]
            states[str(path)] = [] if stat.S_ISDIR(status.st_mode) else state
    return states


class OwnBuild:
    def __init__(self, target: Target, cwd: Path, configuration_folder: Path) -> None:
        build = target.build or []
        words = [word for word in build if isinstance(word, str)]
        self.commands = [words] if words else [command for command in build if isinstance(command, list)]
        self.into_tmp = any("{tmp}" in word for command in self.commands for word in command)
        self._target, self._cwd, self._configuration_folder = target, cwd, configuration_folder
        self._stamp = Stamp(cwd, "build", self.commands)
        self._shared_stamp = Stamp(cwd, "generated")

    async def run(self, run_command: Callable[[list[str]], Awaitable[None]]) -> States:
        """Build, unless all is as the last build left it. Return the outputs."""
        last, sources = self._last(), await asyncio.to_thread(self._sources)
        inputs = await asyncio.to_thread(fingerprint, sources, sys.executable) if sources else None
        if inputs and inputs == last.inputs and is_untouched(last.outputs) and self._has_what_starts_the_server():
            return last.outputs
        self._save(replace(last, inputs=None))
        before = await asyncio.to_thread(self._folder)
        declared = {os.path.normpath(source) for source in sources}
        # A file that starts the server may be the build's, though we never saw it written. `build_inputs` rule out a source.
        named = {path for path in self.named_states() if declared and Path(path).is_relative_to(self._cwd)} - last.others.keys()
        # Another target's build may have written what starts this server too.
        by_anyone = set(json.loads(self._shared_stamp.get() or "[]"))
        generated = {*last.generated, *by_anyone.intersection(self.named_states())} - declared
        doubted = _doubted(last, before, generated | (named - declared), declared)
        with backdated(map(Path, doubted), map(Path, declared or before.keys() - generated)):
            began = before | _states(map(Path, doubted))
            for command in self.commands:
                await run_command(command)
            after = await asyncio.to_thread(self._folder)
        written = {path for path in after if after[path] != began.get(path)}
        after |= _states(map(Path, doubted))
        generated |= (written if declared else after.keys() - before.keys()) - declared
        # What was edited, and the build has never written, is not its output. So editing a script does not repeat `npm ci`.
        edited = {path for path, state in last.outputs.items() if before.get(path) != state} - generated
        watched = written | ({*last.outputs, *self.named_states()} - last.others.keys() - edited)
        outputs = {path: state for path, state in after.items() if path in watched}
        others = {path: state for path, state in after.items() if path not in watched}
        self._save(LastBuild(inputs, time.time_ns(), outputs, others, sorted(generated & after.keys())))
        self._shared_stamp.set(json.dumps(sorted((by_anyone | generated) & after.keys())))
        return outputs

    def generated(self) -> list[Path]:
        """What builds so far have written, and is surely no source."""
        return [Path(path) for path in self._last().generated]

    def _last(self) -> LastBuild:
        with suppress(ValueError, TypeError):
            return LastBuild(**json.loads(self._stamp.get() or ""))
        return LastBuild()

    def _save(self, record: LastBuild) -> None:
        self._stamp.set(json.dumps({**vars(record), "inputs": None if self.into_tmp else record.inputs}))

    def _sources(self) -> list[Path]:
        """Empty unless each of `build_inputs` matches something."""
        found = [sources_matching(pattern, self._cwd) for pattern in self._target.build_inputs]
        paths = [path for each in found for path in each] if all(found) else []
        return [file for path in paths for file in (files_under(path) if path.is_dir() else [path])]

    def _folder(self) -> States:
        installed: list[Path] = []

        def skip(folder: Path) -> bool:
            installed.extend([folder] * (found := is_installed(folder)))
            return found

        return _states([*files_under(self._cwd, skip), *installed, *self._sources()]) | self.named_states()

    def _named(self) -> list[list[Path]]:
        """For each path in the command that starts the server, what it matches. These may lie outside the folder."""
        words = [word for word in [*(self._target.command or ()), *self._target.args] if re.fullmatch(r"[^-@{][^:={]*", word)]
        found = {word: [self._cwd / word] * os.path.exists(self._cwd / word) for word in words}
        jar = [matching([self._target.jar], self._configuration_folder)] if self._target.jar else []
        return [*(paths for word, paths in found.items() if paths or re.search(r".[/\\.].", word)), *jar]

    def named_states(self) -> States:
        return _states(Path(os.path.normpath(path)) for paths in self._named() for path in paths)

    def _has_what_starts_the_server(self) -> bool:
        return all(self._named())


def _doubted(last: LastBuild, now: States, generated: set[str], declared: set[str]) -> set[str]:
    """The outputs that a tool such as make would wrongly take for up to date."""
    known = last.others | last.outputs
    sources = declared or now.keys() - generated
    has_lost_one = any(path not in now and "reports" not in Path(path).parts for path in last.others)
    looks_older = (
        state != known.get(path) and state and state[0] <= last.ended for path, state in now.items() if path in sources
    )
    if has_lost_one or any(looks_older):
        return generated
    return {path for path in generated if now.get(path) != last.outputs.get(path)}

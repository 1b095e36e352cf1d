"""What this run was asked to do: the configuration, and the options checked against it."""

import json
import os
import re
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import pytest

from mcp_layers.config import flags, load
from mcp_layers.config.mistakes import BadConfig, nearest
from mcp_layers.engine.findings import Policy
from mcp_layers.model.result import LAYERS, Shard
from mcp_layers.model.revisions import ALL
from mcp_layers.model.settings import Gate, Model, RunOptions, matches_any
from mcp_layers.paths import relative_name
from mcp_layers.plugin.later_round import LaterRound
from mcp_layers.plugin.rerun import Rerun, masked_header_options
from mcp_layers.report import baseline


class Invocation:
    """Making one raises BadConfig or BadFile if the user has made a mistake."""

    def __init__(self, config: pytest.Config, path: Path | None) -> None:
        option = config.option
        self.config, self.path, self.start = config, path, config.invocation_params.dir
        self.command = json.loads(option.mcp_command) if option.mcp_command else None
        if not path and option.mcp_config:
            raise BadConfig("give either a configuration, or a command or URL")
        self.configuration = load.from_file(path) if path else load.from_command_line(self.command, option.mcp_url, self.start)
        if option.mcp_client:
            self.configuration.add_clients(option.mcp_client)
        self.settings = self.configuration.settings
        self.shard = _shard(option.mcp_shard)
        self.targets = self._share_of(list(self.settings.targets))
        """The targets of this shard."""
        self.chosen = self._chosen(option.mcp_target)
        self.headers = flags.headers_in(option.mcp_header or [])
        chosen = {name: self.settings.targets[name] for name in self.chosen}
        if option.mcp_login and len(chosen) > 1:
            raise BadConfig(f"name the target to log in to: {', '.join(chosen)}")
        self.configuration.add(flags.additions(chosen, self.headers, oauth=option.mcp_oauth))
        self.settings = self.configuration.settings
        self.gate = _gate(self.settings.gate, option.mcp_require)
        if not 0 <= option.mcp_soak < float("inf"):
            raise BadConfig("--mcp-soak takes a number of seconds, such as 60")
        if option.mcp_examples < 0:
            raise BadConfig("--mcp-examples cannot be negative")
        if option.mcp_revision not in (None, *ALL):
            raise BadConfig(f"--mcp-revision names {option.mcp_revision}, which is none of {', '.join(ALL)}")
        has_a_recording = any(target.upstream and target.upstream.recording for target in self.settings.targets.values())
        if option.mcp_upstream == "record" and not has_a_recording:
            raise BadConfig(
                '--mcp-upstream record needs a file to write, such as `upstream = { recording = "api.har" }` in a target'
            )
        self.later_round = LaterRound.model_validate(json.loads(option.mcp_later_round or "{}"))
        has_asked_the_model = self.later_round.has_asked_the_model or self.later_round.repeats_nothing
        model = _model_source(self.settings.model, option.mcp_model)
        self.options = RunOptions.model_validate(
            {
                "folder": self.configuration.folder,
                "examples": option.mcp_examples,
                "soak": option.mcp_soak,
                "seed": option.mcp_seed,
                "quick": option.mcp_quick,
                "model": model,
                "upstream": option.mcp_upstream or "replay",
                "revision": option.mcp_revision,
                "allow": option.mcp_allow or [],
                "allow_read_only": option.mcp_allow_read_only,
                "coverage": (option.mcp_coverage or bool(self.settings.gate.lines)) and not option.mcp_serve,
                "calls_made": self.later_round.labels_made(self.settings.targets) if option.mcp_later_round else {},
                "spares_the_model": has_asked_the_model and model in ("live", "record"),
                "snapshot": option.mcp_snapshot,
                "snapshot_calls": option.mcp_snapshot_calls,
                "found_by": self._found_by(),
            }
        )
        accepted = baseline.read(self.start / option.mcp_baseline) if option.mcp_baseline else []
        for name in {entry.target for entry in accepted} - self.settings.targets.keys():
            advice = nearest(name, self.settings.targets)
            raise BadConfig(f"the baseline {option.mcp_baseline} has entries for {name}, which is no target. {advice}")
        self.rerun = Rerun(config, path, self.command, self.headers, has_a_gate=self.settings.gate != Gate())
        self.policy = Policy(option.mcp_strict, option.mcp_keep_going, accepted, self.rerun.command)

    def group_of(self, name: str) -> str:
        return self._groups[name]

    @cached_property
    def _groups(self) -> dict[str, str]:
        """A target also runs in the same process as its neighbours, since each could otherwise wait for the other's build."""
        groups = {name: self._group_alone(name) for name in self.settings.targets}
        for name, target in self.settings.targets.items():
            for other in target.alongside:
                groups = {one: groups[name] if group == groups[other] else group for one, group in groups.items()}
        return groups

    def _group_alone(self, name: str) -> str:
        """Targets that share a build or unit tests run in one process, so that these are done once."""
        target = self.settings.targets[name]
        builds_in_place = target.build and "{tmp}" not in str(target.build)
        if target.project or builds_in_place:
            # In two processes, they would only wait for each other.
            return f"builds in {os.path.normpath(target.project or target.cwd)}"
        shared = target.build or (target.unit and target.unit.model_dump_json())
        return f"{os.path.normpath(target.cwd)} {shared}" if shared else f"target {name}"

    def _share_of(self, names: list[str]) -> list[str]:
        return names[self.shard.index - 1 :: self.shard.count] if self.shard else names

    def _chosen(self, patterns: list[str] | None) -> list[str]:
        known = self.settings.targets
        for pattern in patterns or ():
            if not any(fnmatchcase(name, pattern) for name in known):
                raise BadConfig(f"{self.configuration.source} has no target {pattern}. {nearest(pattern, known)}")
        return [name for name in self.targets if matches_any(name, patterns or ["*"])]

    def _found_by(self) -> list[str]:
        """Return the arguments with which another command finds the same targets."""
        option = self.config.option
        given = {
            "config": option.mcp_config and relative_name(self.start / option.mcp_config, self.start),
            "url": option.mcp_url,
        }
        words = [f"--{name}={value}" for name, value in given.items() if value] + masked_header_options(self.headers, "--")
        return [*words, "--", *self.command] if self.command else words


def _shard(text: str | None) -> Shard | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise BadConfig(f"--mcp-shard takes I/N with I from 1 to N, such as 2/4, and not {text}")
    return Shard(index=int(match[1]), count=int(match[2]))


def _gate(configured: Gate, required: str | None) -> Gate | None:
    asked = re.findall(r"[^,\s]+", required or "")
    for name in asked:
        if name not in LAYERS:
            raise BadConfig(f"--mcp-require names {name}, which is no layer. {nearest(name, LAYERS)}")
    gate = configured.model_copy(update={"layers": [layer for layer in LAYERS if layer in (*configured.layers, *asked)]})
    return gate if gate != Gate() else None


def _model_source(model: Model | None, asked: str | None) -> str:
    source = asked or ("scripted" if model is None else "replay" if model.recording else "live")
    if source in ("live", "record") and not (model and (model.fixture or (model.name and model.base_url))):
        raise BadConfig(f"--mcp-model={source} needs a [model] with `name` and `base_url`, or with `fixture`")
    if source in ("record", "replay") and not (model and model.recording):
        raise BadConfig(f"--mcp-model={source} needs `recording` under [model]")
    return source

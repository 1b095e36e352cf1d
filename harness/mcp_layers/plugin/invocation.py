"""What this run was asked to do: the configuration, and the options checked against it."""

import json
import os
import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

import pytest

from mcp_layers.config import flags, load
from mcp_layers.config.mistakes import BadConfig, nearest
from mcp_layers.discovery import FILE_NAME
from mcp_layers.engine.call_secrets import learn_declared
from mcp_layers.engine.findings import Policy
from mcp_layers.model.redaction import MASK, Redactor
from mcp_layers.model.result import LAYERS, Shard
from mcp_layers.model.revisions import ALL
from mcp_layers.model.settings import Gate, Model, OAuth, RunOptions, Target, matches_any
from mcp_layers.plugin.later_round import LaterRound
from mcp_layers.plugin.nodes import Membership
from mcp_layers.report import baseline

_MOST_RERUN_IDS = 5


class Invocation:
    """Raises BadConfig and BadFile."""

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
                "found_by": self._found_by(),
            }
        )
        accepted = baseline.read(self.start / option.mcp_baseline) if option.mcp_baseline else []
        for name in {entry.target for entry in accepted} - self.settings.targets.keys():
            advice = nearest(name, self.settings.targets)
            raise BadConfig(f"the baseline {option.mcp_baseline} has entries for {name}, which is no target. {advice}")
        self.policy = Policy(option.mcp_strict, option.mcp_keep_going, accepted, self._rerun)
        self.members: dict[str, Membership] = {}
        """The selected items, by id."""
        self.rerun_ids: dict[str, str] = {}
        """Node ids as they are written from where the run was started."""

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
        if folder := target.project or (target.build and "{tmp}" not in str(target.build) and target.cwd):
            return f"builds in {os.path.normpath(folder)}"  # They would only wait for each other.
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
        option = self.config.option
        given = {
            "config": option.mcp_config and os.path.relpath(self.start / option.mcp_config, self.start),
            "url": option.mcp_url,
        }
        words = [f"--{name}={value}" for name, value in given.items() if value] + self._header_flags("--")
        return [*words, "--", *self.command] if self.command else words

    def _header_flags(self, prefix: str) -> list[str]:
        return [f"{prefix}header={name}: {MASK}" for name in self.headers]

    def _same_selection(self, ids: list[str]) -> list[str]:
        """The options that select what this run has selected of these items' layers. Empty if they cannot say that."""
        option = self.config.option
        if not self.path or any(getattr(option, name, None) for name in ("lf", "stepwise", "deselect", "ignore", "ignore_glob")):
            return []
        layers = " or ".join(sorted({self.members[id].layer for id in ids}))
        marks = f"({layers}) and ({option.markexpr})" if option.markexpr and option.markexpr != layers else layers
        return ["-m", marks, *(["-k", option.keyword] if option.keyword else [])]

    def _rerun(self, ids: Iterable[str]) -> str:
        option = self.config.option
        program, prefix = (["mcp-layers", "check"], "--") if option.mcp_only else (["pytest"], "--mcp-")
        ids = list(ids)
        shorter = self._same_selection(ids) if len(ids) > _MOST_RERUN_IDS else []
        nodes = (option.file_or_dir or []) if shorter else [self.rerun_ids.get(id, id) for id in ids]
        file = Path(os.path.relpath(self.path, self.start)).as_posix() if self.path else ""
        found_anyway = file == FILE_NAME or (Path(file).name == FILE_NAME and any(n.startswith(f"{file}::") for n in nodes))
        # Whatever decides whether the finding is made. A narrowed run cannot meet a gate.
        kept = {
            "config": not found_anyway and file,
            "url": option.mcp_url,
            "oauth": option.mcp_oauth,
            "revision": option.mcp_revision,
            "strict": option.mcp_strict,
            "no-gate": self.settings.gate != Gate(),
            "allow-read-only": option.mcp_allow_read_only,
            # Or a fault in one of the earlier items would now block the last.
            "keep-going": len({self.members[id].layer for id in ids if id in self.members}) > 1
            and bool(option.mcp_keep_going or option.mcp_baseline),
            "target": shorter and self.members[ids[-1]].target,
            "quick": shorter and option.mcp_quick,
            "examples": option.mcp_examples,
            "soak": option.mcp_soak and f"{option.mcp_soak:g}",
            "seed": option.mcp_seed,
            "model": option.mcp_model != "record" and option.mcp_model,
        }
        words = [prefix + name if value is True else f"{prefix}{name}={value}" for name, value in kept.items() if value]
        words += self._header_flags(prefix)
        if self.headers and self.path and not shorter:
            words += [f"{prefix}target={pattern}" for pattern in option.mcp_target or ()]
        words += [f"{prefix}client={name}" for name in option.mcp_client or ()]
        words += [f"{prefix}allow={pattern}" for pattern in self.options.allow]
        if self.path:
            return shlex.join([*program, *words, *shorter, *nodes])
        names = " or ".join(node.rpartition("::")[2] for node in nodes)
        return shlex.join([*program, *words, "-k", names, *(["--", *self.command] if self.command else [])])


def learn_secrets(redactor: Redactor, target: Target, model: Model | None) -> None:
    for values in (
        os.environ,
        target.env,
        target.headers,
        target.unit.env if target.unit else {},
        model.headers if model else {},
    ):
        redactor.learn(values)
    builds = [part if isinstance(part, list) else [part] for part in target.build or ()]
    unit = target.unit.command if target.unit else None
    redactor.learn_arguments([*(target.command or ()), *target.args, *target.maven_args, *target.gradle_args, *(unit or ())])
    redactor.learn_arguments([word for command in builds for word in command])
    redactor.learn_url(target.url or "")
    learn_declared(redactor, target)
    if isinstance(target.oauth, OAuth):
        redactor.add(target.oauth.client_secret or "")
    if model:
        redactor.learn_url(model.base_url or "")
        redactor.add(model.api_key or "")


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

"""The command that a finding gives for making it again."""

import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import pytest

from mcp_layers.discovery import FILE_NAME
from mcp_layers.model.redaction import MASK
from mcp_layers.paths import relative_name
from mcp_layers.plugin.nodes import MEMBERSHIP, Membership

_LINE = 108
"""With its label, such a command fills 120 columns."""
_KEYWORD = re.compile(r"[\w:+.\[\]/-]+")
_CANNOT_BE_REPEATED = ("lf", "stepwise", "deselect", "ignore", "ignore_glob")


def masked_header_options(names: Iterable[str], prefix: str) -> list[str]:
    return [f"{prefix}header={name}: {MASK}" for name in names]


class Rerun:
    def __init__(
        self, config: pytest.Config, path: Path | None, server: list[str] | None, headers: Iterable[str], *, has_a_gate: bool
    ) -> None:
        """`path` is the configuration's, and `server` the command that was given in its place."""
        self._option, self._start = config.option, config.invocation_params.dir
        self._file = relative_name(path, self._start) if path else ""
        self._server, self._headers, self._has_a_gate = server, list(headers), has_a_gate
        self._prefix = "--" if config.option.mcp_only else "--mcp-"
        self._members: dict[str, Membership] = {}
        self._arguments: dict[str, str] = {}
        """For each id, the argument that selects its item from where the run was started."""

    def learn(self, item: pytest.Item) -> None:
        self._members[item.nodeid] = item.stash[MEMBERSHIP]
        self._arguments[item.nodeid] = f"{relative_name(item.path, self._start)}::{item.nodeid.partition('::')[2]}"

    def command(self, ids: Iterable[str], with_baseline: bool) -> str:
        """Return the most exact command that fits one line and runs these items, of which the last has the finding."""
        ids = list(ids)
        program = ["mcp-layers", "check"] if self._option.mcp_only else ["pytest"]
        if with_baseline and self._option.mcp_baseline:
            program.append(f"{self._prefix}baseline={self._option.mcp_baseline}")
        selections = [self._select_by_id(ids)]
        if len(ids) > 1 and ids[-1] in self._members:
            names = [id.rpartition("::")[2] for id in ids]
            checks = [name.partition("[")[0] for name in names]
            selections += [self._select_by_name(ids, names), self._select_by_name(ids, checks), self._select_by_layer(ids)]
        commands = [shlex.join([*program, *self._options_for(ids, words), *words]) for words in selections if words]
        return next((command for command in commands if len(command) <= _LINE), min(commands, key=len))

    def _select_by_name(self, ids: list[str], names: list[str]) -> list[str]:
        """A name may select more items. Return [] unless this run has selected those too."""
        option = self._option
        narrowing = (*_CANNOT_BE_REPEATED, "keyword", "markexpr", "mcp_quick", "file_or_dir")
        if not self._file or any(getattr(option, name, None) for name in narrowing) or not all(map(_KEYWORD.fullmatch, names)):
            return []
        return [f"{self._prefix}target={self._members[ids[-1]].target}", "-k", " or ".join(dict.fromkeys(names))]

    def _select_by_id(self, ids: list[str]) -> list[str]:
        arguments = [self._arguments.get(id, id) for id in ids]
        if self._file:
            # A header may be meant for only some of the targets.
            patterns = self._option.mcp_target if self._headers else None
            return [*(f"{self._prefix}target={pattern}" for pattern in patterns or ()), *arguments]
        names = " or ".join(argument.rpartition("::")[2] for argument in arguments)
        return ["-k", names, "--", *self._server] if self._server else ["-k", names]

    def _select_by_layer(self, ids: list[str]) -> list[str]:
        """Select what this run has selected of these items' layers. Return [] if options cannot say that."""
        option = self._option
        if any(getattr(option, name, None) for name in _CANNOT_BE_REPEATED):
            return []
        words = [f"{self._prefix}target={self._members[ids[-1]].target}"] if self._file else []
        if option.mcp_quick:
            words.append(f"{self._prefix}quick")
        layers = " or ".join(sorted(self._layers_of(ids)))
        words += ["-m", f"({layers}) and ({option.markexpr})" if option.markexpr not in ("", layers) else layers]
        if option.keyword:
            words += ["-k", option.keyword]
        if not self._file:
            return [*words, "--", *self._server] if self._server else words
        return [*words, *(option.file_or_dir or ())]

    def _options_for(self, ids: list[str], selection: list[str]) -> list[str]:
        """Return this run's options that decide whether the finding is made."""
        option, prefix, file = self._option, self._prefix, self._file
        is_selected_from = any(word.startswith(f"{file}::") for word in selection)
        is_found_anyway = file == FILE_NAME or (Path(file).name == FILE_NAME and is_selected_from)
        kept = {
            "config": None if is_found_anyway else file,
            "url": option.mcp_url,
            "oauth": option.mcp_oauth,
            "revision": option.mcp_revision,
            "strict": option.mcp_strict,
            # A narrowed run cannot meet a gate.
            "no-gate": self._has_a_gate,
            "allow-read-only": option.mcp_allow_read_only,
            # Without it, a fault in one of the earlier items would now block the last.
            "keep-going": len(self._layers_of(ids)) > 1 and bool(option.mcp_keep_going or option.mcp_baseline),
            "examples": option.mcp_examples,
            "soak": f"{option.mcp_soak:g}" if option.mcp_soak else None,
            "seed": option.mcp_seed,
            "model": None if option.mcp_model == "record" else option.mcp_model,
        }
        words = [prefix + name if value is True else f"{prefix}{name}={value}" for name, value in kept.items() if value]
        words += masked_header_options(self._headers, prefix)
        words += [f"{prefix}client={name}" for name in option.mcp_client or ()]
        words += [f"{prefix}allow={pattern}" for pattern in option.mcp_allow or ()]
        return words

    def _layers_of(self, ids: list[str]) -> set[str]:
        return {self._members[id].layer for id in ids if id in self._members}

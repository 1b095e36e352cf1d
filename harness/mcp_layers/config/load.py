"""From the file to settings."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mcp_layers.clients.witnesses.sdk import release_named
from mcp_layers.config.flow_mistakes import flow_mistakes
from mcp_layers.config.lines import Lines, lines_of
from mcp_layers.config.mistakes import BadConfig, Key, dotted, explain, explain_syntax, nearest
from mcp_layers.config.variables import Expansion
from mcp_layers.model.settings import Settings, Target
from mcp_layers.model.toml_text import without_variables

SIZE_LIMIT = 4 * 2**20
SOLE_TARGET = "server"

_BEFORE_START = (
    "build",
    "build_inputs",
    "container",
    "cwd",
    "gradle",
    "gradle_args",
    "jar",
    "maven",
    "maven_args",
    "module",
    "unit",
)


class Configuration:
    def __init__(self, data: dict[str, Any], source: str, folder: Path, lines: Lines | None = None) -> None:
        self.source, self.folder = source, folder
        self._lines = lines or {}
        self._parents: dict[str | int, str] = {}
        self.digest = hashlib.sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()
        self._data = {**data, "targets": self._extended(data["targets"])} if isinstance(data.get("targets"), dict) else data
        self.settings = self._validated(self._data, os.environ)
        """With the variables that the environment has. The others stand as they are written."""
        for name in self.settings.targets:
            if not re.fullmatch(r"\w[\w .+-]*", name):
                raise self.mistake(("targets", name), "must be a name of letters, digits, spaces and . + - _")
            others = [other for other in self.settings.targets if other != name]
            # A target may inherit its own name from the one that it extends.
            for other in set(self.settings.targets[name].alongside) - {*others, name if name in self._parents else ""}:
                raise self.mistake(
                    ("targets", name, "alongside"), f"names {other}, which is no other target. {nearest(other, others)}"
                )

    def place(self, key: Key) -> str:
        """Such as mcp-layers.toml:12. A missing key has the line of its table, and an inherited one its parent's."""
        if not self._lines:
            return self.source
        if len(key) > 2 and key[0] == "targets" and key[1] in self._parents and tuple(key[:3]) not in self._lines:
            return self.place(("targets", self._parents[key[1]], *key[2:]))
        outer = (tuple(key[:length]) for length in range(len(key), 0, -1))
        return next((f"{self.source}:{self._lines[one]}" for one in outer if one in self._lines), self.source)

    def mistake(self, key: Key, complaint: str) -> BadConfig:
        return BadConfig(f"{self.place(key)}: {dotted(key)} {complaint}".strip())

    def unset(self, *key: str, values: Mapping[str, str] | None = None) -> str:
        """What is said if the table at this key uses variables without a value."""
        table: Any = self._data
        for part in key:
            table = table.get(part, {})
        expansion = Expansion({**os.environ, **(values or {})})
        expansion.of(table, key)
        return "; ".join(f"{dotted(user)} uses ${{{name}}}, which is not set" for name, user in expansion.missing.items())

    def target(self, name: str, values: Mapping[str, str]) -> Target:
        """With the values that its fixture gave, which outrank the environment."""
        return self._validated({"targets": {name: self._data["targets"][name]}}, {**os.environ, **values}).targets[name]

    def add(self, additions: dict[str, dict[str, Any]]) -> None:
        """Set keys of some targets. A header replaces one of the same name in any case."""
        for name, keys in additions.items():
            own, replaced = self._data["targets"][name], {header.lower() for header in keys["headers"]}
            kept = {header: value for header, value in own.get("headers", {}).items() if header.lower() not in replaced}
            self._data["targets"][name] = own | keys | {"headers": kept | keys["headers"]}
        if additions:
            self.settings = self._validated(self._data, os.environ)

    def add_clients(self, clients: list[str]) -> None:
        """To every target."""
        for complaint in filter(None, map(_client_mistake, clients)):
            raise BadConfig(f"--mcp-client {complaint}")
        targets = {name: {**own, "clients": [*own.get("clients", ()), *clients]} for name, own in self._data["targets"].items()}
        self._data = {**self._data, "targets": targets}
        self.settings = self._validated(self._data, os.environ)

    def builds_from_variables(self, name: str) -> bool:
        """Whether the build or the unit tests can depend on the target's fixture."""
        written = json.dumps([self._data["targets"][name].get(key) for key in _BEFORE_START], default=str)
        return "${" in written or "{tmp}" in written

    def require_known_checks(self, known: Collection[str]) -> None:
        for name, target in self.settings.targets.items():
            for key, patterns in (("ignore", target.ignore), ("severity", list(target.severity))):
                for pattern in patterns:
                    if not any(fnmatchcase(id, pattern) for id in known):
                        advice = nearest(pattern, known) or "`mcp-layers checks` lists them."
                        raise self.mistake(("targets", name, key), f"names {pattern}, which is no check. {advice}")

    def _validated(self, data: dict[str, Any], values: Mapping[str, str]) -> Settings:
        expansion = Expansion(values)
        expanded = expansion.of(data)
        if expansion.not_json:
            raise self.mistake(expansion.not_json[0], "must be a finite number")
        try:
            settings = Settings.model_validate(expanded)
        except ValidationError as error:
            raise explain(self.place, error, expanded) from None
        for name, target in settings.targets.items():
            for number, client in enumerate(target.clients):
                if complaint := _client_mistake(client):
                    raise self.mistake(("targets", name, "clients", number), complaint)
            for key, complaint in flow_mistakes(target.calls):
                raise self.mistake(("targets", name, "calls", *key), complaint)
            for kind in ("calls", "reads", "prompts", "scenarios"):
                for number, entry in enumerate(getattr(target, kind)):
                    entry._place = self.place(("targets", name, kind, number))
        for key, value in expansion.taken:
            if _is_sent_in_a_call(key):
                argument = next(part for part in reversed(key) if isinstance(part, str))
                settings.targets[str(key[1])]._from_variables.append((argument, value))
        return settings

    def _extended(self, targets: dict[str, Any]) -> dict[str, Any]:
        def resolved(name: str, heirs: tuple[str, ...]) -> Any:
            own = targets[name]
            parent = own.get("extends") if isinstance(own, dict) else None
            if not isinstance(parent, str):
                return own
            key = "targets", name, "extends"
            if parent not in targets:
                raise self.mistake(key, f"names {parent}, which is no target. {nearest(parent, set(targets) - {name})}")
            if parent in (*heirs, name):
                raise self.mistake(key, f"goes round in a circle: {', '.join((*heirs, name, parent))}")
            self._parents[name] = parent
            return _merged(resolved(parent, (*heirs, name)), own)

        return {name: resolved(name, ()) for name in targets}


def _is_sent_in_a_call(key: Key) -> bool:
    """`not_contains` is not sent, but what a result must not show, a report should not either."""
    if key[0] != "targets":
        return False
    return key[2] == "answers" or "arguments" in key[4:] or key[4:5] in (("not_contains",), ("uri",))


def _client_mistake(name: str) -> str:
    try:
        release_named(name)
    except ValueError as mistake:
        return str(mistake)
    return ""


def _merged(base: Any, own: Any) -> Any:
    """Tables are joined. Anything else, a list too, is replaced."""
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    return {**base, **{key: _merged(base.get(key), value) for key, value in own.items()}}


def from_file(path: Path) -> Configuration:
    source = os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)
    try:
        with path.open("rb") as stream:
            content = stream.read(SIZE_LIMIT + 1)
        if len(content) > SIZE_LIMIT:
            raise BadConfig(f"{source} is larger than the limit of {SIZE_LIMIT // 2**20} MiB")
        # With the last line ended, tomllib gives its number too.
        text = content.decode("utf-8-sig") + "\n"
        return Configuration(tomllib.loads(text), source, path.parent, lines_of(text))
    except OSError as error:
        raise BadConfig(f"cannot read {source}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadConfig(f"{source} is not UTF-8 (at line {line}). Save it as UTF-8, which TOML requires") from None
    except tomllib.TOMLDecodeError as error:
        raise BadConfig(f"{source} is not valid TOML: {error}.{explain_syntax(text, str(error))}") from None
    except RecursionError:
        raise BadConfig(f"{source} is nested too deeply to read") from None


def from_command_line(command: list[str] | None, url: str | None, folder: Path) -> Configuration:
    # The shell has had its turn at variables.
    words = without_variables(command)
    target = {**({"command": words} if words else {}), **({"url": url} if url else {})}
    return Configuration({"targets": {SOLE_TARGET: target}}, "the command line", folder)

"""${NAME} and ${NAME:-default}, in any string. $${ stands for a plain ${."""

import datetime
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.config.mistakes import Key

_VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)


@dataclass
class Expansion:
    values: Mapping[str, str]
    missing: dict[str, Key] = field(default_factory=dict)
    """The variables that have no value, each with the first key that uses it. They are left as they are written."""
    not_json: list[Key] = field(default_factory=list)
    taken: list[tuple[Key, str]] = field(default_factory=list)
    """Each value that a variable has given, with the key that it went to."""

    def of(self, data: Any, key: Key = ()) -> Any:
        if isinstance(data, dict):
            return {name: self.of(value, (*key, name)) for name, value in data.items()}
        if isinstance(data, list):
            return [self.of(value, (*key, at)) for at, value in enumerate(data)]
        if isinstance(data, datetime.date | datetime.time):
            return data.isoformat().replace("+00:00", "Z")
        if isinstance(data, float) and not math.isfinite(data):
            self.not_json.append(key)
        return _VARIABLE.sub(lambda match: self._value(match, key), data) if isinstance(data, str) else data

    def _value(self, match: re.Match[str], key: Key) -> str:
        name, default = match.groups()
        if name is None:
            return "${"
        if self.values.get(name):
            self.taken.append((key, self.values[name]))
        if default is not None:
            return self.values.get(name) or default
        if name not in self.values:
            self.missing.setdefault(name, key)
        return self.values.get(name, match[0])

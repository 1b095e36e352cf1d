"""Writes a call as the configuration declares it, for the user to paste."""

import json
import re
from typing import Any


def as_declared_call(tool: str, arguments: dict[str, Any]) -> str:
    """An inline table for `calls`. Empty if the arguments hold a null, which TOML cannot write."""
    try:
        return _value({"tool": tool, "arguments": arguments})
    except ValueError:
        return ""


def _value(value: Any) -> str:
    if value is None:
        raise ValueError("TOML has no null")
    if isinstance(value, dict):
        fields = ", ".join(f"{_key(key)} = {_value(inner)}" for key, inner in value.items())
        return f"{{ {fields} }}" if fields else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return _string(value.replace("${", "$${")) if isinstance(value, str) else json.dumps(value)


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _string(key)


def _string(text: str) -> str:
    # What cannot be seen would not survive a terminal and a clipboard.
    written = (f"\\{c}" if c in '"\\' else c if c.isprintable() else f"\\U{ord(c):08x}".replace("U0000", "u") for c in text)
    return f'"{"".join(written)}"'

"""Writes values as the configuration declares them."""

import json
import re
from collections.abc import Callable
from typing import Any


def as_declared_call(tool: str, arguments: dict[str, Any]) -> str:
    """An inline table for `calls`. Empty if the arguments hold a null, which TOML cannot write."""
    if _holds_null(arguments):
        return ""
    return value({"tool": tool, "arguments": arguments}, lambda text: text.replace("${", "$${"))


def value(data: Any, escape: Callable[[str], str] = str) -> str:
    """Nulls are left out. `escape` is applied to each string that is not a key."""
    if isinstance(data, dict):
        fields = ", ".join(f"{key(name)} = {value(inner, escape)}" for name, inner in data.items() if inner is not None)
        return f"{{ {fields} }}" if fields else "{}"
    if isinstance(data, list):
        return f"[{', '.join(value(inner, escape) for inner in data if inner is not None)}]"
    return _string(escape(data)) if isinstance(data, str) else json.dumps(data)


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _holds_null(data: Any) -> bool:
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return data is None or any(map(_holds_null, parts))


def _string(text: str) -> str:
    # What cannot be seen would not survive a terminal and a clipboard.
    text = text.encode("utf-8", "replace").decode()
    written = (f"\\{c}" if c in '"\\' else c if c.isprintable() else f"\\U{ord(c):08x}".replace("U0000", "u") for c in text)
    return f'"{"".join(written)}"'

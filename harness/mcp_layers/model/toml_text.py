"""Writes values as TOML, for a person to read or to paste into the configuration."""

from typing import Any


def as_toml(table: dict[str, Any]) -> str:
    """Return an inline table that the configuration reads back as it is, or "" if it holds a null, which TOML cannot write."""
    try:
        return inline(without_variables(table))
    except TypeError:
        return ""


def inline(value: Any) -> str:
    """Return the value on one line. Raise TypeError for a null."""
    import tomlkit

    if isinstance(value, dict):
        pairs = ", ".join(f"{key(name)} = {inline(inner)}" for name, inner in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    return _visible(tomlkit.item(value).as_string())


def key(name: str) -> str:
    import tomlkit

    return _visible(tomlkit.key(name).as_string())


def _visible(written: str) -> str:
    """What cannot be seen would not survive a terminal and a clipboard."""
    # Newer releases of tomlkit write ESC as TOML 1.1 does, which tomllib refuses.
    written = "\\\\".join(part.replace("\\e", "\x1b") for part in written.split("\\\\"))
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in written.encode("utf-8", "replace").decode())


def without_variables(data: Any) -> Any:
    """Return the data with each ${ escaped, so that the configuration takes it for plain text."""
    if isinstance(data, dict):
        return {name: without_variables(inner) for name, inner in data.items()}
    if isinstance(data, list):
        return list(map(without_variables, data))
    return data.replace("${", "$${") if isinstance(data, str) else data

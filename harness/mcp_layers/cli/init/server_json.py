"""What a server.json, the MCP registry's description of a server, says about starting it.

Only arguments, variables and a local address are taken. The published package and the remote addresses are never used.
"""

import re
from collections.abc import Iterator
from typing import Any

from mcp_layers.cli.init.secrets import variable_name
from mcp_layers.cli.init.sources import with_home
from mcp_layers.clients.exchange import as_object, as_objects

Input = dict[str, Any]
"""An argument, a variable of the environment or a header."""

_LOCAL = re.compile(r"(?i)http://(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1\])(?::(\d+|\{port\}))?(/.*)?")
_PLACEHOLDER = re.compile(r"(?<!\$)\{([^{}]+)\}")


def is_one(content: dict[str, Any]) -> bool:
    return "packages" in content or "remotes" in content or "/server.schema.json" in str(content.get("$schema"))


def ways(content: dict[str, Any]) -> list[dict[str, Any]]:
    """The settings that each of its packages adds to the local build, those for stdio first."""
    found = (_way(package) for package in _entries(content, "packages"))
    return sorted((way for way in found if way), key=lambda way: bool(way["url"]))


def _entries(table: dict[str, Any], key: str) -> list[Input]:
    return list(map(_current, as_objects(table.get(key))))


def _current(entry: Any) -> dict[str, Any]:
    """Until September 2025, the keys were spelt as in is_required."""
    return {re.sub(r"_(.)", lambda match: match[1].upper(), key): value for key, value in as_object(entry).items()}


def _way(package: dict[str, Any]) -> dict[str, Any] | None:
    arguments, transport = _entries(package, "packageArguments"), as_object(package.get("transport"))
    variables = [*_entries(package, "environmentVariables"), *_container_variables(package)]
    url = None
    if transport.get("url") and not (url := _url(str(transport["url"]), [*arguments, *variables])):
        return None
    return {
        "args": [word for argument in arguments for word in _words(argument)],
        "env": _named(variables, overridable=True),
        "url": url,
        "transport": "sse" if transport.get("type") == "sse" else None,
        "headers": _named(_entries(transport, "headers")),
    }


def _container_variables(package: dict[str, Any]) -> Iterator[Input]:
    """Of what is meant for Docker, only `-e NAME=value` concerns the server."""
    for argument in _entries(package, "runtimeArguments"):
        name, equals, value = str(argument.get("value", "")).partition("=")
        if argument.get("name") in ("-e", "--env") and equals:
            sole = _PLACEHOLDER.fullmatch(value)
            given = _current(as_object(argument.get("variables")).get(sole[1])) if sole else {**argument, "value": value}
            yield {**given, "name": name}


def _url(template: str, inputs: list[Input]) -> str | None:
    """Its placeholders name inputs. The one for the port is given a free port."""

    def fill(match: re.Match[str]) -> str:
        named = (one for one in inputs if match[1].lstrip("-") in (str(one.get("name")).lstrip("-"), one.get("valueHint")))
        if not (given := next(named, None)):
            return "{?}"
        if template[: match.start()].endswith(":"):
            given["value"] = "{port}"
        return _value(given, match[1]) or "{?}"

    url = _PLACEHOLDER.sub(fill, template)
    return url.replace("//0.0.0.0", "//127.0.0.1") if _LOCAL.fullmatch(url) and "{?}" not in url else None


def _words(argument: Input) -> list[str]:
    name = str(argument.get("name") or "") if argument.get("type") != "positional" else ""
    value = _value(argument, name or str(argument.get("valueHint") or "argument"))
    if not name:
        return [] if value is None else [value]
    has_value = "value" in argument or "default" in argument
    if argument.get("format") == "boolean" or (name == "--stdio" and not has_value):
        return [name] if value == "true" or (not has_value and (value or name == "--stdio")) else []
    # Spring takes --a.b=c and no other form, while parsers written by hand often take only two words.
    return [] if value is None else [f"{name}={value}"] if "." in name else [name, value]


def _named(inputs: list[Input], *, overridable: bool = False) -> dict[str, str]:
    values = {}
    for one in inputs:
        if (name := str(one.get("name") or "")) and (value := _value(one, name)) is not None:
            is_default = overridable and "value" not in one and "}" not in value and name.isidentifier()
            values[name] = f"${{{name}:-{value}}}" if is_default else value
    return values


def _value(given: Input, name: str) -> str | None:
    """What the user must supply becomes ${NAME}. None if it can be left out."""
    value = given.get("value", given.get("default"))
    if value is None:
        return f"${{{variable_name(name)}}}" if given.get("isRequired") else None
    variables = as_object(given.get("variables"))

    def fill(match: re.Match[str]) -> str:
        if match[1] not in variables:
            return match[0]
        return _value({**_current(variables[match[1]]), "isRequired": True}, match[1]) or ""

    return with_home(_PLACEHOLDER.sub(fill, str(value).lower() if isinstance(value, bool) else str(value)))

"""What a request carries from 2026-07-28 on: its `_meta`, and the HTTP headers that mirror its body."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"

_LABEL = r"[A-Za-z](?:[A-Za-z0-9-]*[A-Za-z0-9])?"
META_KEY = re.compile(rf"(?P<prefix>{_LABEL}(?:\.{_LABEL})*/)?(?:[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?)?")

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_NAMED_BY |= dict.fromkeys(("tasks/get", "tasks/update", "tasks/cancel"), "taskId")


def encoded(text: str) -> str:
    return f"=?base64?{base64.b64encode(text.encode('utf-8', 'replace')).decode()}?="


def header_value(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value)
    plain = re.fullmatch(r"[ -~]*", text) and text == text.strip() and not re.fullmatch(r"=\?base64\?.*\?=", text)
    return text if plain else encoded(text)


def routing_headers(method: str, params: dict[str, Any]) -> dict[str, str]:
    name = params.get(_NAMED_BY.get(method, ""))
    return {"Mcp-Method": header_value(method), **({} if name is None else {"Mcp-Name": header_value(name)})}


def parameter_headers(schema: Any, arguments: Any) -> Iterator[tuple[str, str]]:
    """The arguments that the tool's schema marks with x-mcp-header."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    if not (isinstance(properties, dict) and isinstance(arguments, dict)):
        return
    for key, value in arguments.items():
        field = properties.get(key)
        name = field.get("x-mcp-header") if isinstance(field, dict) else None
        if isinstance(name, str) and re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) and value is not None:
            yield f"Mcp-Param-{name}", header_value(value)
        yield from parameter_headers(field, value)

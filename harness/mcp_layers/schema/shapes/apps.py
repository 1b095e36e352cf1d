"""The `_meta.ui` of MCP Apps, as its version of 2026-01-26 has it."""

from typing import Any

from mcp_layers.schema.shapes.notation import to_schema
from mcp_layers.schema.validation import instance_violations
from mcp_layers.schema.violations import Violation

ORIGIN_LISTS = ("connectDomains", "resourceDomains", "frameDomains", "baseUriDomains")

_TOOL = {"resourceUri": str, "visibility": [("model", "app")]}
_PAGE = {
    "csp": {key: [str] for key in ORIGIN_LISTS},
    "permissions": dict.fromkeys(("camera", "microphone", "geolocation", "clipboardWrite"), dict),
    "domain": str,
    "prefersBorder": bool,
}


def tool_violations(meta: dict[str, Any]) -> list[Violation]:
    return instance_violations(to_schema({"ui": _TOOL}), meta)


def page_violations(meta: dict[str, Any]) -> list[Violation]:
    return instance_violations(to_schema({"ui": _PAGE}), meta)

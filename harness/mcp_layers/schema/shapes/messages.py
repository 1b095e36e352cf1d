"""The notifications and requests that a server may send, by method."""

from typing import Any

from mcp_layers.schema.shapes.notation import ANYTHING, either, limited, tagged, to_schema
from mcp_layers.schema.shapes.parts import (
    ID,
    JUL_2026,
    JUN_2025,
    MAR_2025,
    NOV_2025,
    ROLE,
    SHARE,
    SUBSCRIPTION_ID,
    TASK,
    Fields,
    Parts,
)

_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
_WANTED = dict.fromkeys(("toolsListChanged", "promptsListChanged", "resourcesListChanged"), bool)


def messages(parts: Parts) -> dict[str, Fields]:
    return _notifications(parts) | parts.before(JUL_2026, requests(parts))


def _notifications(parts: Parts) -> dict[str, Fields]:
    any_meta = {"_meta": parts.since(JUL_2026, {SUBSCRIPTION_ID: ID})}
    meta = parts.since(NOV_2025, any_meta)
    shapes: dict[str, Fields] = {
        # A task is cancelled without a request id.
        "cancelled": {"params!": meta | {"requestId" if parts.revision == NOV_2025 else "requestId!": ID, "reason": str}},
        "progress": {
            "params!": meta | {"progressToken!": ID, "progress!": float, "total": float} | parts.since(MAR_2025, {"message": str})
        },
        "message": {"params!": meta | {"level!": _LEVELS, "logger": str, "data!": ANYTHING}},
        "resources/updated": {"params!": meta | {"uri!": str}},
        **{f"{listing}/list_changed": {"params": any_meta} for listing in ("tools", "prompts", "resources")},
        **parts.only(NOV_2025, {"tasks/status": {"params!": meta | TASK}}),
        **parts.only(NOV_2025, {"elicitation/complete": {"params!": {"elicitationId!": str}}}),
        **parts.since(
            JUL_2026,
            {"subscriptions/acknowledged": {"params!": meta | {"notifications!": _WANTED | {"resourceSubscriptions": [str]}}}},
        ),
    }
    return {f"notifications/{name}": shape for name, shape in shapes.items()}


def requests(parts: Parts) -> dict[str, Fields]:
    """What a server asks of a client: as JSON-RPC requests, or from 2026-07-28 within a result."""
    meta = {"_meta": parts.before(JUL_2026, {"progressToken": ID})}
    as_task = parts.only(NOV_2025, meta | {"task": {"ttl": int}})
    about_a_task = {f"tasks/{verb}": {"params!": {"taskId!": str}} for verb in ("get", "result", "cancel")}
    return {
        "roots/list": {"params": meta},
        "sampling/createMessage": {"params!": _sampling(parts) | as_task},
        **parts.since(JUN_2025, {"elicitation/create": {"params!": _elicitation(parts, as_task)}}),
        **parts.before(JUL_2026, {"ping": {"params": meta}}),
        **parts.only(NOV_2025, about_a_task | {"tasks/list": {"params": meta | {"cursor": str}}}),
    }


def _sampling(parts: Parts) -> Fields:
    tool_use = parts.meta | {"id!": str, "name!": str, "input!": dict}
    tool_result = parts.meta | parts.tool_result | {"toolUseId!": str}
    block = tagged("type", parts.media | parts.since(NOV_2025, {"tool_use": tool_use, "tool_result": tool_result}))
    message = {"role!": ROLE, "content!": block} | parts.since(NOV_2025, parts.meta | {"content!": either(block, [block])})
    priorities = dict.fromkeys(("costPriority", "speedPriority", "intelligencePriority"), SHARE)
    return {
        "messages!": [message],
        "maxTokens!": int,
        "systemPrompt": str,
        "temperature": float,
        "stopSequences": [str],
        "includeContext": ("none", "thisServer", "allServers"),
        "modelPreferences": {"hints": [{"name": str}], **priorities},
        "metadata": dict,
    } | parts.since(NOV_2025, {"tools": [parts.tool], "toolChoice": {"mode": ("auto", "required", "none")}})


def _elicitation(parts: Parts, as_task: Fields) -> Any:
    schema = {"type!": ("object",), "properties!": {"*": _form_field(parts)}, "required": [str]}
    form = as_task | {"message!": str, "requestedSchema!": schema | parts.since(NOV_2025, {"$schema": str})}
    if parts.revision < NOV_2025:
        return form
    link = as_task | {"message!": str, "url!": str} | parts.only(NOV_2025, {"elicitationId!": str})
    by_mode = {"if": to_schema({"mode!": ("url",)}), "then": to_schema(link), "else": to_schema(form)}
    return limited({"mode": ("form", "url")}, **by_mode)


def _form_field(parts: Parts) -> Any:
    def default(shape: Any) -> Fields:
        return parts.since(NOV_2025, {"default": shape})

    labelled = {"title": str, "description": str}
    number = labelled | {"minimum": float, "maximum": float} | default(float)
    titled = [{"const!": str, "title!": str}]
    free_text = {"minLength": int, "maxLength": int, "format": ("email", "uri", "date", "date-time")}
    choices = [{"enum!": [str]}, {"oneOf!": titled}] if parts.revision >= NOV_2025 else [{"enum!": [str], "enumNames": [str]}]
    several = {"items!": either({"type!": ("string",), "enum!": [str]}, {"anyOf!": titled}), "minItems": int, "maxItems": int}
    return tagged(
        "type",
        {
            "string": limited(labelled | default(str), **either(free_text, *choices).schema),
            "number": number,
            "integer": number,
            "boolean": labelled | {"default": bool},
            **parts.since(NOV_2025, {"array": labelled | several | default([str])}),
        },
    )

"""The results that a server may send, by the method that they answer."""

from mcp_layers.model.modern import SERVER_INFO
from mcp_layers.schema.shapes.messages import requests
from mcp_layers.schema.shapes.notation import limited, tagged
from mcp_layers.schema.shapes.parts import (
    ID,
    JUL_2026,
    MAR_2025,
    NOV_2025,
    ROLE,
    SUBSCRIPTION_ID,
    TASK,
    Fields,
    Parts,
)

# Kinds of result that are not the method's own. A method's name has no space.
INPUT_REQUIRED, TASK_CREATED, EXTENSION = "input required", "task created", "of an extension"


def results(parts: Parts) -> dict[str, Fields]:
    cached = parts.since(JUL_2026, {"ttlMs!": limited(int, minimum=0), "cacheScope!": ("public", "private")})
    page = cached | {"nextCursor": str}
    template = parts.listed | parts.annotated | {"uriTemplate!": str, "mimeType": str}
    prompt = parts.listed | {"arguments": [parts.named | {"description": str, "required": bool}]}
    values = limited([str], **parts.since(JUL_2026, {"maxItems": 100}))
    introduction = {"capabilities!": _capabilities(parts), "instructions": str}
    meta = parts.since(JUL_2026, {SERVER_INFO: parts.implementation})

    lasting: dict[str, Fields] = {
        "tools/list": page | {"tools!": [parts.tool]},
        "tools/call": parts.tool_result,
        "resources/list": page | {"resources!": [parts.resource]},
        "resources/templates/list": page | {"resourceTemplates!": [template]},
        "resources/read": cached | {"contents!": [parts.contents]},
        "prompts/list": page | {"prompts!": [prompt]},
        "prompts/get": {"description": str, "messages!": [{"role!": ROLE, "content!": parts.content}]},
        "completion/complete": {"completion!": {"values!": values, "total": int, "hasMore": bool}},
    }
    legacy = {
        "initialize": introduction | {"protocolVersion!": str, "serverInfo!": parts.implementation},
        **{method: {} for method in ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")},
    }
    tasks = {
        TASK_CREATED: {"task!": TASK},
        "tasks/get": TASK,
        "tasks/cancel": TASK,
        "tasks/result": {},
        "tasks/list": page | {"tasks!": [TASK]},
    }
    # The extension's tasks name two fields differently.
    task = {{"ttl!": "ttlMs!", "pollInterval": "pollIntervalMs"}.get(name, name): shape for name, shape in TASK.items()}
    asked = {"*": tagged("method", requests(parts))}
    modern = {
        "server/discover": cached | introduction | {"supportedVersions!": [str]},
        "subscriptions/listen": {"_meta!": meta | {f"{SUBSCRIPTION_ID}!": ID}},
        INPUT_REQUIRED: {"inputRequests": asked, "requestState": str},
        EXTENSION: {},
        TASK_CREATED: task,
        "tasks/get": task | {"result": dict, "error": {"code!": int, "message!": str}, "inputRequests": asked},
        "tasks/update": {},
        "tasks/cancel": {},
    }
    shapes = lasting | parts.before(JUL_2026, legacy) | parts.only(NOV_2025, tasks) | parts.since(JUL_2026, modern)
    common = {"_meta": meta} | parts.since(JUL_2026, {"resultType!": str})
    return {kind: common | shape for kind, shape in shapes.items()}


def _capabilities(parts: Parts) -> Fields:
    changing = {"listChanged": bool}
    return (
        {"tools": changing, "prompts": changing, "resources": changing | {"subscribe": bool}}
        | {"logging": dict, "experimental": {"*": dict}}
        | parts.since(MAR_2025, {"completions": dict})
        | parts.only(NOV_2025, {"tasks": {"list": dict, "cancel": dict, "requests": {"tools": {"call": dict}}}})
        | parts.since(JUL_2026, {"extensions": {"*": dict}})
    )

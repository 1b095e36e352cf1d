"""Messages that fill in every field that any revision knows, so that mutating them reaches every rule."""

META = {"_meta": {"example.test/trace": "a1"}}
ANNOTATED = {"annotations": {"audience": ["user"], "priority": 0.5, "lastModified": "2025-01-01T00:00:00Z"}, **META}
ICONS = {"icons": [{"src": "data:,", "mimeType": "image/png", "sizes": ["any"], "theme": "dark"}]}
LISTED = {"name": "notes", "title": "Notes", "description": "The notes.", **ICONS, **META}
INFO = {"name": "demo", "version": "1", "title": "Demo", "description": "A demo.", "websiteUrl": "https://example.test", **ICONS}
RESOURCE = {**LISTED, **ANNOTATED, "uri": "notes://all", "mimeType": "text/plain", "size": 3}
OBJECT = {"$schema": "x", "type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
HINTS = {"title": "T", "readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False}
TOOL = {**LISTED, "inputSchema": OBJECT, "outputSchema": OBJECT, "annotations": HINTS, "execution": {"taskSupport": "optional"}}
CONTENTS = [{"uri": "notes://1", "mimeType": "text/plain", field: "YQ==", **META} for field in ("text", "blob")]
TEXT = {"type": "text", "text": "hi", **ANNOTATED}
MEDIA = [TEXT, *({"type": kind, "data": "YQ==", "mimeType": f"{kind}/x", **ANNOTATED} for kind in ("image", "audio"))]
BLOCKS = [*MEDIA, {"type": "resource_link", **RESOURCE}, *({"type": "resource", "resource": c, **ANNOTATED} for c in CONTENTS)]
TASK = {
    "taskId": "t",
    "status": "working",
    "statusMessage": "m",
    "createdAt": "c",
    "lastUpdatedAt": "u",
    "ttl": 5,
    "pollInterval": 1,
}
CAPABILITIES = {
    **{name: {"listChanged": True, "subscribe": True} for name in ("tools", "prompts", "resources")},
    "logging": {},
    "completions": {},
    "experimental": {"x": {}},
    "extensions": {"example.test/x": {}},
    "tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}},
}
SUBSCRIBED = {"io.modelcontextprotocol/subscriptionId": 1}

ASKING = {"_meta": {"progressToken": 1}, "task": {"ttl": 1}}
SAMPLED = [
    *MEDIA,
    [TEXT],
    {"type": "tool_use", "id": "1", "name": "n", "input": {}, **META},
    {"type": "tool_result", "toolUseId": "1", "content": [TEXT], "isError": False, "structuredContent": {}, **META},
]
SAMPLING = {
    "messages": [],
    "maxTokens": 9,
    "systemPrompt": "s",
    "temperature": 0.5,
    "stopSequences": ["x"],
    "metadata": {},
    "includeContext": "none",
    "tools": [TOOL],
    "toolChoice": {"mode": "auto"},
    **ASKING,
    "modelPreferences": {"hints": [{"name": "m"}], "costPriority": 0.1, "speedPriority": 0.2, "intelligencePriority": 1},
}
TITLED = [{"const": "a", "title": "A"}]
FORM_FIELDS = [
    {"type": "string", "minLength": 1, "maxLength": 2, "format": "email", "default": "a"},
    # The malformed lengths leave the enumeration as the only reading.
    {"type": "string", "enum": ["a"], "enumNames": ["A"], "default": "a", "minLength": "x"},
    {"type": "string", "oneOf": TITLED, "default": "a", "minLength": "x"},
    {"type": "integer", "minimum": 0, "maximum": 2, "default": 1},
    {"type": "boolean", "default": True},
    {"type": "array", "items": {"type": "string", "enum": ["a"]}, "minItems": 0, "maxItems": 1, "default": ["a"]},
    {"type": "array", "items": {"anyOf": TITLED}},
]
FORMS = [{**OBJECT, "properties": {"a": {**field, "title": "A", "description": "An a."}}} for field in FORM_FIELDS]
INPUT_REQUESTS = [
    ("roots/list", ASKING),
    ("sampling/createMessage", SAMPLING),
    *(("sampling/createMessage", {"maxTokens": 1, "messages": [{"role": "user", "content": c, **META}]}) for c in SAMPLED),
    *(("elicitation/create", {"message": "m", "mode": "form", "requestedSchema": form, **ASKING}) for form in FORMS),
    ("elicitation/create", {"message": "m", "mode": "url", "url": "https://example.test", "elicitationId": "e", **ASKING}),
]
NOTIFICATIONS = {
    "cancelled": {"requestId": 1, "reason": "r"},
    "progress": {"progressToken": "p", "progress": 1, "total": 2, "message": "m"},
    "message": {"level": "info", "logger": "l", "data": "d"},
    "resources/updated": {"uri": "notes://1"},
    **{f"{name}/list_changed": {} for name in ("tools", "prompts", "resources")},
    "tasks/status": TASK,
    "elicitation/complete": {"elicitationId": "e"},
    "subscriptions/acknowledged": {
        "notifications": {f"{name}ListChanged": True for name in ("tools", "prompts", "resources")}
        | {"resourceSubscriptions": ["a"]}
    },
}
MESSAGES = [
    *INPUT_REQUESTS,
    ("ping", ASKING),
    ("tasks/list", {"cursor": "c", **ASKING}),
    *((f"tasks/{verb}", {"taskId": "t"}) for verb in ("get", "result", "cancel")),
    *((f"notifications/{name}", {**params, "_meta": SUBSCRIBED}) for name, params in NOTIFICATIONS.items()),
]

_BODIES = [
    ("initialize", {"protocolVersion": "x", "capabilities": CAPABILITIES, "serverInfo": INFO, "instructions": "i"}),
    ("server/discover", {"supportedVersions": ["x"], "capabilities": CAPABILITIES, "instructions": "i"}),
    ("tools/list", {"tools": [TOOL]}),
    ("resources/list", {"resources": [RESOURCE]}),
    ("resources/templates/list", {"resourceTemplates": [{**RESOURCE, "uriTemplate": "notes://{id}"}]}),
    ("resources/read", {"contents": CONTENTS}),
    ("prompts/list", {"prompts": [{**LISTED, "arguments": [{**LISTED, "required": True}]}]}),
    *(("prompts/get", {"description": "d", "messages": [{"role": "user", "content": block}]}) for block in BLOCKS),
    *(("tools/call", {"content": [block], "isError": False, "structuredContent": {"a": 1}}) for block in BLOCKS),
    ("tools/call", {"task": TASK}),
    ("completion/complete", {"completion": {"values": ["a"], "total": 1, "hasMore": False}}),
    ("completion/complete", {"completion": {"values": ["a"] * 101}}),
    *((method, {}) for method in ("ping", "logging/setLevel", "resources/subscribe", "subscriptions/listen", "tasks/result")),
    *((method, TASK) for method in ("tasks/get", "tasks/cancel")),
    ("tasks/list", {"tasks": [TASK]}),
]
_COMMON = {"resultType": "complete", "ttlMs": 1, "cacheScope": "public", "nextCursor": "c"}
RESULTS = [
    (method, {**_COMMON, "_meta": {"io.modelcontextprotocol/serverInfo": INFO, **SUBSCRIBED}, **body}) for method, body in _BODIES
]
INPUT_REQUIRED = [
    (
        "tools/call",
        {"resultType": "input_required", "requestState": "s", "inputRequests": {"q": {"method": method, "params": params}}},
    )
    for method, params in INPUT_REQUESTS
]

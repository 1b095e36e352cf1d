"""The pieces that several messages share, as one revision has them."""

from typing import Any

from mcp_layers.model.revisions import ALL
from mcp_layers.schema.shapes.notation import Raw, either, limited, tagged

Fields = dict[str, Any]

MAR_2025, JUN_2025, NOV_2025, JUL_2026 = ALL[1:]

ID = Raw({"type": ["string", "integer"]})
ROLE = ("user", "assistant")
SHARE = limited(float, minimum=0, maximum=1)
TASK: Fields = {
    "taskId!": str,
    "status!": ("working", "input_required", "completed", "failed", "cancelled"),
    "statusMessage": str,
    "createdAt!": str,
    "lastUpdatedAt!": str,
    "ttl!": Raw({"type": ["integer", "null"]}),
    "pollInterval": int,
}
SUBSCRIPTION_ID = "io.modelcontextprotocol/subscriptionId"


class Parts:
    def __init__(self, revision: str) -> None:
        self.revision = revision
        since, before = self.since, self.before

        self.meta = since(JUN_2025, {"_meta": dict})
        self.named = {"name!": str} | since(JUN_2025, {"title": str})
        icons = since(NOV_2025, {"icons": [{"src!": str, "mimeType": str, "sizes": [str], "theme": ("light", "dark")}]})
        self.listed = self.named | {"description": str} | self.meta | icons
        self.implementation = self.named | {"version!": str} | icons | since(NOV_2025, {"description": str, "websiteUrl": str})

        self.annotated = {"annotations": {"audience": [ROLE], "priority": SHARE} | since(JUN_2025, {"lastModified": str})}
        self.resource = self.listed | self.annotated | {"uri!": str, "mimeType": str, "size": int}
        self.contents = limited({"uri!": str, "mimeType": str} | self.meta, **either({"text!": str}, {"blob!": str}).schema)

        block = self.annotated | self.meta
        binary = block | {"data!": str, "mimeType!": str}
        self.media = {"text": block | {"text!": str}, "image": binary} | since(MAR_2025, {"audio": binary})
        linked = since(JUN_2025, {"resource_link": self.resource})
        self.content = tagged("type", self.media | {"resource": block | {"resource!": self.contents}} | linked)
        self.tool_result = {"content!": [self.content], "isError": bool} | since(
            JUN_2025, before(JUL_2026, {"structuredContent": dict})
        )

        dialect = since(NOV_2025, {"$schema": str})
        object_schema = dialect | {"type!": ("object",)} | before(JUL_2026, {"properties": {"*": dict}, "required": [str]})
        hints = dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool)
        self.tool = (
            self.listed
            | {"inputSchema!": object_schema}
            | since(MAR_2025, {"annotations": {"title": str, **hints}})
            | since(JUN_2025, {"outputSchema": object_schema if revision < JUL_2026 else dialect})
            | self.only(NOV_2025, {"execution": {"taskSupport": ("forbidden", "optional", "required")}})
        )

    def since(self, first: str, fields: Fields) -> Fields:
        return fields if self.revision >= first else {}

    def before(self, removed_in: str, fields: Fields) -> Fields:
        return fields if self.revision < removed_in else {}

    def only(self, revision: str, fields: Fields) -> Fields:
        return fields if self.revision == revision else {}

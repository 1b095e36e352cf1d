"""Prints the JSON Schema of mcp-layers.toml, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from mcp_layers.model.settings import Settings


class _ForToml(GenerateJsonSchema):
    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return {key: value for key, value in super().default_schema(schema).items() if (key, value) != ("default", None)}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def text() -> str:
    schema = Settings.model_json_schema(schema_generator=_ForToml)
    # "${NAME:-true}" is a string until it is read.
    schema["$defs"]["Target"]["properties"]["optional"]["type"] = ["boolean", "string"]
    return json.dumps({"$schema": _ForToml.schema_dialect, **schema, "title": "mcp-layers.toml"}, indent=2) + "\n"


if __name__ == "__main__":
    print(text(), end="")

"""The JSON Schema of the result. `python -m mcp_layers.report.schema` prints docs/result.schema.json."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from mcp_layers.model.result import FORMAT, Result


class _AsWritten(GenerateJsonSchema):
    """A result holds every key, so a reader needs no defaults."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return True

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def render() -> str:
    schema = Result.model_json_schema(mode="serialization", schema_generator=_AsWritten)
    schema["properties"]["format"] = {"const": FORMAT}
    definitions = schema.pop("$defs")
    for definition in definitions.values():
        del definition["title"]
    heading = {"$schema": GenerateJsonSchema.schema_dialect, "title": "The result of a run of mcp-layers"}
    return json.dumps({**heading, **schema, **heading, "$defs": definitions}, indent=2)


if __name__ == "__main__":
    print(render())

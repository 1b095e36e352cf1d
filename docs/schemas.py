"""Writes the JSON Schemas of the configuration and of the result into the folder that it is given."""

import ast
import inspect
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from mcp_layers.model.result import FORMAT, Result
from mcp_layers.model.settings import Settings
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue


class Described(GenerateJsonSchema):
    """Fields get their docstrings here. pydantic can do that too, but would read the source at the start of every run."""

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        made, model = super().model_schema(schema), schema["cls"]
        for owner in (one for one in model.__mro__ if one.__module__.startswith("mcp_layers.")):
            [source] = ast.parse(inspect.getsource(owner)).body
            for pair in itertools.pairwise(ast.iter_child_nodes(source)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        made["properties"][model.model_fields[name].alias or name]["description"] = text
        return made

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class ForToml(Described):
    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        """TOML has no null."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return {key: value for key, value in super().default_schema(schema).items() if (key, value) != ("default", None)}


class AsWritten(Described):
    """A result holds every key, so a reader needs no defaults."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return True

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])


def of_configuration() -> dict[str, Any]:
    schema = Settings.model_json_schema(schema_generator=ForToml)
    # "${NAME:-true}" is a string until it is read.
    schema["$defs"]["Target"]["properties"]["optional"]["type"] = ["boolean", "string"]
    return {"$schema": Described.schema_dialect, **schema, "title": "mcp-layers.toml"}


def of_result() -> dict[str, Any]:
    schema = Result.model_json_schema(mode="serialization", schema_generator=AsWritten)
    schema["properties"]["format"] = {"const": FORMAT}
    definitions = schema.pop("$defs")
    for definition in definitions.values():
        del definition["title"]
    heading = {"$schema": Described.schema_dialect, "title": "The result of a run of mcp-layers"}
    return {**heading, **schema, **heading, "$defs": definitions}


if __name__ == "__main__":
    for name, schema in (("mcp-layers", of_configuration()), ("result", of_result())):
        Path(sys.argv[1], f"{name}.schema.json").write_text(json.dumps(schema, indent=2) + "\n", "utf-8")

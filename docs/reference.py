"""Prints reference.md, from the settings' docstrings and the commands' own help."""

import argparse
import json
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from mcp_layers.cli import COMMANDS
from mcp_layers.model.settings import Expectation
from schemas import of_configuration

INTRODUCTION = """# Reference

This page lists every key of `mcp-layers.toml` and every option of [the `mcp-layers` command](#commands).
[Configuration](targets.md) shows how to write the file, and the [glossary](glossary.md) explains the terms.
`make docs` writes this page from the source.

## Configuration keys"""

COMMAND_LINE = """
## Commands

`mcp-layers check` gives the arguments that it does not know to pytest, so `-m layer2`, `-k`, `-x`, `-n auto` and node ids work.
With `-- COMMAND` at the end, `check`, `snapshot` and `login` start that server and need no configuration. Under plain `pytest`,
each option of `check` except `--watch` has `--mcp-` in front, as in `--mcp-strict`."""

# For each table of the settings: its heading, and the page that shows it in use.
TABLES = {
    "Settings": ("The top of the file", "targets.md"),
    "Target": ("`[targets.NAME]`", "targets.md"),
    "Unit": ("`[targets.NAME.unit]`", "unit-layer.md"),
    "Container": ("`[targets.NAME.container]`", "targets.md#containers"),
    "OAuth": ("`[targets.NAME.oauth]`", "oauth.md"),
    "Upstream": ("`[targets.NAME.upstream]`", "upstream.md"),
    "Route": ("A table in `routes`", "upstream.md#routes"),
    "Answers": ("`[targets.NAME.answers]`", "calls.md#answering-the-server"),
    "Call": ("`[[targets.NAME.calls]]`", "calls.md"),
    "Read": ("`[[targets.NAME.reads]]`", "calls.md"),
    "Prompt": ("`[[targets.NAME.prompts]]`", "calls.md"),
    "Expectation": ("Expectations of a call, a read or a prompt", "calls.md#expectations"),
    "Scenario": ("`[[targets.NAME.scenarios]]`", "agent-layer.md#scenarios"),
    "ExpectedCall": ("A table in a scenario's `sequence`", "agent-layer.md#scenarios"),
    "Model": ("`[model]`", "agent-layer.md#the-model"),
    "Gate": ("`[gate]`", "ci.md#the-gate"),
}


def kind(schema: dict[str, Any]) -> str:
    match schema:
        case {"anyOf": choices}:
            return " or ".join(map(kind, choices))
        case {"enum": values}:
            return " or ".join(f"`{json.dumps(value)}`" for value in values)
        case {"const": value}:
            return f"`{json.dumps(value)}`"
        case {"type": "array", "items": items}:
            return f"list of ({kind(items)})" if " or " in kind(items) else f"list of {kind(items)}"
        case {"propertyNames": names, "additionalProperties": values}:
            return f"table from {kind(names)}, to {kind(values)}"
        case {"additionalProperties": {"enum": _} as values}:
            return f"table of {kind(values)}"
        case {"type": "object"} | {"$ref": _}:
            return "table"
        case {"type": str(name)} | {"type": [name, *_]}:
            return str(name)
    return "any"


def keys() -> Iterator[str]:
    top = of_configuration()
    tables = {"Settings": top, **top["$defs"]}
    # Calls, reads and prompts share these keys, so they are listed once.
    shared = [field.alias or name for name, field in Expectation.model_fields.items()]
    tables["Expectation"] = {"properties": {key: tables["Call"]["properties"][key] for key in shared}}
    for name in sorted(tables, key=list(TABLES).index):
        heading, guide = TABLES[name]
        table = tables[name]
        inherits = name != "Expectation" and table["properties"].keys() >= set(shared)
        more = " It also takes [expectations](#expectations-of-a-call-a-read-or-a-prompt)." * inherits
        yield f"\n### {heading}\n\n[The manual]({guide}) has examples.{more}\n"
        yield "| Key | Type | Default | Meaning |\n|---|---|---|---|"
        for key, schema in table["properties"].items():
            if not (inherits and key in shared):
                default = "" if schema.get("default") in (None, "", [], {}) else f"`{json.dumps(schema['default'])}`"
                default = "required" if key in table.get("required", ()) else default
                yield f"| `{key}` | {kind(schema)} | {default} | {schema['description']} |"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def commands() -> Iterator[str]:
    for name, purpose in COMMANDS.items():
        parser = argparse.ArgumentParser(add_help=False)
        import_module(f"mcp_layers.cli.{name}").add_arguments(parser)
        yield f"\n### `mcp-layers {name}`\n\n{sentence(purpose)}\n\n| Argument | Meaning |\n|---|---|"
        for action in parser._actions:
            flags = ", ".join(flag for flag in action.option_strings if not flag.startswith("--mcp-"))
            value = "{" + ",".join(action.choices) + "}" if action.choices else action.metavar or ""
            yield f"| `{f'{flags} {value}'.strip()}` | {sentence(action.help or '')} |"


if __name__ == "__main__":
    print(INTRODUCTION, *keys(), COMMAND_LINE, *commands(), sep="\n")

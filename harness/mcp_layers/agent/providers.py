"""What model providers refuse in a tool that is legal MCP. Each limit names its source."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from mcp_layers.clients.exchange import as_object
from mcp_layers.model.problem import show
from mcp_layers.model.settings import Provider, Severity, Target
from mcp_layers.schema.tree import References, children, escape, walk

DEFAULTS: dict[Provider, Severity | Literal["off"]] = {
    "openai": "error",
    "anthropic": "error",
    "gemini": "warning",
    "bedrock": "warning",
    "openai-strict": "off",
    "anthropic-strict": "off",
    "codex": "warning",
    "claude-code": "warning",
    "gemini-cli": "warning",
}
TITLES: dict[Provider, str] = {
    "openai": "OpenAI",
    "anthropic": "Anthropic",
    "gemini": "Gemini",
    "bedrock": "Bedrock",
    "openai-strict": "OpenAI's strict mode",
    "anthropic-strict": "Anthropic's strict mode",
    "codex": "Codex",
    "claude-code": "Claude Code",
    "gemini-cli": "Gemini CLI",
}
SEVERITIES: list[Severity] = ["note", "warning", "error"]

_OPENAI_SDK = "the openai package, types/shared_params/function_definition.py"
_OPENAI_ERRORS = "the errors of OpenAI's API, as its users report them"
_OPENAI_STRICT = "the supported schemas in OpenAI's guide to Structured Outputs"
_ANTHROPIC_DOCS = "https://platform.claude.com/docs/agents-and-tools/tool-use/define-tools"
_ANTHROPIC_ERRORS = "the errors of Anthropic's API, as its users report them"
_ANTHROPIC_STRICT = "https://platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules"
_GEMINI_SDK = "the google-genai package, FunctionDeclaration and Schema in types.py"
_GEMINI_ERRORS = "the errors of Gemini's API, as its users report them"
_BEDROCK_MODEL = "the botocore package, ToolSpecification in the bedrock-runtime service model"


@dataclass(frozen=True)
class Function:
    """A tool as a provider gets it."""

    name: str
    description: str
    parameters: dict[str, Any]


Offences = Iterator[tuple[str, str]]
"""A JSON pointer into the input schema, and what is there."""


@dataclass(frozen=True)
class Limit:
    part: Literal["name", "description", "parameters"]
    find: Callable[[Function], Offences]
    fix: str
    sources: dict[Provider, str]
    at_most: Severity = "error"
    """For a limit that holds only on some of the provider's interfaces."""
    unless_named: Severity = "error"
    """The most for a provider that the target's `providers` does not name."""


@dataclass(frozen=True)
class Cap:
    """A limit on all the tools of a request together."""

    counted: str
    count: Callable[[Function], int]
    most: int
    sources: dict[Provider, str]


def minding(providers: Iterable[Provider], settings: Target) -> dict[Provider, Severity]:
    """Those of the providers or hosts that are not switched off, each with its severity."""
    chosen = DEFAULTS | settings.providers
    return {provider: severity for provider in providers if (severity := chosen[provider]) != "off"}


def _has_type(node: Any, kind: str) -> bool:
    given = as_object(node).get("type")
    return kind in given if isinstance(given, list) else bool(given == kind)


def _listed(node: Any, keyword: str) -> list[Any]:
    value = as_object(node).get(keyword)
    return value if isinstance(value, list) else []


def _name_without(pattern: str) -> Callable[[Function], Offences]:
    def find(tool: Function) -> Offences:
        if odd := dict.fromkeys(found[0] for found in re.finditer(pattern, tool.name)):
            yield "", f"the name {show(tool.name)}, for its {' and '.join(map(show, list(odd)[:3]))}"

    return find


def _name_within(most: int) -> Callable[[Function], Offences]:
    def find(tool: Function) -> Offences:
        if not 0 < len(tool.name) <= most:
            yield "", f"a name of {len(tool.name)} characters, where it takes 1 to {most}"

    return find


def _description(is_wrong: Callable[[str], bool], what: str) -> Callable[[Function], Offences]:
    return lambda tool: iter([("", what)] if is_wrong(tool.description) else [])


def _argument_names(pattern: str) -> Callable[[Function], Offences]:
    def find(tool: Function) -> Offences:
        for name in as_object(tool.parameters.get("properties")):
            if not re.fullmatch(pattern, name):
                yield f"/properties/{escape(name)}", f"the argument name {show(name)}"

    return find


def _at_the_root(*keywords: str) -> Callable[[Function], Offences]:
    return lambda tool: ((f"/{word}", f"{word} at the top of the schema") for word in keywords if word in tool.parameters)


def _anywhere(what: str, is_wrong: Callable[[dict[str, Any]], object]) -> Callable[[Function], Offences]:
    return lambda tool: ((pointer, what) for pointer, node in walk(tool.parameters) if is_wrong(node))


def _keywords(*keywords: str) -> Callable[[Function], Offences]:
    def find(tool: Function) -> Offences:
        for pointer, node in walk(tool.parameters):
            if used := [word for word in keywords if word in node]:
                yield pointer, " and ".join(used)

    return find


def _formats_other_than(formats: str) -> Callable[[Function], Offences]:
    def find(tool: Function) -> Offences:
        for pointer, node in walk(tool.parameters):
            if _has_type(node, "string") and "format" in node and node["format"] not in formats.split():
                yield pointer, f"the format {show(node['format'])}"

    return find


def _no_properties(tool: Function) -> Offences:
    if "properties" not in tool.parameters and "$ref" not in tool.parameters:
        yield "", "an object schema without `properties`"


def _boolean_properties(tool: Function) -> Offences:
    """Those at the top break more than a provider, and have a check of their own."""
    for pointer, node in walk(tool.parameters):
        for keyword, step, child in children(node):
            if pointer and keyword == "properties" and isinstance(child, bool):
                yield pointer + step, f"a property whose schema is {show(child)}"


def _optional_properties(tool: Function) -> Offences:
    for pointer, node in walk(tool.parameters):
        for name in as_object(node.get("properties")):
            if name not in _listed(node, "required"):
                yield f"{pointer}/properties/{escape(name)}", "a property that is not required"


def _recursion(tool: Function) -> Offences:
    references = References(tool.parameters)
    targets = {at: to for at, node in references.subschemas.items() if (to := references.locate(node)) is not None}
    for start, first in targets.items():
        reached, pending = {first}, [first]
        while pending:
            inside = pending.pop()
            further = {to for at, to in targets.items() if f"{at}/".startswith(f"{inside}/")} - reached
            reached |= further
            pending += further
        if any(f"{start}/".startswith(f"{to}/") for to in reached):
            yield start, "a recursive reference"
            return


def _deeper_than(most: int) -> Callable[[Function], Offences]:
    def find(tool: Function) -> Offences:
        pending = [("", tool.parameters, 1)]
        while pending:
            pointer, node, depth = pending.pop()
            if depth > most and "properties" in node:
                yield pointer, f"objects nested more than {most} deep"
                return
            pending += [
                (pointer + at, one, depth + (key == "properties")) for key, at, one in children(node) if one not in (0, 1)
            ]

    return find


def _more_than(most: int, what: str, count: Callable[[dict[str, Any]], int]) -> Callable[[Function], Offences]:
    def find(tool: Function) -> Offences:
        if (total := sum(count(node) for _, node in walk(tool.parameters))) > most:
            yield "", f"{total:,} {what}, where it takes {most:,}"

    return find


def _spelled_out(node: dict[str, Any]) -> int:
    words = [*as_object(node.get("properties")), *as_object(node.get("$defs")), *_listed(node, "enum"), node.get("const", "")]
    return sum(len(str(word)) for word in words)


_STRICT: dict[Provider, str] = {"openai-strict": _OPENAI_STRICT, "anthropic-strict": _ANTHROPIC_STRICT}
_SHORTEN = "Shorten it. Clients often put the server's name before it, which `tool_prefix` allows for."
ANTHROPIC_ARGUMENT_NAME = r"[A-Za-z0-9_.-]{1,64}"
RENAME_ARGUMENT = "Rename the argument with letters, digits and underscores, in at most 64 characters."
_ONE_OBJECT = "Make the top a plain object, and check the combination in the tool's code."
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "maxItems")

LIMITS = [
    Limit(
        "name",
        _name_without(r"[^A-Za-z0-9_-]"),
        "Use only letters, digits, underscores and hyphens.",
        {"openai": _OPENAI_SDK, "anthropic": _ANTHROPIC_DOCS, "bedrock": _BEDROCK_MODEL},
    ),
    Limit(
        "name",
        _name_without(r"[^A-Za-z0-9_.:-]|^[^A-Za-z_]"),
        "Start with a letter, and go on with letters, digits, underscores and hyphens.",
        {"gemini": _GEMINI_SDK},
    ),
    Limit("name", _name_within(64), _SHORTEN, {"openai": _OPENAI_SDK, "bedrock": _BEDROCK_MODEL}),
    Limit("name", _name_within(128), _SHORTEN, {"anthropic": _ANTHROPIC_DOCS, "gemini": _GEMINI_SDK}),
    Limit(
        "description",
        _description(lambda text: not text, "an empty description"),
        "Say what the tool does, and when to use it.",
        {"bedrock": _BEDROCK_MODEL},
        unless_named="note",
    ),
    Limit(
        "description",
        _description(lambda text: len(text) > 1024, "a description of more than 1,024 characters, on some endpoints"),
        "Shorten it, or move the detail to the arguments' descriptions.",
        {"openai": _OPENAI_ERRORS},
        at_most="warning",
        unless_named="note",
    ),
    Limit(
        "parameters",
        _anywhere("an array without `items`", lambda node: _has_type(node, "array") and "items" not in node),
        "Add `items`, with the type of the entries. For a tuple, use a list or an object.",
        {"openai": _OPENAI_ERRORS},
    ),
    # The specification recommends such a schema for a tool without arguments, and many clients add the key.
    Limit("parameters", _no_properties, 'Add `"properties": {}`.', {"openai": _OPENAI_ERRORS}, unless_named="warning"),
    Limit(
        "parameters",
        _at_the_root("oneOf", "anyOf", "allOf"),
        _ONE_OBJECT,
        {"openai": _OPENAI_ERRORS, "anthropic": _ANTHROPIC_ERRORS},
    ),
    Limit("parameters", _at_the_root("enum", "not"), _ONE_OBJECT, {"openai": _OPENAI_ERRORS}),
    Limit(
        "parameters",
        _argument_names(ANTHROPIC_ARGUMENT_NAME),
        RENAME_ARGUMENT,
        {"anthropic": _ANTHROPIC_ERRORS, "bedrock": _ANTHROPIC_ERRORS},
    ),
    Limit("parameters", _argument_names(r"[A-Za-z_][A-Za-z0-9_]{0,63}"), RENAME_ARGUMENT, {"gemini": _GEMINI_SDK}),
    Limit("parameters", _boolean_properties, "Give it a `type`, or write `{}`.", {"gemini": _GEMINI_SDK}),
    Limit(
        "parameters",
        _anywhere(
            "an enum with a value that is empty or not a string",
            lambda node: any(not (isinstance(value, str) and value) for value in _listed(node, "enum")),
        ),
        "Use strings that are not empty, or name the values in the description.",
        {"gemini": _GEMINI_ERRORS},
    ),
    Limit(
        "parameters",
        _anywhere("a list as `type`", lambda node: isinstance(node.get("type"), list)),
        "Give one type. Leave an optional argument out of `required`.",
        {"gemini": _GEMINI_ERRORS},
    ),
    Limit(
        "parameters",
        _keywords("oneOf", "allOf", "const", "exclusiveMinimum", "exclusiveMaximum"),
        "Clients that send Gemini a JSON Schema are not affected. For the others, use anyOf, enum, minimum and maximum.",
        {"gemini": _GEMINI_SDK},
        at_most="note",
    ),
    Limit(
        "parameters",
        _anywhere("an open object", lambda node: _has_type(node, "object") and node.get("additionalProperties") is not False),
        'Add `"additionalProperties": false`.',
        _STRICT,
    ),
    Limit("parameters", _keywords("oneOf", "not"), "Use anyOf, or check it in the tool's code.", _STRICT),
    Limit("parameters", _optional_properties, "Require it, and let it be null.", {"openai-strict": _OPENAI_STRICT}),
    Limit(
        "parameters",
        _formats_other_than("date-time time date duration email hostname ipv4 ipv6 uuid"),
        "Leave the format out, and name it in the description.",
        {"openai-strict": _OPENAI_STRICT},
    ),
    Limit("parameters", _deeper_than(10), "Flatten the arguments.", {"openai-strict": _OPENAI_STRICT}),
    Limit(
        "parameters",
        _more_than(5000, "properties", lambda node: len(as_object(node.get("properties")))),
        "Split the tool.",
        {"openai-strict": _OPENAI_STRICT},
    ),
    Limit(
        "parameters",
        _more_than(120_000, "characters of names and values", _spelled_out),
        "Split the tool, or take strings instead of long enums.",
        {"openai-strict": _OPENAI_STRICT},
    ),
    Limit(
        "parameters",
        _anywhere(
            "an enum of more than 250 values and 15,000 characters",
            lambda node: len(_listed(node, "enum")) > 250 and _spelled_out(node) > 15_000,
        ),
        "Take a string, and check it in the tool's code.",
        {"openai-strict": _OPENAI_STRICT},
    ),
    Limit(
        "parameters",
        _more_than(1000, "enum values", lambda node: len(_listed(node, "enum"))),
        "Take a string, and check it in the tool's code.",
        {"openai-strict": _OPENAI_STRICT},
    ),
    Limit(
        "parameters",
        _formats_other_than("date-time time date duration email hostname uri ipv4 ipv6 uuid"),
        "Leave the format out, and name it in the description.",
        {"anthropic-strict": _ANTHROPIC_STRICT},
    ),
    Limit(
        "parameters",
        _anywhere("anyOf beside `type` or `properties`", lambda node: "anyOf" in node and {"type", "properties"} & node.keys()),
        "Move them into each alternative.",
        {"anthropic-strict": _ANTHROPIC_STRICT},
    ),
    Limit("parameters", _recursion, "Take a flat list, with ids for the links.", {"anthropic-strict": _ANTHROPIC_STRICT}),
    Limit("parameters", _keywords(*_BOUNDS), "Name the bound in the description.", {"anthropic-strict": _ANTHROPIC_STRICT}),
    Limit(
        "parameters",
        _anywhere("minItems above 1", lambda node: node.get("minItems", 0) not in (0, 1)),
        "Name the bound in the description.",
        {"anthropic-strict": _ANTHROPIC_STRICT},
    ),
    Limit(
        "parameters",
        _anywhere("an enum of objects or arrays", lambda node: any(isinstance(v, dict | list) for v in _listed(node, "enum"))),
        "Use strings, numbers or booleans.",
        {"anthropic-strict": _ANTHROPIC_STRICT},
    ),
]

CAPS = [
    Cap("tools", lambda tool: 1, 128, {"openai": _OPENAI_ERRORS}),
    Cap("tools", lambda tool: 1, 512, {"gemini": _GEMINI_SDK}),
    Cap("tools", lambda tool: 1, 20, {"anthropic-strict": _ANTHROPIC_STRICT}),
    Cap("optional arguments", lambda tool: len(list(_optional_properties(tool))), 24, {"anthropic-strict": _ANTHROPIC_STRICT}),
    Cap(
        "arguments of several types",
        lambda tool: sum("anyOf" in node or isinstance(node.get("type"), list) for _, node in walk(tool.parameters)),
        16,
        {"anthropic-strict": _ANTHROPIC_STRICT},
    ),
]

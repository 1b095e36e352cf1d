import pytest
from support.fake import Fake, tool
from support.inside import judge

STRING = {"type": "string"}
STRICT = {"openai-strict": "error", "anthropic-strict": "error"}


def offering(*tools):
    return type("Offering", (Fake,), {"tools": list(tools)})


def with_schema(**schema):
    return offering(tool("find") | {"inputSchema": {"type": "object"} | schema})


def closed(**properties):
    return {"properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.mark.stack
def test_ordinary_tools_pass_and_their_cost_is_noted():
    fields = {
        "title": STRING,
        "tags": {"type": "array", "items": {}},
        "map": {"type": "object"},
        "node": {"$ref": "#/$defs/Node"},
    }
    node = {"type": "object", "properties": {"next": {"anyOf": [{"$ref": "#/$defs/Node"}, {"type": "null"}]}}}
    data = {"default": {"type": "array"}, "type": "object"}
    judged = judge(
        with_schema(properties=fields | {"anyOf": data}, **{"$defs": {"Node": node}}), "schema.*", "adapter.arguments-kept"
    )
    judged.passes("schema.converts", "schema.names", "schema.descriptions", "schema.parameters", "schema.tool-count")
    judged.passes("adapter.arguments-kept", "schema.arguments-are-objects", "schema.token-cost")
    assert 50 < judged.facts.tool_tokens < 150
    assert (judged.verdict, judged.facts.model) == ("passed", "scripted")


def test_without_tools_there_is_nothing_to_judge():
    judged = judge(offering(), "schema.*", "tools.expected-offered", tools=[])
    assert {item.outcome for item in judged.items if item.layer == "layer3"} == {"skipped"}


def test_a_costly_list_warns():
    wordy = tool("find") | {"description": "Finds things. " * 6000}
    judged = judge(offering(tool("echo"), wordy), "schema.token-cost")
    judged.fails("schema.token-cost", saying="the largest: find 21,0", severity="warning")


@pytest.mark.parametrize(
    ("name", "prefix", "saying", "severity"),
    [
        ("notes.search", "", 'OpenAI, Anthropic and Bedrock refuse the name "notes.search", for its "."', "error"),
        ("搜索", "", "OpenAI, Anthropic, Bedrock and Gemini refuse", "error"),
        ("n" * 65, "", "OpenAI and Bedrock refuse a name of 65 characters", "error"),
        ("n" * 53, "mcp__my_server__", "a name of 69 characters", "error"),
        ("2fa", "", "Gemini refuses", "warning"),
    ],
)
def test_names(name, prefix, saying, severity):
    judge(offering(tool(name)), "schema.names", tool_prefix=prefix).fails("schema.names", saying=saying, severity=severity)


def test_the_longest_name_passes():
    judge(offering(tool("n" * 64)), "schema.names").passes("schema.names")


def test_users_choose_the_providers():
    dotted = offering(tool("notes.search"))
    judged = judge(dotted, "schema.names", providers={"openai": "off", "anthropic": "note"})
    judged.fails("schema.names", saying="Anthropic and Bedrock refuse", severity="warning")
    judge(dotted, "schema.names", providers=dict.fromkeys(["openai", "anthropic", "bedrock"], "off")).passes("schema.names")


def test_descriptions():
    described = {"empty": "", "long": "word " * 300, "one": "Finds it.", "other": "finds  it."}
    judged = judge(offering(*(tool(name) | {"description": words} for name, words in described.items())), "schema.descriptions")
    judged.fails("schema.descriptions", saying="empty: Bedrock refuses an empty description", severity="note")
    judged.fails("schema.descriptions", saying="long: OpenAI refuses a description of more than 1,024", severity="note")
    judged.fails("schema.descriptions", saying="other has the same description as one", severity="warning")


def test_each_offence_in_a_schema_has_its_pointer_and_provider():
    properties = {
        "rows": {"type": "array", "items": {"anyOf": [{"type": "array"}, STRING]}},
        "pair": {"$ref": "#/$defs/Pair"},
        "filter[name]": STRING,
        "sort-by": STRING,
        "level": {"enum": [1, 2]},
        "note": {"type": ["string", "null"]},
        "kind": {"const": "a"},
        "inner": {"type": "object", "properties": {"anything": True}},
    }
    pair = {"type": "array", "prefixItems": [STRING, STRING]}
    schema = with_schema(properties=properties, oneOf=[{"required": ["rows"]}], **{"$defs": {"Pair": pair}})
    judged = judge(schema, "schema.parameters")
    found = {(one.subject, one.severity, one.message.split(": ")[1].split(" refuse")[0]) for one in judged.findings}
    assert found == {
        ("find/properties/rows/items/anyOf/0", "error", "OpenAI"),
        ("find/$defs/Pair", "error", "OpenAI"),
        ("find/oneOf", "error", "OpenAI and Anthropic"),
        ("find/properties/filter[name]", "error", "Anthropic, Bedrock and Gemini"),
        ("find/properties/sort-by", "warning", "Gemini"),
        ("find/properties/level", "warning", "Gemini"),
        ("find/properties/note", "warning", "Gemini"),
        ("find/properties/inner/properties/anything", "warning", "Gemini"),
        ("find/properties/kind", "note", "Gemini"),
        ("find", "note", "Gemini"),
    }
    assert "Source for OpenAI" in judged.fails("schema.parameters", saying="without `items`").evidence.detail


@pytest.mark.stack
def test_an_argument_whose_schema_is_true():
    judged = judge(with_schema(properties={"anything": True}), "client.*", "schema.*")
    judged.fails("schema.arguments-are-objects", saying="find: the schema of anything is the boolean true")
    assert judged.layer == "layer3"


def test_an_object_without_properties():
    judge(with_schema(), "schema.parameters").fails("schema.parameters", saying='"properties": {}', severity="warning")


@pytest.mark.stack
def test_what_only_the_conversion_brings_to_the_top():
    either = {"type": "object", "properties": {}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}
    judged = judge(with_schema(**{"$ref": "#/$defs/Either", "$defs": {"Either": either}}), "schema.parameters")
    judged.fails("schema.parameters", saying="anyOf at the top")


def nested(depth):
    return closed(inner={"type": "object"} | nested(depth - 1)) if depth else closed(leaf=STRING)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("schema", "saying"),
    [
        (
            {"properties": {"a": STRING}, "required": ["a"]},
            "OpenAI's strict mode and Anthropic's strict mode refuse an open object",
        ),
        (closed(a=STRING) | {"required": []}, "OpenAI's strict mode refuses a property that is not required"),
        (closed(a=STRING | {"format": "uri"}), 'OpenAI\'s strict mode refuses the format "uri"'),
        (closed(a={"type": "integer", "minimum": 1}), "Anthropic's strict mode refuses minimum"),
        (closed(a={"type": "array", "items": STRING, "minItems": 2}), "minItems above 1"),
        (closed(a={"type": "array", "items": {"$ref": "#"}}), "a recursive reference"),
        (closed(a={"enum": [str(number) for number in range(1001)]}), "1,001 enum values"),
        (closed(a={"enum": [f"{number:060}" for number in range(251)]}), "more than 250 values and 15,000 characters"),
        (closed(a={"enum": ["x" * 120_000]}), "120,001 characters of names and values"),
        (closed(a=STRING | {"anyOf": [{"format": "date"}, {"format": "time"}]}), "anyOf beside `type`"),
        (nested(10), "nested more than 10 deep"),
    ],
)
def test_strict_modes_are_opt_in(schema, saying):
    judge(with_schema(**schema), "schema.parameters").passes("schema.parameters")
    judge(with_schema(**schema), "schema.parameters", providers=STRICT).fails(
        "schema.parameters", saying=saying, severity="error"
    )


def test_a_schema_can_meet_both_strict_modes():
    schema = closed(a={"$ref": "#/$defs/Day"}, b={"type": "object"} | nested(8)) | {"$defs": {"Day": STRING | {"format": "date"}}}
    judge(with_schema(**schema), "schema.*", providers=STRICT).passes("schema.parameters", "schema.tool-count")


def test_too_many_tools():
    tools = [tool(f"tool_{number}") for number in range(129)]
    judge(offering(*tools[:128]), "schema.tool-count").passes("schema.tool-count")
    judge(offering(*tools), "schema.tool-count").fails(
        "schema.tool-count", saying="OpenAI refuses more than 128", severity="error"
    )


@pytest.mark.stack
def test_a_reference_that_langchain_cannot_follow():
    schema = with_schema(properties={"day": {"$ref": "#day"}}, **{"$defs": {"Day": STRING | {"$anchor": "day"}}})
    judge(schema, "schema.*", "adapter.*").fails("schema.converts", saying="cannot convert the tool find")


@pytest.mark.slow
def test_references_that_multiply_are_refused_before_langchain_writes_them_out():
    twice = {f"d{n}": {"type": "object", "properties": {key: {"$ref": f"#/$defs/d{n + 1}"} for key in "ab"}} for n in range(40)}
    schema = with_schema(properties={"top": {"$ref": "#/$defs/d0"}}, **{"$defs": twice | {"d40": STRING}})
    judge(schema, "schema.converts").fails("schema.converts", saying="more than 100,000 subschemas")

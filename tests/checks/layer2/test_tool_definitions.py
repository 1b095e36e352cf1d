import pytest
from support.fake import LEGACY, MODERN, Fake, tool
from support.inside import judge


def listing(*tools, **attributes):
    return type("Listing", (Fake,), {"tools": list(tools), **attributes})


def with_schema(schema, key="inputSchema"):
    return tool("search") | {key: {"type": "object", **schema}}


def test_ordinary_tools_pass():
    judged = judge(Fake, "tools.*", calls=[{"tool": "echo", "arguments": {"words": "hi"}}])
    judged.passes("tools.schemas-valid", "tools.schemas-bounded", "tools.names-unique", "tools.names-plain", "tools.order-stable")
    judged.passes("tools.arguments-named", "tools.arguments-listed")


@pytest.mark.parametrize("key", ["inputSchema", "outputSchema"])
@pytest.mark.parametrize(
    ("field", "saying"),
    [
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, "draft-04"),
        ({"type": "string", "required": True}, "`required` array"),
        ({"type": "int"}, '"int"'),
        ({"type": "array", "items": [{"type": "string"}]}, "prefixItems"),
        ({"$ref": "#/$defs/Filter", "$defs": {"Filter": {}}}, r"is at /properties/limit/\$defs/Filter"),
        ({"type": "string", "pattern": "(a"}, "no regular expression"),
    ],
)
def test_an_invalid_schema_is_named_with_its_place(key, field, saying):
    judged = judge(listing(with_schema({"properties": {"limit": field}}, key), revisions=LEGACY[2:]), "tools.schemas-valid")
    assert judged.fails("tools.schemas-valid", saying, "error").subject.startswith(f"search {key}/properties/limit/")
    assert len(judged.findings) == 1


def test_without_a_label_draft_7_will_do_on_the_revisions_that_name_no_dialect():
    pair = with_schema({"properties": {"pair": {"type": "array", "items": [{"type": "string"}]}}})
    judge(listing(pair, revisions=LEGACY[:3]), "tools.schemas-valid").passes("tools.schemas-valid")


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {}}


@pytest.mark.parametrize(
    ("field", "check", "saying"),
    [
        ({"$ref": "#/$defs/d0"}, "tools.schemas-bounded", "limit of 500,000"),
        ({"pattern": "^(a+)+$"}, "tools.output-fits-schema", "must match"),
    ],
)
def test_a_schema_that_would_hang_the_sdk_client_fails_and_is_kept_from_it(field, check, saying):
    schema = {"type": "object", "properties": {"a": field}, "$defs": DOUBLING}
    kind = listing(tool("search") | {"inputSchema": schema, "outputSchema": schema}, revisions=LEGACY[3:])
    kind.run_search = lambda self, **_: {"content": [], "structuredContent": {"a": "a" * 60 + "!"}}
    judged = judge(kind, "tools.*", "inputs.*", "calls.*", "client.*", calls=[{"tool": "search", "arguments": {"a": "a"}}])
    assert judged.cause == judged.fails(check, saying, "error")


def test_a_schema_that_is_only_large_gets_a_warning():
    patterns = with_schema({"properties": {f"a{n}": {"pattern": f"a{n}"} for n in range(501)}})
    judge(listing(patterns), "tools.schemas-valid").fails("tools.schemas-bounded", "limit of 500", "warning")


@pytest.mark.parametrize(("page_size", "saying"), [(100, "Rename"), (1, "Pages overlap")])
def test_two_tools_with_one_name(page_size, saying):
    twins = listing(tool("search"), tool("search", query="string"), page_size=page_size)
    assert judge(twins, "tools.names-unique").fails("tools.names-unique", saying, "error").subject == "search"


def test_odd_names():
    judged = judge(listing(tool("find notes"), tool("x" * 129), tool("notes.Find-2_")), "tools.names-plain")
    judged.fails("tools.names-plain", 'characters " "', "warning")
    judged.fails("tools.names-plain", "129 characters")
    assert len(judged.findings) == 2


def test_an_order_that_changes():
    class Shuffled(Fake):
        def tools_list(self, params, client):
            self.tools = self.tools[::-1]
            return super().tools_list(params, client)

    judge(Shuffled, "tools.order-stable").fails("tools.order-stable", "another order", "warning")


def test_positional_names_warn_and_outrank_the_calls_that_they_break():
    kind = listing(tool("convert", arg0="number", arg1="number"))
    judge(kind, "tools.arguments-*").fails("tools.arguments-named", "arg0, arg1", "warning")
    judged = judge(kind, "tools.arguments-listed", "calls.declared", calls=[{"tool": "convert", "arguments": {"a": 1, "b": 2}}])
    assert judged.cause == judged.fails("tools.arguments-listed", "only arg0, arg1", "error")


@pytest.mark.parametrize(
    ("schema", "severity"),
    [
        ({"properties": {}}, "error"),
        ({"properties": {"limit": {}}}, "warning"),
        ({"additionalProperties": True}, None),
        ({"oneOf": [{"properties": {"id": {}}}, {"properties": {"query": {}}}]}, None),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"properties": {"query": {}}}}}, None),
    ],
)
def test_a_declared_argument_that_the_schema_lacks(schema, severity):
    judged = judge(
        listing(with_schema(schema)), "tools.arguments-listed", calls=[{"tool": "search", "arguments": {"query": "x"}}]
    )
    assert [finding.severity for finding in judged.findings] == [severity] * bool(severity)


def marked(header, kind="string"):
    return {"type": kind, "x-mcp-header": header}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("properties", "saying"),
    [
        ({"a": marked("My Region")}, "no header name"),
        ({"a": marked("")}, "no header name"),
        ({"a": marked("Size", "number")}, 'type "number"'),
        ({"a": marked("Region"), "b": marked("region")}, "repeats"),
        ({"a": {"type": "array", "items": marked("Region")}}, "`properties` alone"),
    ],
)
def test_header_marks_that_make_clients_drop_the_tool(properties, saying):
    kind = listing(with_schema({"properties": properties}), transport="http", revisions=[MODERN])
    judge(kind, "tools.header-marks-valid").fails("tools.header-marks-valid", saying, "error")


def test_a_nested_header_mark_passes():
    nested = with_schema({"properties": {"a": {"type": "object", "properties": {"b": marked("Region", "integer")}}}})
    judge(listing(nested), "tools.header-marks-valid").passes("tools.header-marks-valid")

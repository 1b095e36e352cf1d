import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mcp_layers.schema.arguments import argument_cases, sample_arguments
from mcp_layers.schema.changes import losses
from mcp_layers.schema.validation import TooComplex, instance_violations, schema_faults
from support.fake import MODERN, Fake, tool
from support.inside import judge


def with_field(field, **more):
    return {"type": "object", "properties": {"a": field}, "required": ["a"], **more}


def doubling(keyword, last):
    levels = {f"d{n}": {keyword: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(64)}
    return with_field({"$ref": "#/$defs/d0"}, **{"$defs": levels | {"d64": last}})


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


EXPLODING = {
    "allOf": (doubling("allOf", {}), 1),
    "anyOf": (doubling("anyOf", {"type": "string"}), 1),
    "doubling that ends in a circle": (doubling("anyOf", {"$ref": "#/$defs/d0"}), 1),
    "a circle": (with_field({"$ref": "#/properties/a"}), 1),
    "a long chain": (
        with_field({"$ref": "#/$defs/0"}, **{"$defs": {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(2000)}}),
        1,
    ),
    "depth": (with_field(nested(190)), 1),
    "a backreference": (with_field({"type": "string", "pattern": r"^(a+)+\1$"}), "a" * 60 + "!"),
    "many patterns": (with_field({"anyOf": [{"pattern": f"a{n}"} for n in range(600)]}), "b"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPLODING)
def test_a_schema_that_explodes_is_given_up_on_with_its_limit(name):
    schema, value = EXPLODING[name]
    with pytest.raises(TooComplex, match="limit of"):
        instance_violations(schema, {"a": value})
    # Whatever else reads schemas comes to an end too.
    argument_cases(schema)
    assert losses(schema, schema | {"required": []}, "output")


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(a|aa)*$", "^((a{1,50}){1,50})$"])
def test_patterns_that_stall_a_backtracking_engine_get_their_true_verdict(pattern):
    assert instance_violations(with_field({"pattern": pattern}), {"a": "a" * 80 + "!"})
    assert not instance_violations(with_field({"pattern": pattern}), {"a": "a" * 80})


def test_a_recursive_model_is_no_explosion():
    tree = {"type": "object", "properties": {"size": {"type": "integer"}, "parts": {"type": "array", "items": {"$ref": "#"}}}}
    assert schema_faults(tree) == []
    assert [found.pointer for found in instance_violations(tree, {"parts": [{"parts": [{"size": "1"}]}]})] == [
        "/parts/0/parts/0/size"
    ]


@pytest.mark.parametrize("pattern", [r"^\p{L}+$", r"^(?<year>\d{4})$", r"^[\w-.]+$", r"(?i)abc", r"^(?!x)(?P<a>.)\Z", r"[^]"])
def test_the_patterns_of_javascript_python_and_java_are_all_valid(pattern):
    assert schema_faults(with_field({"type": "string", "pattern": pattern})) == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"type": "string", "pattern": r"^[A-Z]{2}-\d{3}$"}, "AA-111"),
        ({"type": "string", "format": "uri"}, "https://example.invalid/"),
        ({"type": "integer", "exclusiveMinimum": 10, "multipleOf": 7}, 14),
        ({"anyOf": [{"type": "null"}, {"enum": ["x", "y"]}]}, "x"),
        ({"type": "string", "examples": ["Bern"]}, "Bern"),
        ({"type": "array", "minItems": 2, "uniqueItems": True, "items": {"type": "integer"}}, [1, 2]),
    ],
)
def test_the_plainest_arguments(field, value):
    assert sample_arguments(with_field(field)) == {"a": value}


@pytest.mark.slow
def test_no_reference_is_ever_fetched(tmp_path):
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"type": "boolean"}')

    (tmp_path / "flag.json").write_text('{"type": "boolean"}')
    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{listener.server_port}"
        schemas = [
            with_field({"$ref": f"{url}/flag.json"}),
            with_field({"$ref": "flag.json"}, **{"$id": f"{url}/root.json"}),
            with_field({"$ref": (tmp_path / "flag.json").as_uri()}),
            with_field({"$dynamicRef": f"{url}/flag.json#flag"}),
            with_field({}, **{"$schema": f"{url}/dialect.json"}),
        ]

        class Referring(Fake):
            revisions = [MODERN]
            tools = [tool(f"t{n}") | {"inputSchema": schema, "outputSchema": schema} for n, schema in enumerate(schemas)]

            def tools_call(self, params, client):
                return {"content": [], "structuredContent": {"a": "not a boolean"}}

        calls = [{"tool": one["name"], "arguments": {"a": 1}} for one in Referring.tools]
        try:
            judged = judge(
                Referring, "tools.*", "calls.*", "inputs.*", "results.*", calls=calls, options={"examples": 3, "folder": tmp_path}
            )
        finally:
            listener.shutdown()
    assert asked == []
    judged.passes("tools.output-fits-schema")
    assert len(judged.of("tools.schemas-valid")) == 6
    judged.fails("tools.schemas-valid", "outside the schema", "error")

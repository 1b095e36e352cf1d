"""What the TypeScript and Java SDKs refuse. tests/interop/test_differential.py holds them to the real ones."""

import pytest
from support.fake import Fake, text, tool
from support.inside import judge
from support.web import Reply

CALL = [{"tool": "show"}]
NO_ZONE = "2026-01-02T03:04:05"


def returning(field, value=None, **root):
    class Server(Fake):
        revisions = ["2025-11-25"]
        tools = [tool("show") | {"outputSchema": {"type": "object", "properties": {"v": field}, **root}}]

        def run_show(self):
            return text("ok") | {"structuredContent": {"v": value}}

    return judge(Server, "typescript.*", "tools.output-fits-schema", "calls.declared", calls=CALL)


@pytest.mark.parametrize(
    ("field", "root", "said"),
    [
        ({"pattern": "^(?P<word>[a-z]+)$"}, {}, "properties/v/pattern has the pattern .* no regular expression in JavaScript"),
        ({"pattern": r"^\d+\-\d+$"}, {}, "no regular expression in JavaScript"),
        ({"$ref": "#/$defs/a"}, {"$defs": {"a": {"nullable": True}}}, r"\$defs/a/nullable has `nullable` without `type`"),
        ({"type": "object", "id": "urn:jsonschema:A"}, {}, "the keyword `id`"),
        ({}, {"$schema": "http://json-schema.org/draft-04/schema#"}, "version 2 does not know"),
        ({"$id": "urn:a", "items": {"$ref": "#/$defs/a"}}, {"$defs": {"a": {}}}, r"looks for under the \$id of properties/v"),
        ({"$ref": "https://json-schema.org/draft/2020-12/schema"}, {}, "one of its versions lacks"),
        (True, {}, "true for a schema"),
    ],
)
def test_a_schema_that_typescript_cannot_compile(field, root, said):
    returning(field, **root).fails("typescript.schemas-compile", saying=said, severity="error")


def test_what_only_looks_like_such_a_schema():
    field = {
        "type": "object",
        "nullable": True,
        "properties": {"id": {"pattern": r"^(?<n>[\w.\-]+)\p{L}$"}},
        "default": {"id": 1},
    }
    judged = returning(field, {}, **{"$defs": {"unused": {"pattern": "(?i)a"}}})
    judged.passes("typescript.schemas-compile", "typescript.output-accepted")


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ({"anyOf": [{"type": "string", "format": "date-time"}, {"type": "null"}]}, NO_ZONE, "(?s)format date-time.*its zone"),
        ({"format": "uri"}, "/docs/a", "format uri"),
        ({"format": "int32"}, 2**31, "format int32"),
        ({"multipleOf": 0.01}, 19.99, "floating point"),
        ({"prefixItems": [{}], "items": False}, [1], "draft-07"),
        ({"properties": {"constructor": {"type": "string"}}}, {}, "inherits"),
    ],
)
def test_a_value_that_only_typescript_refuses(field, value, said):
    judged = returning(field, value)
    judged.fails("typescript.output-accepted", saying=said, severity="error")
    judged.passes("tools.output-fits-schema")


@pytest.mark.parametrize(("name", "value"), [("date-time", "2024-02-29 03:04:05+0100"), ("iri", "a b"), ("uuid", 5)])
def test_typescript_is_more_lenient_than_the_rfcs(name, value):
    returning({"format": name}, value).passes("typescript.output-accepted")


def test_a_value_that_every_client_refuses_is_reported_once():
    judged = returning({"type": "string", "format": "date"}, 5)
    judged.fails("tools.output-fits-schema")
    judged.passes("typescript.output-accepted")


def test_last_modified():
    def listing(date):
        class Server(Fake):
            resources = [Fake.resources[0] | {"annotations": {"lastModified": date}}]

        return judge(Server, "lists.served", "typescript.dates-accepted")

    listing(NO_ZONE).fails("typescript.dates-accepted", saying="resources/list", severity="error")
    listing(f"{NO_ZONE}.5+01:00").passes("typescript.dates-accepted")


def test_extensions():
    def declaring(settings):
        class Server(Fake):
            capabilities = {"tools": {}, "extensions": {"com.example/feature": settings}}

        return judge(Server, "typescript.extensions-read")

    for no_object in (True, [], ["x"]):
        declaring(no_object).fails("typescript.extensions-read", saying="cannot connect")
    declaring({}).passes("typescript.extensions-read")


def test_a_line_of_more_than_10_mib():
    class Large(Fake):
        revisions = ["2025-11-25"]
        tools = [tool("show")]

        def run_show(self):
            return text("a" * 11 * 2**20)

    judge(Large, "calls.declared", "typescript.lines-fit", calls=CALL).fails("typescript.lines-fit", saying="11.0 MiB")


def test_what_java_refuses():
    class Web(Fake):
        transport, streams = "http", True
        tools = [tool("show") | {"inputSchema": {"type": "object", "additionalProperties": {"type": "string"}}}]
        resources = [{"uri": "notes://first", "name": ""}]

        def on_http(self, request, web):
            reply = web.handle(request)
            return reply if isinstance(reply.body, bytes) else Reply(200, iter([b"retry: 500\n", *reply.body]), reply.headers)

    class Spaced(Fake):
        def encode(self, message):
            return super().encode(message) + b"\n"

    judged = judge(Web, "lists.served", "java.*")
    judged.fails("java.schemas-read", saying=r"Java SDK 1\.1", severity="note")
    judged.fails("java.events-read", saying=r"Java SDK 1\.1", severity="note")
    judged.fails("java.names-given", severity="warning")
    assert judged.verdict == "passed"
    judge(Spaced, "lists.served", "java.*").fails("java.no-blank-lines", severity="warning")


def test_a_sound_server_has_none_of_these():
    class Web(Fake):
        transport, streams = "http", True

    judge(Fake, "lists.served", "java.*", "typescript.*").passes(
        "java.no-blank-lines", "java.names-given", "typescript.lines-fit"
    )
    judge(Web, "lists.served", "java.*").passes("java.schemas-read", "java.events-read")

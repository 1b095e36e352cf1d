"""Servers that differ from a valid one in one place: a result, a schema, a format, a pattern or the framing."""

import copy
import json
import random
from dataclasses import dataclass, field

from support.fake import Fake
from support.web import Reply

REVISION = "2025-11-25"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
META = {"_meta": {"example.com/key": 1}}
NOTED = {"annotations": {"audience": ["user"], "priority": 0.5, "lastModified": "2026-01-02T03:04:05Z"}}
ICONS = {"icons": [{"src": "https://example.com/i.png", "mimeType": "image/png", "sizes": ["48x48"], "theme": "dark"}]}
LISTED = {"title": "Title", "description": "Says what it is.", **ICONS, **META}
RESOURCE = {"uri": "notes://first", "name": "first", "mimeType": "text/plain", "size": 9, **LISTED, **NOTED}
TEXT = {"type": "text", "text": "ok", **NOTED, **META}
OBJECT = {"type": "object", "properties": {"v": {"type": "string"}}, "required": ["v"]}
HINTS = {"title": "Show", "readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": False}
TOOL = {"name": "show", "inputSchema": OBJECT, "annotations": HINTS, "execution": {"taskSupport": "forbidden"}, **LISTED}
BLOCKS = [
    TEXT,
    {"type": "image", "data": PNG, "mimeType": "image/png"},
    {"type": "audio", "data": "UklGRiQAAABXQVZF", "mimeType": "audio/wav"},
    {"type": "resource_link", **RESOURCE},
    {"type": "resource", "resource": {"uri": "notes://first", "text": "ok"}},
]
VALID = {
    "initialize": {
        "protocolVersion": REVISION,
        "capabilities": {
            "tools": {"listChanged": False},
            "resources": {"subscribe": False, "listChanged": False},
            "prompts": {"listChanged": False},
            "experimental": {"feature": {}},
            "extensions": {"com.example/feature": {}},
        },
        "serverInfo": {"name": "mutant", "version": "1", "title": "T", "description": "D", "websiteUrl": "https://example.com"}
        | ICONS,
        "instructions": "Ask.",
    },
    "tools/list": {"tools": [TOOL], **META},
    "tools/call": {"content": BLOCKS, "isError": False, "structuredContent": {"v": "a"}, **META},
    "resources/list": {"resources": [RESOURCE]},
    "resources/templates/list": {
        "resourceTemplates": [{"uriTemplate": "notes://{name}", "name": "note", "mimeType": "text/plain", **LISTED, **NOTED}]
    },
    "resources/read": {
        "contents": [{"uri": "notes://first", "mimeType": "text/plain", "text": "ok", **META}, {"uri": "notes://b", "blob": PNG}]
    },
    "prompts/list": {
        "prompts": [{"name": "greet", "arguments": [{"name": "who", "description": "D", "required": False}], **LISTED}]
    },
    "prompts/get": {"description": "D", "messages": [{"role": "user", "content": TEXT}]},
}
REQUESTS = {"tools/call": {"name": "show", "arguments": {"v": "a"}}, "resources/read": {"uri": "notes://first"}}
REQUESTS["prompts/get"] = {"name": "greet", "arguments": {}}

ANY = [None, True, False, 0, -1, 1.5, 2**31, 2**53, "", "x", "1", "a b", [], ["x"], [1], {}, {"x": 1}]
ADDED = ["extra", "_meta", "annotations", "type", "nextCursor", "progressToken", "text", "blob", "title", "task", "resultType"]

SUBSCHEMAS = [
    ({"type": "string"}, "a"),
    ({"type": "integer"}, 3),
    ({"type": "number"}, 0.3),
    ({"type": "number"}, 19.99),
    ({"type": ["string", "null"]}, None),
    ({"type": "string"}, None),
    ({}, "a"),
    ({"anyOf": [{"type": "string"}, {"type": "null"}]}, None),
    ({"type": "array", "items": {"type": "integer"}}, [1, 2]),
    ({"type": "object", "properties": {"x": {"type": "integer"}}}, {"x": 1}),
    ({"$ref": "#/$defs/word"}, "a"),
]
_SOME = [{}, True, False, {"type": "string"}, {"type": "integer"}]
_DRAFTS = ["draft-03/schema#", "draft-04/schema#", "draft-06/schema#", "draft-07/schema#", "draft-07/schema", "schema#"]
KEYWORDS = {
    "$schema": [f"{scheme}://json-schema.org/{draft}" for scheme in ("http", "https") for draft in _DRAFTS]
    + [f"https://json-schema.org/draft/{year}/schema{end}" for year in ("2019-09", "2020-12") for end in ("", "#")]
    + ["https://spec.openapis.org/oas/3.1/dialect/base", ""],
    "$id": ["https://example.com/a", "urn:example:a", "a", "#a", "#/properties/v", ""],
    "id": ["a", "urn:jsonschema:com:example:A"],
    "$anchor": ["a", "a b"],
    "$dynamicAnchor": ["a"],
    "$ref": ["#/$defs/word", "#/$defs/none", "#/definitions/word", "word", "https://json-schema.org/draft/2020-12/schema"],
    "$defs": [{}, {"unused": {"nullable": True}}, {"unused": {"pattern": "(?i)a"}}],
    "definitions": [{}, {"a": True}],
    "$async": [True, False],
    "$comment": ["a"],
    "type": ["string", "object", "null", "int", "any", ["string"], ["object", "null"], []],
    "nullable": [True, False],
    "enum": [[], ["a", 3, None], ["a", "a"]],
    "const": ["a", 3, None],
    "default": [None, "a", {"id": "a"}, {"$id": "a"}],
    "examples": [["a"], "a"],
    "format": ["date-time", "int32", "int64", "float", "uint", "path", "binary", "color"],
    "formatMinimum": ["2020-01-01"],
    "discriminator": [{"propertyName": "x"}, "x"],
    "multipleOf": [0.1, 0.01, 1, 0],
    "minimum": [0, 5, "0"],
    "exclusiveMinimum": [0, True],
    "exclusiveMaximum": [100, False],
    "minLength": [1, -1, 1.5],
    "maxLength": [0, 2**53],
    "required": [[], ["x"], ["x", "x"], ["toString"], True],
    "properties": [{}, {"x": True}, {"x": False}, {"constructor": {"type": "string"}}, {"id": {"type": "string"}}],
    "patternProperties": [{"^x": {}}, {"^x\\-": {}}, {"(?i)x": {}}],
    "dependencies": [{"x": ["y"]}],
    "dependentRequired": [{"x": ["y"]}],
    "items": [*_SOME, [{"type": "integer"}]],
    "prefixItems": [[{"type": "string"}], [{"type": "integer"}], []],
    "uniqueItems": [True],
    "contentEncoding": ["base64"],
    "contentMediaType": ["application/json"],
    "deprecated": [True, "yes"],
    "readOnly": [True],
    "title": ["A"],
    "description": ["A"],
    "x-vendor": [{"a": 1}],
    **{name: [[], [{}], [{"type": "string"}, {"minLength": 1}]] for name in ("allOf", "anyOf", "oneOf")},
    **dict.fromkeys(("additionalProperties", "unevaluatedProperties", "additionalItems", "unevaluatedItems"), _SOME),
    **dict.fromkeys(("not", "if", "contains", "propertyNames"), _SOME),
}

FORMATS = {
    "date-time": ["2026-01-02T03:04:05Z", "2024-02-29 23:59:59.123456+01:00", "2026-01-02T03:04:05", "2026-01-02T03:04Z"],
    "date": ["2026-02-28", "2026-01-02T00:00:00"],
    "time": ["03:04:05Z", "23:59:60+0000", "03:04:05"],
    "iso-time": ["03:04:05"],
    "iso-date-time": ["2026-01-02T03:04:05"],
    "duration": ["P1Y2M3DT4H5M6S", "PT1.5S", "P2W", "-P1D", "P1Y3D"],
    "uri": ["https://user@example.com:8080/a/b?c=d#e", "file:///tmp/a", "urn:a:b", "/docs/a", "http://[::1]/", "notes://"],
    "uri-reference": ["../a/b?c#d", "//example.com/a", ""],
    "uri-template": ["notes://{name}/a{?b,c*}"],
    "url": ["https://example.com/a?b", "http://localhost:8080", "http://10.0.0.1/", "http://203.0.113.9"],
    "email": ["first.last+tag@example.com", "root@localhost"],
    "hostname": ["a-b.example.com", "localhost"],
    "ipv4": ["192.168.0.1"],
    "ipv6": ["2001:db8::1", "::ffff:192.0.2.1"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000", "123e4567e89b12d3a456426614174000"],
    "regex": ["^[a-z]+(b|c)$", "(?P<a>b)", "a\\Z"],
    "json-pointer": ["/a/b~0"],
    "json-pointer-uri-fragment": ["#/a/b%20"],
    "relative-json-pointer": ["1/a", "0#"],
    "byte": ["aGVsbG8="],
    **{name: ["any thing"] for name in ("iri", "idn-email", "idn-hostname", "password", "binary", "uuid4")},
    **{name: [1, 2**31, -(2**31), 1.5, 2**63, "1"] for name in ("int32", "int64", "float", "double")},
}
_TYPED = " -+:./_%#?@[]{}|\\\"'~0169azTZé\n"

PATTERN_PARTS = r"""
    a [a-z]+ \w+ \d* \s? . .* ^ $ \b (a|b) (?:a) (?<n>a) (?P<n>a) (?i) (?i:a) (?s) (?=a) (?!b) (?<=a) (?<!b) (?>a) a++ a*?
    a{1,2} a{,2} { } ] \- \_ \: \@ \# \/ \. \" \A \Z \z \h \Qa\E \p{L} \p{Alpha} \p{IsLatin} \p{Script=Latin} \pL \x61 \x{61}
    \u0061 \u{61} [\w-.] [\w.-] [a\-z] [a\_] [[:alpha:]] [a&&[^b]] [^] []a] \1 (a)\1 \0 \e (?#c) \W \D \S é
"""
PATTERN_TEXTS = ["a", "aa", "A", "é", "٣", "a\n", "😀", "a-z", " "]

_ENVELOPES = [
    {"extra": 1},
    {"error": None},
    {"method": None},
    {"params": {}},
    {"jsonrpc": "1.0"},
    {"jsonrpc": 2.0},
    {"_meta": {}},
]
_BODIES = [b"\xef\xbb\xbf%s", b" %s ", b"%s\r", b"\n%s", b"[%s]", b"%s,", b"%s\0"]
_EVENTS = [
    *(b"data: %s\n\n", b"data:%s\n\n", b"data: %s\r\n\r\n", b"data: %s\r\r", b"data: %s\n", b"data: %s", b"data:  %s\n\n"),
    *(line + b"\ndata: %s\n\n" for line in (b"retry: 1000", b"retry: x", b": comment", b"id: 1", b"id:", b"other: 1", b"event:")),
    *(line + b"\ndata: %s\n\n" for line in (b"event:message", b"event: other", b"data:", b"\xef\xbb\xbfevent: message")),
    *(
        first + b"\n\ndata: %s\n\n"
        for first in (b"retry: 1000", b": ping", b"id: 1\ndata:", b"data:", b"data: ping", b"data: {}")
    ),
    *(first + b"\n\ndata: %s\n\n" for first in (b"event: ping\ndata: {}", b"event: ping\ndata: now", b"event: ping")),
    b"data: %s\n\ndata: [DONE]\n\n",
]
_MEDIA_TYPES = ["application/json; charset=utf-8", "Application/JSON", "application/json-rpc", "text/json", "text/plain", ""]


@dataclass
class Mutant:
    label: str
    method: str
    """The request whose answer differs. For a tool's schema, the call."""
    results: dict = field(default_factory=dict)
    transport: str = "http"
    envelope: dict = field(default_factory=dict)
    frame: bytes = b"%s"
    media_type: str = "application/json"

    @property
    def is_framing(self):
        return not self.results

    @property
    def requests(self):
        methods = ["tools/list", "tools/call"] if self.method.startswith("tools/") else [self.method]
        return [(method, REQUESTS.get(method)) for method in methods if method != "initialize"]


class Mutated(Fake):
    revisions = [REVISION]
    uses_sessions = False
    mutant = Mutant("valid", "tools/call")

    def result(self, request, client):
        results = VALID | self.mutant.results
        # Over stdio, Java 1 knows only the first revision.
        if self.transport == "stdio" and self.mutant.is_framing and "2024-11-05" in str(request.get("params")):
            results["initialize"] = VALID["initialize"] | {"protocolVersion": "2024-11-05"}
        if request["method"] in results and "cursor" not in (request.get("params") or {}):
            return results[request["method"]]
        return {key: [] for key in VALID.get(request["method"], ()) if key != "_meta"}

    def framed(self, asked, response):
        if asked.get("method") != self.mutant.method:
            return self.encode(response)
        return self.mutant.frame % self.encode(response | self.mutant.envelope)

    def on_line(self, line, client):
        if response := self.receive(line, client):
            self.write(self.framed(json.loads(line), response) + b"\n")

    def on_http(self, request, web):
        reply = web.handle(request)
        if reply.status != 200 or request.message.get("method") != self.mutant.method:
            return reply
        return Reply(200, self.framed(request.message, json.loads(reply.body)), {"Content-Type": self.mutant.media_type})


def _places(value, path=()):
    """Each path within the value, but not within a tool's schema."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield (*path, key)
        if key != "properties":
            yield from _places(inner, (*path, key))


def _typo(text, chance):
    at = chance.randrange(len(text) + 1)
    return text[:at] + chance.choice(["", *_TYPED]) + text[at + chance.randrange(2) :]


def _of_a_result(chance):
    method, (*steps, key) = chance.choice([(method, path) for method in VALID for path in _places(VALID[method])])
    holder = result = json.loads(json.dumps(VALID[method]))
    for step in steps:
        holder = holder[step]
    way = chance.choice(["delete", "add", "typo", "replace", "replace", "replace"])
    if way == "delete":
        del holder[key]
        return Mutant(f"{method} without {[*steps, key]}", method, {method: result})
    if way == "add" and isinstance(holder, dict):
        key = chance.choice(ADDED)
    holder[key] = _typo(holder[key], chance) if way == "typo" and isinstance(holder[key], str) else chance.choice(ANY)
    return Mutant(f"{method} with {[*steps, key]} = {holder[key]!r}", method, {method: result})


def _with_schema(label, key, schema, value):
    call = {"content": [TEXT], "structuredContent": {"v": value}}
    return Mutant(label, "tools/call", {"tools/list": {"tools": [TOOL | {key: schema}]}, "tools/call": call})


def _returning(inner, value):
    return _with_schema(f"{value!r} for {inner}", "outputSchema", OBJECT | {"properties": {"v": inner}}, value)


def _of_a_schema(chance):
    inner, value = copy.deepcopy(chance.choice(SUBSCHEMAS))
    schema = OBJECT | {"properties": {"v": inner}, "$defs": {"word": {"type": "string"}}}
    key, at_root = chance.choice(["outputSchema"] * 3 + ["inputSchema"]), chance.random() < 0.3
    for keyword in chance.sample(list(KEYWORDS), chance.choice([1, 1, 2])):
        (schema if at_root or keyword == "$schema" else inner)[keyword] = chance.choice(KEYWORDS[keyword] * 8 + ANY[:1])
    return _with_schema(f"{value!r} for the {key} {schema}", key, schema, value)


def _of_a_format(chance):
    name = chance.choice(list(FORMATS))
    value = chance.choice(FORMATS[name])
    return _returning({"format": name}, _typo(value, chance) if isinstance(value, str) and chance.random() < 0.8 else value)


def _of_a_pattern(chance):
    pattern = "".join(chance.choices(PATTERN_PARTS.split(), k=chance.choice([1, 1, 2])))
    return _returning({"type": "string", "pattern": chance.choice(["%s", "^%s$"]) % pattern}, chance.choice(PATTERN_TEXTS))


def _of_the_framing(chance):
    transport, changes = chance.choice(
        [
            *((transport, {"envelope": more}) for transport in ("http", "stdio") for more in _ENVELOPES),
            *((transport, {"frame": body}) for transport in ("http", "stdio") for body in _BODIES),
            *(("http", {"frame": events, "media_type": "text/event-stream"}) for events in _EVENTS),
            *(("http", {"media_type": kind}) for kind in _MEDIA_TYPES),
        ]
    )
    return Mutant(f"{changes} over {transport}", "tools/call", transport=transport, **changes)


def mutants(seed, count):
    """No two are alike."""
    chance, found = random.Random(seed), {}
    kinds = [_of_a_result] * 6 + [_of_a_schema] * 6 + [_of_a_format] * 4 + [_of_a_pattern] * 3 + [_of_the_framing]
    while len(found) < count:
        mutant = chance.choice(kinds)(chance)
        found.setdefault(mutant.label, mutant)
    return list(found.values())

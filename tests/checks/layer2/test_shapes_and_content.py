import json

import pytest
from support.fake import LEGACY, MODERN, Fake, text, tool
from support.inside import judge

ECHO = [{"tool": "echo", "arguments": {"words": "hi"}}]
WATCHERS = ("results.well-formed", "messages.well-formed", "content.*", "tools.structured-also-text")


def returning(result, *more, **attributes):
    kind = type("Returning", (Fake,), {"run_echo": lambda self, words: result, **attributes})
    return judge(kind, "calls.declared", *WATCHERS, *more, calls=ECHO)


def blocks(*content):
    return {"content": list(content)}


def test_every_kind_of_content_passes():
    judged = returning(
        blocks(
            {"type": "text", "text": "hi"},
            {"type": "image", "data": "YWJj\nZA==", "mimeType": "image/svg+xml"},
            {"type": "audio", "data": "YWI", "mimeType": "audio/L16; rate=8000"},
            {"type": "resource_link", "uri": "urn:isbn:1", "name": "book"},
            {"type": "resource", "resource": {"uri": "file:///my notes/杭州.txt", "blob": ""}},
        )
    )
    judged.passes("results.well-formed", "caching.hints-given")
    judged.passes("content.binary-encoded", "content.uris-valid", "content.encoded-once")


def test_a_well_formed_notification_passes():
    class Logs(Fake):
        def tools_call(self, params, client):
            client.send({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "hi"}})
            return text("hi")

    judge(Logs, "calls.declared", "messages.well-formed", calls=ECHO).passes("messages.well-formed")


def test_a_rule_with_nothing_to_judge_does_not_pass():
    judged = returning(text("hi"))
    idle = {item.check for item in judged.items if item.outcome == "skipped"}
    assert idle >= {"messages.well-formed", "content.binary-encoded", "content.uris-valid", "tools.structured-also-text"}


def test_one_fault_in_many_entries_is_one_finding_that_names_the_first():
    class Nulls(Fake):
        page_size = 1000
        tools = [tool(f"tool{n}") | {"description": None} for n in range(300)]

    judged = judge(Nulls, "lists.served", "results.well-formed")
    found = judged.fails("results.well-formed", r"for tool0: tools/0/description is null.*299 more", "error")
    assert (found.subject, len(found.evidence.revisions), len(judged.findings)) == ("tools/list /tools/*/description", 5, 1)


@pytest.mark.parametrize(
    ("result", "saying"),
    [
        (blocks({"type": "text"}), "content/0/text is missing"),
        (blocks({"type": "text", "text": 5}), "must be a string"),
        (blocks({"type": "json", "json": {}}), 'content/0/type is "json"'),
        ({"content": "hi"}, "must be an array"),
        (text("hi") | {"isError": "false"}, "must be true or false"),
    ],
)
def test_a_malformed_result_is_an_error(result, saying):
    returning(result).fails("results.well-formed", saying, "error")


def test_newer_content_under_an_older_revision_only_warns():
    judged = returning(blocks({"type": "audio", "data": "", "mimeType": "audio/L16"}), revisions=LEGACY[:1])
    judged.fails("results.well-formed", "under 2024-11-05", "warning")
    assert judged.verdict == "passed"


def test_a_newer_field_that_is_malformed_breaks_clients_in_any_revision():
    returning(text("hi") | {"structuredContent": None}, revisions=LEGACY[:1]).fails("results.well-formed", "null", "error")


@pytest.mark.parametrize(
    ("schema", "saying", "severity"),
    [
        ({"$schema": "http://json-schema.org/draft-07/schema#"}, "for search: tools/0/inputSchema/type is missing", "error"),
        ({"type": "object", "properties": []}, "empty map", "error"),
        ({"type": "object", "properties": {"anything": True}}, "anything is true", "warning"),
    ],
)
def test_the_root_of_an_input_schema(schema, saying, severity):
    kind = type("Listing", (Fake,), {"tools": [tool("search") | {"inputSchema": schema}], "revisions": LEGACY[3:]})
    judge(kind, "lists.served", "results.well-formed").fails("results.well-formed", saying, severity)


def test_results_of_the_older_shape_under_the_modern_revision():
    class Old(Fake):
        revisions = [MODERN]

        def modern_result(self, method, result):
            return super().modern_result(method, result) if method == "server/discover" else result

    judged = judge(Old, "lists.served", "results.well-formed")
    judged.fails("caching.hints-given", "ttlMs is missing", "error")
    assert [finding.subject for finding in judged.of("results.well-formed")] == ["resultType"]
    assert judged.cause.subject == "resultType"


def test_a_negative_time_to_live_only_warns():
    class Negative(Fake):
        def tools_list(self, params, client):
            return {"tools": self.tools, "ttlMs": -1}

    judge(Negative, "lists.served", "results.well-formed").fails("caching.hints-given", "at least 0", "warning")


def test_a_malformed_notification_is_an_error():
    class Logs(Fake):
        def tools_list(self, params, client):
            client.send({"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "warn", "data": "x"}})
            return super().tools_list(params, client)

    judge(Logs, "lists.served", "messages.well-formed").fails("messages.well-formed", 'level is "warn"', "error")


@pytest.mark.parametrize("data", ["data:image/png;base64,YWJj", "-_-_", "b'YWJj'", "YWJjZ", "YQ==YQ=="])
def test_what_is_not_base64(data):
    returning(blocks({"type": "image", "data": data, "mimeType": "image/png"})).fails("content.binary-encoded", severity="error")


def test_a_blob_and_a_mime_type():
    embedded = blocks({"type": "resource", "resource": {"uri": "a://b", "blob": "plain text!"}})
    returning(embedded).fails("content.binary-encoded", "a blob that is not base64")
    returning(blocks({"type": "image", "data": "", "mimeType": "png"})).fails("content.binary-encoded", "MIME", "warning")


def test_a_path_is_not_a_uri():
    kind = type("Paths", (Fake,), {"resources": [{"uri": "/srv/notes.txt", "name": "notes"}]})
    judge(kind, "lists.served", "content.uris-valid").fails("content.uris-valid", "/srv/notes.txt", "error")


@pytest.mark.parametrize(
    ("said", "saying"),
    [('"a\\nb"', "JSON-quoted"), (json.dumps(text("a")["content"]), "twice"), (json.dumps(text("a")), "twice")],
)
def test_text_that_is_encoded_twice(said, saying):
    returning(text(said)).fails("content.encoded-once", saying, "warning")


def test_an_echo_or_ordinary_json_is_not_encoded_twice():
    quoting = [{"tool": "echo", "arguments": {"words": '"hi"'}}]
    judge(Fake, "calls.declared", "content.*", calls=quoting).passes("content.encoded-once")
    returning(text('[{"type": "cat", "text": "meow"}]')).passes("content.encoded-once")


def test_structured_content_is_also_text():
    data = {"city": "Bern", "rain": 2}
    returning({"content": [], "structuredContent": data}).fails("tools.structured-also-text", "only", "warning")
    returning(text("Wet.") | {"structuredContent": data}).fails("tools.structured-also-text", severity="note")
    returning(text(json.dumps(data, indent=1)) | {"structuredContent": data}).passes("tools.structured-also-text")
    returning({"content": [], "structuredContent": {"result": []}}).passes("tools.structured-also-text")

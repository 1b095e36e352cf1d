"""Which reply a request gets."""

import json
import tomllib

import pytest
from mcp_layers.model.settings import Route, Target
from mcp_layers.runtime.backend import Unavailable
from mcp_layers.runtime.upstream import har, routes
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest
from mcp_layers.runtime.upstream.recording import Recording
from pydantic import ValidationError

SHOP = "https://api.shop.test"


def request(line, body="", reply=""):
    method, url = line.split(" ")
    return UpstreamRequest(method, SHOP + url, body=body.encode(), reply=UpstreamReply("real API", 200, reply.encode()))


@pytest.mark.parametrize(
    ("pattern", "sent", "matches"),
    [
        ("GET /orders/*", "GET /orders/o-1/lines?page=2", True),
        ("get  https://API.shop.test:443/orders", "GET /orders", True),
        ("* https://*.shop.test/*", "DELETE /orders/1", True),
        ("GET /a b/[1]", "GET /a%20b/%5B1%5D", True),
        ("GET /orders?state=open&q=*", "GET /orders?q=a+b&page=1&state=open", True),
        ("GET /orders?state=open", "GET /orders?state=closed", False),
        ("GET /orders", "GET /orders/1", False),
        ("GET /orders", "POST /orders", False),
        ("GET /projects/a%2Fb", "GET /projects/a%2fb", True),
        ("GET /projects/a%2Fb", "GET /projects/a/b", False),
        ("GET http://api.shop.test/orders", "GET /orders", False),
        ("GET https://other.test/orders", "GET /orders", False),
    ],
)
def test_routes(pattern, sent, matches):
    assert routes.matches(Route(request=pattern), request(sent)) == matches


def test_the_route_to_paste_matches_its_request():
    sent = request("PUT /a%20b/${x}?key=1")
    pasted = tomllib.loads(f"route = {routes.route_for(sent)}".replace("$${", "${"))["route"]
    assert routes.matches(Route.model_validate(pasted), sent)


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"url": "http://localhost/mcp", "sandbox": True}, "has `sandbox`"),
        ({"url": "http://localhost/mcp", "upstream": {}}, "has `upstream`"),
        ({"command": ["x"], "upstream": {"routes": [{"request": "/orders"}]}}, "a method and a URL"),
        ({"command": ["x"], "upstream": {"routes": [{"request": "GET /", "json": 1, "text": ""}]}}, "keep one"),
    ],
)
def test_mistakes(settings, saying):
    with pytest.raises(ValidationError, match=saying):
        Target.model_validate(settings)


def played(recording, *requests):
    return [reply and reply.body.decode() for reply in map(recording.reply_to, requests)]


def test_a_read_gets_what_was_recorded_between_the_same_writes():
    listing, adding = request("GET /orders"), request("POST /orders", '{"item": "tea"}')
    recording = Recording([request("GET /orders", reply="none"), adding, request("GET /orders", reply="one")])
    assert played(recording, listing, listing, adding, listing, listing) == ["none", "none", "", "one", "one"]
    recording.rewind()
    assert played(recording, listing) == ["none"]


def test_a_poll_is_played_in_order():
    recording = Recording([request("GET /job", reply="busy"), request("GET /job", reply="done")])
    assert played(recording, *[request("GET /job")] * 3) == ["busy", "done", "done"]


def test_requests_are_told_apart_by_what_they_mean():
    recording = Recording(
        [
            request("POST /graphql?b=2&key=[redacted]", '{"query": "orders", "at": "2026-01-02T03:04:05Z"}', "orders"),
            request("POST /graphql?b=2&key=[redacted]", '{"query": "users"}', "users"),
        ]
    )
    bodies = ['{"query":"users"}', '{"at":"2027-05-06T07:08:09.1Z","query":"orders"}', '{"query":"other"}']
    assert played(recording, *(request("POST /graphql?key=dummy&b=2", body) for body in bodies)) == ["users", "orders", None]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_browsers_file(tmp_path, encoding):
    def entry(url, status, **content):
        headers = [{"name": ":status", "value": "200"}, {"name": "set-cookie", "value": "a=1\nb=2"}]
        return {"request": {"method": "GET", "url": url}, "response": {"status": status, "headers": headers, "content": content}}

    entries = [
        entry("data:image/png;base64,AAAA", 200, text=""),
        entry(f"{SHOP}/blocked", 0),
        entry(f"{SHOP}/not-kept", 200, size=9),
        entry(f"{SHOP}/cached", 304, text="thé", mimeType="text/plain; charset=iso-8859-1"),
        entry(f"{SHOP}/picture", 200, text="/wA=", encoding="base64"),
    ]
    (path := tmp_path / "shop.har").write_text(json.dumps({"log": {"entries": entries}}), encoding)
    cached, picture = (one.reply for one in har.read(path))
    assert (cached.status, cached.body, picture.body) == (200, "thé".encode(), b"\xff\0")
    assert cached.headers == [("set-cookie", "a=1"), ("set-cookie", "b=2"), ("Content-Type", "text/plain; charset=utf-8")]


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        (None, "cannot be read"),
        (b"<html>", "is not a HAR file: Expecting value"),
        (b"[]", "the whole has the wrong type"),
        (b'{"log": {"entries": [{"request": {"method": "GET"}}]}}', "log.entries.0.request.url is missing"),
        (b" " * 2000, "larger than the limit"),
    ],
    ids=["missing", "html", "list", "no url", "large"],
)
def test_a_bad_file(tmp_path, monkeypatch, content, saying):
    monkeypatch.setattr(har, "SIZE_LIMIT", 1000)
    if content:
        (tmp_path / "shop.har").write_bytes(content)
    with pytest.raises(Unavailable, match=saying):
        har.read(tmp_path / "shop.har")


@pytest.mark.parametrize(
    ("recorded", "same", "other"),
    [
        (("GET /orders?key=[redacted]",), ("GET /orders?key=a%26b",), ("GET /orders?key=a&state=open",)),
        (("GET /orders?key=[redacted]&q=a*",), ("GET /orders?key=&q=a*",), ("GET /orders?key=a&q=ab",)),
        (("GET /bot[redacted]/me",), ("GET /bot1:a/me",), ("GET /bot1:a/chats/me",)),
        (("POST /", '{"key": "[redacted]"}'), ("POST /", r'{"key": "a&\"/"}'), ("POST /", '{"key": "a", "q": "tea"}')),
        (("POST /", "key=[redacted]"), ("POST /", "key=a%2F%26"), ("POST /", "key=a&q=tea")),
    ],
    ids=["query", "star", "path", "JSON", "form"],
)
def test_a_mask_stands_for_one_value(recorded, same, other):
    assert played(Recording([request(*recorded, reply="all")]), request(*same), request(*other)) == ["all", None]


def test_only_an_id_that_the_server_has_made_up_may_differ():
    recorded, listed, declared, new = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "abcd")
    tape = [request("GET /orders", reply=f'["{listed}"]'), request(f"GET /orders/{recorded}", reply="tea")]
    asked = [request(f"GET /orders/{id}") for id in (listed, declared, new)]
    assert played(Recording(tape, declared=f'{{"id": "{declared}"}}'), *asked) == [None, None, "tea"]


@pytest.mark.parametrize("header", ["accept", "x-amz-target", "if-none-match"])
def test_a_header_that_chooses_the_reply_tells_requests_apart(tmp_path, header):
    plain, special = request("GET /pulls/1", reply="plain"), request("GET /pulls/1", reply="special")
    special.headers[header] = "diff"
    (path := tmp_path / "shop.har").write_bytes(har.written([plain, special]))
    assert played(Recording(har.read(path)), special, plain, plain, special) == ["special", "plain", "plain", "special"]

"""What a saved recording keeps of the secrets in requests and replies."""

import json

import pytest
from mcp_layers.model.redaction import Redactor
from mcp_layers.runtime.upstream import har
from mcp_layers.runtime.upstream.masking import without_secrets
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest

SECRET = "Zq7hunter2Xy91c0ffee"


def masked(reply, redactor=None, url="https://api.shop.test/", headers=None, body="", **more):
    request = UpstreamRequest("GET", url, headers or {}, body.encode(), reply=UpstreamReply("real API", 200, reply.encode()))
    return without_secrets([request], redactor or Redactor(), **more)[0]


@pytest.mark.parametrize(
    "data",
    [
        {"api_keys": [SECRET]},
        {"client_secret": {"value": SECRET, "expires_at": 1767225600}},
        [{"key": "DB_PASSWORD", "value": SECRET}],
        {"settings": json.dumps({"password": SECRET})},
        {"created": f"ghp_{SECRET}"},
    ],
    ids=["list", "object", "pair", "JSON in JSON", "by its form"],
)
def test_a_secret_in_a_reply(data):
    saved = masked(json.dumps(data)).reply.body
    assert SECRET.encode() not in saved and json.loads(saved)


def test_a_secret_in_a_multipart_form():
    form = f'--b\r\nContent-Disposition: form-data; name="password"\r\n\r\n{SECRET}\r\n--b--\r\n'
    assert SECRET not in masked("", body=form).text


def test_the_rest_of_a_reply_is_kept():
    data = {"token": 1767225600, "next_page_token": SECRET, "tags": [{"key": "team", "value": "platform"}], "id": "sk-learn"}
    assert json.loads(masked(json.dumps(data)).reply.body) == data


def test_a_private_value_under_any_name_unless_a_call_declares_it():
    redactor, url = Redactor(), f"https://api.shop.test/?appid={SECRET}&q=Rio-de-Janeiro"
    for value in (SECRET, "Rio-de-Janeiro"):
        redactor.of_calls.add(value)
    saved = masked(json.dumps({"next": url}), redactor, url, {"x-app-id": SECRET})
    assert SECRET.encode() not in har.written([saved]) and saved.url.endswith("q=Rio-de-Janeiro")
    assert masked("", redactor, url, declared=SECRET).url == url

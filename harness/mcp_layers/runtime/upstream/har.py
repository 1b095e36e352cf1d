"""Reads and writes HAR 1.2, the format in which browsers save their traffic."""

import base64
import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from http.client import responses
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import BaseModel, ConfigDict, ValidationError

from mcp_layers.runtime.backend import Unavailable
from mcp_layers.runtime.upstream.connection import OF_THE_CONNECTION
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest

SIZE_LIMIT = 64 << 20
_RECORD_IT = "`mcp-layers check --upstream record` writes it, and so does a browser's network panel."


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)


class _Pair(_Part):
    name: str
    value: str = ""


class _Body(_Part):
    mimeType: str | None = None
    text: str | None = None
    encoding: str | None = None
    size: float | None = None
    params: list[_Pair] | None = None

    @property
    def content(self) -> bytes:
        if self.encoding == "base64":
            return base64.b64decode(self.text or "")
        return (self.text or urlencode([(one.name, one.value) for one in self.params or ()])).encode("utf-8", "replace")


class _Request(_Part):
    method: str
    url: str
    headers: list[_Pair] = []
    postData: _Body | None = None


class _Response(_Part):
    status: int
    headers: list[_Pair] = []
    content: _Body | None = None


class _Entry(_Part):
    request: _Request
    response: _Response | None = None


class _Log(_Part):
    entries: list[_Entry]


class _File(_Part):
    log: _Log


def read(path: Path) -> list[UpstreamRequest]:
    """Return the requests that got a reply, each with that reply. Raise Unavailable."""
    try:
        with path.open("rb") as file:
            content = file.read(SIZE_LIMIT + 1)
        if len(content) > SIZE_LIMIT:
            hint = "Save only the requests to the API, without pictures and scripts."
            raise Unavailable(f"the recording {path.name} is larger than the limit of {SIZE_LIMIT >> 20} MiB", hint)
        entries = _File.model_validate(json.loads(content)).log.entries
        return [answered for answered in map(_answered, entries) if answered]
    except OSError as error:
        raise Unavailable(f"the recording {path} cannot be read: {error.strerror}", _RECORD_IT) from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the whole"
        complaint = "is missing" if first["type"] == "missing" else "has the wrong type"
        raise Unavailable(f"the recording {path.name} is not a HAR file: {place} {complaint}", _RECORD_IT) from None
    except (ValueError, RecursionError) as error:
        raise Unavailable(f"the recording {path.name} is not a HAR file: {error}", _RECORD_IT) from None


def _answered(entry: _Entry) -> UpstreamRequest | None:
    """A browser also lists what was blocked, what is no HTTP, and replies whose content it has not kept."""
    request, response = entry.request, entry.response
    if not response or not 200 <= response.status <= 599 or urlsplit(request.url).scheme not in ("http", "https"):
        return None
    body = response.content or _Body()
    if not body.text and (body.size or 0) > 0 and request.method != "HEAD":
        return None
    headers = [
        (header.name, line.strip())
        for header in response.headers
        for line in header.value.splitlines()
        if re.fullmatch(r"[\w.-]+", header.name, re.ASCII) and line.isprintable()
    ]
    if body.mimeType and body.mimeType.isprintable() and "content-type" not in (name.lower() for name, _ in headers):
        headers.append(("Content-Type", body.mimeType.strip()))
    if body.encoding != "base64":
        # The text has been decoded, and we send it as UTF-8.
        headers = [(name, re.sub(r"(?i)(; *charset=)(?!utf-8)[\w-]+", r"\1utf-8", value)) for name, value in headers]
    # With a 304, the browser has saved what its cache held.
    status = 200 if response.status == 304 and body.text else response.status
    reply = UpstreamReply("recording", status, body.content, headers)
    sent_headers = {header.name.lower(): header.value for header in request.headers}
    return UpstreamRequest(request.method.upper(), request.url, sent_headers, (request.postData or _Body()).content, reply=reply)


def written(requests: Iterable[UpstreamRequest]) -> bytes:
    creator = {"name": "pytest-mcp-layers", "version": version("pytest-mcp-layers")}
    log = {"version": "1.2", "creator": creator, "entries": list(map(_entry, requests))}
    return json.dumps({"log": log}, indent=2, ensure_ascii=False).encode() + b"\n"


def _entry(request: UpstreamRequest) -> dict[str, Any]:
    reply = request.reply
    reply_headers = {name.lower(): value for name, value in reply.headers}
    sent = {
        "method": request.method,
        "url": request.url,
        "queryString": _pairs(parse_qsl(urlsplit(request.url).query, keep_blank_values=True)),
        **_message(request.headers.items(), request.body),
    }
    if request.body:
        sent["postData"] = _body(request.body, request.headers)
    received = {
        "status": reply.status,
        "statusText": responses.get(reply.status or 0, ""),
        "redirectURL": reply_headers.get("location", ""),
        "content": {"size": len(reply.body), **_body(reply.body, reply_headers)},
        **_message(reply.headers, reply.body),
    }
    today = datetime.now(UTC).strftime("%Y-%m-%dT00:00:00.000Z")
    timings = {"send": 0, "wait": 0, "receive": 0}
    return {"startedDateTime": today, "time": 0, "request": sent, "response": received, "cache": {}, "timings": timings}


def _message(headers: Iterable[tuple[str, str]], body: bytes) -> dict[str, Any]:
    kept = _pairs((name, value) for name, value in headers if name.lower() not in OF_THE_CONNECTION)
    return {"httpVersion": "HTTP/1.1", "headers": kept, "cookies": [], "headersSize": -1, "bodySize": len(body)}


def _pairs(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in pairs]


def _body(content: bytes, headers: dict[str, str]) -> dict[str, str]:
    kind = {"mimeType": headers.get("content-type", "")}
    try:
        return {**kind, "text": content.decode()}
    except UnicodeDecodeError:
        return {**kind, "text": base64.b64encode(content).decode(), "encoding": "base64"}

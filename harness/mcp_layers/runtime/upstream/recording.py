"""Answers a request from recorded ones."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import parse_qsl, urlsplit

from mcp_layers.model.redaction import MASK
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest
from mcp_layers.runtime.upstream.routes import origin, plain_path

# What differs from run to run: a UUID, a moment in ISO 8601, and one in seconds or milliseconds since 1970.
_VARIES = re.compile(r"(?i)\b(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\d[T ][\d:.]+Z?|1[6-9]\d{8}(?:\d{3})?)\b")
_READING = ("GET", "HEAD", "OPTIONS")
# With these, a client chooses among the replies at one address.
_CHOOSING_HEADERS = ("x-amz-target", "soapaction", "accept", "range", "if-none-match", "if-modified-since")
_IN_A_JSON_STRING = r'(?:[^"\\]|\\.)*'


@dataclass(frozen=True)
class _Key:
    """What tells two requests apart, in one spelling."""

    method: str
    origin: str
    path: str
    query: str
    body: str

    @classmethod
    def of(cls, request: UpstreamRequest) -> Self:
        url = urlsplit(request.url)
        host = origin(url) if request.names_its_host else ""
        return cls(request.method, host, plain_path(url), _sorted_form(url.query), _plain_body(request))

    @property
    def text(self) -> str:
        return f"{self.path} {self.query} {self.body}"

    def without_what_varies(self) -> Self:
        return replace(
            self, path=_VARIES.sub("0", self.path), query=_VARIES.sub("0", self.query), body=_VARIES.sub("0", self.body)
        )

    def covers(self, sent: Self) -> bool:
        """A masked secret stands for any one value, and a body that was not recorded for any body."""
        if self.method != sent.method or sent.origin not in ("", self.origin):
            return False
        if not (_is_like(sent.path, self.path, "[^/]*") and _is_like(sent.query, self.query, "[^&]*")):
            return False
        return not self.body or _is_like(sent.body, self.body, _IN_A_JSON_STRING if self.body[0] in "{[" else "[^&<]*")


def _sorted_form(form: str) -> str:
    pairs = sorted(parse_qsl(form, keep_blank_values=True), key=lambda pair: pair[0])
    return "&".join(f"{name}={value}".replace("&", "%26") for name, value in pairs)


def _plain_body(request: UpstreamRequest) -> str:
    text = request.text
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False)
    if text.startswith("--"):
        return text.replace(text.splitlines()[0], "--boundary")
    return _sorted_form(text) if re.fullmatch(r"[\w.%\[\]-]+=\S*", text) else text


def _is_like(sent: str, recorded: str, one_value: str) -> bool:
    if MASK not in recorded:
        return sent == recorded
    return bool(re.fullmatch(one_value.join(map(re.escape, recorded.split(MASK))), sent))


class Recording:
    """A request may have been recorded several times, as when a list is read before and after a change.

    So it is played like a tape. A write moves to its own place on it, and a read gets what was recorded near that place.
    """

    def __init__(self, requests: list[UpstreamRequest], declared: str = "") -> None:
        """`declared` is the text of the target's calls, reads and prompts."""
        self._given = set(_VARIES.findall(declared))
        """The ids and moments that the server is told, by a call or by its API. It does not make these up anew in each run."""
        self.requests: list[UpstreamRequest] = []
        self._exact: list[_Key] = []
        self._loose: list[_Key] = []
        for request in requests:
            self._append(request)
        self.rewind()

    def add(self, request: UpstreamRequest) -> None:
        """Add one that has just been answered."""
        self._append(request)
        self._move_to(len(self.requests) - 1)

    def _append(self, request: UpstreamRequest) -> None:
        self.requests.append(request)
        self._given.update(_VARIES.findall(request.reply.body.decode("latin-1")))
        self._exact.append(_Key.of(request))
        self._loose.append(self._exact[-1].without_what_varies())

    def rewind(self) -> None:
        self._last_write = -1
        self._played: set[int] = set()

    def reply_to(self, request: UpstreamRequest) -> UpstreamReply | None:
        sent = _Key.of(request)
        places = _covering(self._exact, sent) or self._covering_loosely(sent)
        if not places:
            return None
        for name in _CHOOSING_HEADERS:
            places = [one for one in places if self.requests[one].headers.get(name) == request.headers.get(name)] or places
        place = self._nearest(places, is_a_read=request.method in _READING)
        self._move_to(place)
        return replace(self.requests[place].reply, source="recording")

    def _covering_loosely(self, sent: _Key) -> list[int]:
        given = self._given.intersection(_VARIES.findall(sent.text))
        places = _covering(self._loose, sent.without_what_varies())
        return [place for place in places if all(value in self._exact[place].text for value in given)]

    def _move_to(self, place: int) -> None:
        if self.requests[place].method not in _READING:
            self._last_write, self._played = place, set()
        self._played.add(place)

    def _nearest(self, places: list[int], *, is_a_read: bool) -> int:
        later = [place for place in places if place > self._last_write]
        if not is_a_read:
            return later[0] if later else places[-1]
        next_write = self._last_write + 1
        while next_write < len(self.requests) and self.requests[next_write].method in _READING:
            next_write += 1
        so_far = [place for place in places if place < next_write]
        # Several reads with no write between them are a poll, whose replies come in order.
        unplayed = [place for place in later if place < next_write and place not in self._played]
        return unplayed[0] if unplayed else so_far[-1] if so_far else places[0]


def _covering(keys: list[_Key], sent: _Key) -> list[int]:
    return [place for place, key in enumerate(keys) if key.covers(sent)]

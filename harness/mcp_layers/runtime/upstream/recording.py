"""Answers a request from recorded ones."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from mcp_layers.model.redaction import MASK
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest
from mcp_layers.runtime.upstream.routes import fits, origin

# What differs from run to run: a UUID, a moment in ISO 8601, and one in seconds or milliseconds since 1970.
_VARIES = re.compile(r"(?i)\b(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\d{4}-\d\d-\d\d[T ][\d:.]+Z?|1[6-9]\d{8}(?:\d{3})?)\b")
_READING = ("GET", "HEAD", "OPTIONS")


@dataclass(frozen=True)
class _Key:
    """What tells two requests apart, in one spelling. Headers do not."""

    method: str
    origin: str
    address: str
    body: str

    @classmethod
    def of(cls, request: UpstreamRequest) -> Self:
        url = urlsplit(request.url)
        address = f"{unquote(url.path) or '/'}?{_sorted_form(url.query)}"
        return cls(request.method, origin(url) if request.names_its_host else "", address, _plain_body(request))

    def without_what_varies(self) -> Self:
        return replace(self, address=_VARIES.sub("0", self.address), body=_VARIES.sub("0", self.body))

    def covers(self, sent: Self) -> bool:
        """A masked secret stands for any text, and a body that was not recorded for any body."""
        if self.method != sent.method or sent.origin not in ("", self.origin):
            return False
        return _is_like(sent.address, self.address) and (not self.body or _is_like(sent.body, self.body))


def _sorted_form(form: str) -> str:
    return "&".join(
        f"{name}={value}" for name, value in sorted(parse_qsl(form, keep_blank_values=True), key=lambda pair: pair[0])
    )


def _plain_body(request: UpstreamRequest) -> str:
    text = request.text
    with suppress(ValueError, RecursionError):
        return json.dumps(json.loads(text), sort_keys=True, ensure_ascii=False)
    if text.startswith("--"):
        return text.replace(text.splitlines()[0], "--boundary")
    return _sorted_form(text) if re.fullmatch(r"[\w.%\[\]-]+=\S*", text) else text


def _is_like(sent: str, recorded: str) -> bool:
    return fits(sent, recorded.replace(MASK, "*")) if MASK in recorded else sent == recorded


class Recording:
    """A request may have been recorded several times, as when a list is read before and after a change.

    So it is played like a tape. A write moves to its own place on it, and a read gets what was recorded near that place.
    """

    def __init__(self, requests: list[UpstreamRequest]) -> None:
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
        self._exact.append(_Key.of(request))
        self._loose.append(self._exact[-1].without_what_varies())

    def rewind(self) -> None:
        self._last_write = -1
        self._played: set[int] = set()

    def reply_to(self, request: UpstreamRequest) -> UpstreamReply | None:
        sent = _Key.of(request)
        places = _covering(self._exact, sent) or _covering(self._loose, sent.without_what_varies())
        if not places:
            return None
        place = self._nearest(places, is_a_read=request.method in _READING)
        self._move_to(place)
        return replace(self.requests[place].reply, source="recording")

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

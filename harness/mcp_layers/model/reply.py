"""The one reading of what a tool call, a resource or a prompt gave. Every layer judges a result through it."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote

from pydantic_core import from_json

from mcp_layers.model.problem import clip

NOT_JSON: Any = object()

_LEVELS = 8
"""Of JSON inside JSON."""
_FALSE_STARTS = 100
"""Brackets in a block that open no JSON. Each costs a pass over the text before it."""
# What stands before the quote tells the start of a string from its end, and from the inches in 5".
_STRING = re.compile(r'(?<![\w"\\])"(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"', re.ASCII)
_OPENING = re.compile(r'\{\s*["}]|\[\s*(?:[]["{\d-]|true|false|null)')
_END_OF_LINE = re.compile(r"(?m)[ \t\r`.]*$")


@dataclass(frozen=True)
class Reply:
    text: str = ""
    structured: Any = None
    is_error: bool = False
    blocks: tuple[str, ...] = field(default=(), compare=False)
    """The parts that the text was joined from. Left out, it is one block."""
    attached: tuple[dict[str, Any], ...] = field(default=(), compare=False)
    """Links and resources."""
    binary: tuple[str, ...] = field(default=(), repr=False)
    """The base64 of images, sounds and blobs."""

    @classmethod
    def of(cls, response: dict[str, Any], error_pattern: str | None = None) -> Self:
        """From a JSON-RPC response, however malformed."""
        error, result = response.get("error"), response.get("result")
        if error is not None or not isinstance(result, dict):
            said = [error.get("message"), error.get("data")] if isinstance(error, dict) else [error]
            return cls(": ".join(written(part) for part in said if part), is_error=True)
        # A read's own URI is the user's word, and not the server's.
        read = [part | {"uri": None} for part in _parts(result.get("contents"))]
        parts = [*_parts(result.get("content")), *read, *_parts(result.get("messages"))]
        blocks = tuple(part["text"] for part in parts if isinstance(part.get("text"), str))
        binary = tuple(data for part in parts if isinstance(data := part.get("data", part.get("blob")), str))
        is_error = result.get("isError") is True
        reply = cls("\n".join(blocks), result.get("structuredContent"), is_error, blocks, tuple(parts), binary)
        return replace(reply, is_error=True) if error_pattern and reply.matches(error_pattern) else reply

    @cached_property
    def parsed(self) -> Any:
        """The whole text as JSON, or NOT_JSON."""
        return parse(self.text)

    @cached_property
    def values(self) -> list[Any]:
        """The JSON in the text: each block that is JSON, and the objects and arrays that stand among words."""
        blocks = self.blocks if self.blocks and self.parsed is NOT_JSON else [self.text]
        return [value for block in blocks for value in _values_in(block)]

    @property
    def as_one_array(self) -> list[list[Any]]:
        """The values as one more value, if there are several. Some SDKs write a list as one block for each entry."""
        return [self.values] if len(self.values) > 1 else []

    @cached_property
    def readings(self) -> list[str]:
        """The whole text, as it is and with JSON's quotes and escapes undone. Without text, the structured content."""
        if not self.text and self.structured is not None:
            return Reply(written(self.structured)).readings
        blocks = [(block, parse(block)) for block in self.blocks or [self.text]]
        unquoted = "\n".join(value if isinstance(value, str) else block for block, value in blocks)
        respaced = "\n".join(written(value) if isinstance(value, dict | list) else block for block, value in blocks)
        found = [unquoted, respaced, self.text]
        for levels in range(1, _LEVELS + 1):
            found.append(_unescaped(self.text, levels))
            if found[-1] == found[-2]:
                break
        return list(dict.fromkeys(found))

    @property
    def shown(self) -> str:
        return clip(self.readings[0]) or "an empty result"

    def contains(self, part: str) -> bool:
        return any(part in reading for reading in self.readings)

    def matches(self, pattern: str) -> bool:
        return any(re.search(pattern, reading) for reading in self.readings)

    def places(self) -> Iterator[tuple[str, "Reply"]]:
        """All that the client is given, each with the name of its place."""
        yield "the text" if self.text else "the structured content", self
        yield "the structured content", Reply(structured=self.structured)
        for part in self.attached:
            for key in ("uri", "name", "title", "description"):
                if isinstance(said := part.get(key), str):
                    yield f"the {key} of a link or a resource", Reply(said)
                    yield f"the {key} of a link or a resource", Reply(unquote(said))
            with suppress(KeyError, TypeError, ValueError):
                yield "the bytes of a resource", Reply(base64.b64decode(part["blob"]).decode(errors="replace"))


def parse(text: str) -> Any:
    try:
        return from_json(text.encode(errors="replace"), allow_inf_nan=False)
    except ValueError:
        return NOT_JSON


def written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _parts(part: Any) -> list[dict[str, Any]]:
    """The content blocks, and the resources and contents inside them."""
    if isinstance(part, list):
        return [inner for entry in part for inner in _parts(entry)]
    return [part, *_parts([part.get("resource"), part.get("content")])] if isinstance(part, dict) else []


def _unescaped(text: str, levels: int) -> str:
    """Each JSON string is decoded where it stands, so this also reads JSON that is cut short, or that has words around it."""
    if not levels or "\\" not in text:
        return text
    return _STRING.sub(lambda found: f'"{_unescaped(json.loads(found[0]), levels - 1)}"' if "\\" in found[0] else found[0], text)


def _values_in(block: str) -> Iterator[Any]:
    whole = parse(block)
    if whole is not NOT_JSON:
        yield from (list(_values_in(whole)) or [whole]) if isinstance(whole, str) else [whole]
        return
    at, false_starts, decoder = 0, 0, json.JSONDecoder()
    while false_starts < _FALSE_STARTS and (opening := _OPENING.search(block, at)):
        try:
            _, at = decoder.raw_decode(block, opening.start())
        except json.JSONDecodeError as error:
            # Going on from the fault, so that no piece of broken JSON is taken for the result.
            at, false_starts = error.pos, false_starts + 1
            continue
        except (ValueError, RecursionError):
            return
        value = parse(block[opening.start() : at])
        # In the middle of a line, [1] is a footnote and [ ] a box to tick.
        if isinstance(value, dict) or (isinstance(value, list) and (_END_OF_LINE.match(block, at) or len(value) > 1)):
            yield value

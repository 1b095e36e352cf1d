"""What is inside content blocks: binary data, URIs and text."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import Url

from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.registry import watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, clip, require, show
from mcp_layers.model.result import Rank

_FORMATS = {"png", "jpeg", "gif", "webp", "bmp", "tiff", "wav", "mpeg", "ogg", "flac", "pdf", "gzip"}
"""Those whose first bytes tell."""
_LOOK_DIFFERENT = {"svg+xml", "avif", "heic", "webm", "mp4"}
"""We cannot confirm these, but they never begin as one of the others does."""
_ALIASES = {"jpg": "jpeg", "pjpeg": "jpeg", "apng": "png", "wave": "wav", "vnd.wave": "wav", "mp3": "mpeg", "ms-bmp": "bmp"}


def _parts(exchange: Exchange) -> list[dict[str, Any]]:
    """The content blocks and resource contents of a result."""
    result = exchange.result
    in_messages = [as_object(message.get("content")) for message in as_objects(result.get("messages"))]
    blocks = [*as_objects(result.get("content")), *in_messages]
    return [*blocks, *as_objects([block.get("resource") for block in blocks]), *as_objects(result.get("contents"))]


@watch("content.binary-encoded", rank=Rank.SHAPE, spec="server/prompts#image-content")
def binary_encoded(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Images, audio and blobs are in standard base64, and images and audio have a MIME type."""
    require(any("data" in part or "blob" in part for part in _parts(exchange)))
    for part in _parts(exchange):
        is_media = part.get("type") in ("image", "audio")
        data, kind = part.get("data" if is_media else "blob"), part.get("mimeType")
        if isinstance(data, str) and not _is_base64(data):
            yield Problem(
                subject=exchange.subject,
                message=f"{exchange.title} returns {part['type'] + ' data' if is_media else 'a blob'} that is not base64",
                actual=show(data, 120),
                hint="Send the data alone, without a data: prefix."
                if data.startswith("data:")
                else "Use the standard alphabet, with + and /. The TypeScript client refuses the whole result otherwise.",
            )
        elif is_media and isinstance(kind, str) and not re.match(r"[\w.+-]+/[\w.+-]+", kind):
            yield Problem(
                subject=exchange.subject,
                severity="warning",
                message=f"{exchange.title} returns {part['type']} data whose mimeType is no MIME type",
                expected='such as "image/png"',
                actual=show(kind),
            )


def _is_base64(data: str) -> bool:
    """As JavaScript's atob() has it, which takes line breaks and missing padding."""
    packed = re.sub(r"[ \t\r\n\f]", "", data)
    bare = packed.removesuffix("=").removesuffix("=") if len(packed) % 4 == 0 else packed
    return len(bare) % 4 != 1 and bool(re.fullmatch(r"[A-Za-z0-9+/]*", bare))


@watch("content.uris-valid", rank=Rank.SHAPE, spec="server/resources#custom-uri-schemes")
def uris_valid(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """The URI of each resource that is listed, linked or embedded is absolute and valid."""
    listed = as_objects(exchange.result.get("resources")) if exchange.method == "resources/list" else []
    require(parts := [part for part in [*listed, *_parts(exchange)] if "uri" in part])
    for part in parts:
        uri = part.get("uri")
        if isinstance(uri, str) and uri != exchange.params.get("uri"):
            try:
                Url(uri)
            except ValueError:
                yield Problem(
                    subject=exchange.subject,
                    message=f"{exchange.title} gives a resource the uri {show(uri)}, which is not a valid URI",
                    expected="a scheme and the rest, such as notes://first",
                    hint="Version 1 of the Python SDK refuses the whole result for it.",
                )


@watch("content.encoded-once", severity="warning", spec="server/tools#text-content")
def encoded_once(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A tool's text is not a JSON-quoted string, nor a whole result written as JSON."""
    require(exchange.method == "tools/call" and exchange.succeeded)
    reply = target.reply_to(exchange)
    if reply.is_error or not reply.text.startswith(('"', "[", "{")):
        return
    value = reply.parsed
    # A tool may echo what it was given, and the text may be the JSON form of structured content.
    if value == reply.structured or json.dumps(reply.text)[1:-1] in json.dumps(exchange.params.get("arguments")):
        return
    blocks = value.get("content") if isinstance(value, dict) and set(value) <= {"content", "isError"} else value
    if isinstance(value, str):
        what = "a JSON-quoted string, so the model reads its quotes and escapes"
    elif as_objects(blocks) and all(set(block) == {"type", "text"} and block["type"] == "text" for block in as_objects(blocks)):
        what = "content blocks written as JSON, so they are wrapped twice"
    else:
        return
    yield Problem(
        subject=exchange.subject,
        message=f"the text of {exchange.subject} is {what}",
        actual=reply.text,
        hint=advice(
            target,
            "Put the text into the block as it is.",
            spring="@Tool encodes a String as JSON. Use @McpTool, or give @Tool a resultConverter that returns it as it is.",
        ),
    )


@watch("content.whole-characters", severity="warning", rank=Rank.BYTES, spec="basic/transports")
def whole_characters(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Text is whole Unicode, without half of a surrogate pair."""
    require(exchange.frames)
    if any(frame.fault == "lone-surrogate" for frame in exchange.frames):
        yield Problem(
            subject=exchange.subject,
            message=f"the reply to {exchange.title} has half a character: a lone surrogate, which Python's client refuses",
            hint="Cut text by characters, and not by UTF-16 units as slice() and substring() do.",
        )


@watch("content.of-its-type", rank=Rank.SHAPE, spec="server/tools#image-content")
def of_its_type(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Images, audio, blobs and JSON resources are what their `mimeType` says."""
    judged = [(part, found) for part in _parts(exchange) if (found := _other_type(part)) is not None]
    require(judged)
    for part, found in judged:
        if found:
            yield Problem(
                subject=exchange.subject,
                severity=None if part["mimeType"].lower().startswith(("image/", "audio/")) else "warning",
                message=f"{exchange.title} returns content whose mimeType is {part['mimeType']}, but it is {found}",
                hint="Take the type from the data. A model's provider refuses an image that is labelled wrongly.",
            )


def _other_type(part: dict[str, Any]) -> str | None:
    """What the content is instead. Empty if it is as labelled, and None if we cannot tell."""
    stated, data = _format_of(str(part.get("mimeType"))), part.get("data", part.get("blob"))
    if stated == "json" and isinstance(text := part.get("text"), str):
        # A JSON resource may be one value, or a value on each line.
        return "" if _is_json(text) or all(map(_is_json, text.splitlines()[:100])) else "not JSON"
    if not (isinstance(data, str) and _is_base64(data) and stated in _FORMATS | _LOOK_DIFFERENT):
        return None
    import filetype

    packed = "".join(data[:12_000].split()).rstrip("=")[:8000]
    found = filetype.guess_mime(base64.b64decode(packed + "==")) if packed else None
    if stated in _LOOK_DIFFERENT:
        return str(found) if _format_of(str(found)) in _FORMATS - {"mpeg", "gzip"} else None
    if found is None:
        # MP3 has too many first bytes to know them all.
        return None if stated == "mpeg" else f"not in that format (it begins {show(clip(data, 25))} in base64)"
    return "" if _format_of(found) == stated else str(found)


def _format_of(mime_type: str) -> str:
    subtype = mime_type.lower().partition(";")[0].strip().partition("/")[2].removeprefix("x-")
    return _ALIASES.get(subtype, subtype)


def _is_json(text: str) -> bool:
    try:
        json.loads(text.removeprefix("\ufeff") or "null", parse_constant=int)  # int refuses NaN, as JavaScript does.
    except (ValueError, RecursionError):
        return False
    return True

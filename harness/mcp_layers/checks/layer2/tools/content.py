"""What is inside content blocks: binary data, URIs, and text that was encoded once too often."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import Url

from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.registry import watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.matching import Reply
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.result import Rank


def _parts(exchange: Exchange) -> list[dict[str, Any]]:
    """The content blocks and resource contents of a result."""
    result = exchange.result
    in_messages = [as_object(message.get("content")) for message in as_objects(result.get("messages"))]
    blocks = [*as_objects(result.get("content")), *in_messages]
    return [*blocks, *as_objects([block.get("resource") for block in blocks]), *as_objects(result.get("contents"))]


@watch("content.binary-encoded", rank=Rank.SHAPE, spec="server/prompts#image-content")
def binary_encoded(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Images, audio and blobs are in standard base64, and images and audio have a MIME type."""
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
    for part in [*listed, *_parts(exchange)]:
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
    reply = Reply.of(exchange.reply)
    if exchange.method != "tools/call" or reply.is_error or not reply.text.startswith(('"', "[", "{")):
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

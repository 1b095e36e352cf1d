"""From bytes to frames: one stdout line, event or HTTP body each, kept whether or not it is a message."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic_core import from_json

from mcp_layers.clients import limits
from mcp_layers.model.problem import clip

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
# The group keeps an escaped backslash, and a whole pair.
_LONE_SURROGATE = re.compile(rb"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f][\da-f]{2}")
_BYTES_PER_VALUE = 100


@dataclass(frozen=True, eq=False)
class Frame:
    raw: bytes
    value: Any = None
    """The parsed JSON. Bytes that are not UTF-8 are replaced, so that the run can go on."""
    fault: Literal["", "not-utf8", "not-json", "unterminated", "lone-surrogate"] = ""
    weight: int = 0
    """About how much memory it holds."""

    @property
    def message(self) -> dict[str, Any]:
        """The value if it is an object, else an empty one."""
        return self.value if isinstance(self.value, dict) else {}

    @property
    def is_response(self) -> bool:
        return "method" not in self.message and ("result" in self.message or "error" in self.message or "id" in self.message)

    @property
    def resembles_message(self) -> bool:
        """Whether it is meant as JSON-RPC, however malformed. A log line in JSON is not."""
        first = self.value[0] if isinstance(self.value, list) and self.value else self.value
        keys = first.keys() if isinstance(first, dict) else set()
        return "jsonrpc" in keys or ("id" in keys and ("result" in keys or "error" in keys))

    def text(self, limit: int = 600) -> str:
        return clip(self.raw[: 4 * limit].decode("utf-8", "backslashreplace"), limit)


def parse(raw: bytes) -> Frame:
    """Raise LimitHit for JSON too large or too deep to hold."""
    if len(raw) > limits.MESSAGE_BYTES:
        raise limits.message_too_large()
    values = _count_values(raw)
    if values > limits.MESSAGE_VALUES and (values := _count_values(_STRING.sub(b"", raw))) > limits.MESSAGE_VALUES:
        raise limits.LimitHit(f"a message with more than the limit of {limits.MESSAGE_VALUES:,} JSON values")
    repaired = raw.decode("utf-8", "replace").encode()
    try:
        value = from_json(repaired, allow_inf_nan=False)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise limits.LimitHit(f"JSON nested deeper than the limit of {limits.MESSAGE_DEPTH} levels") from None
        if (whole := _LONE_SURROGATE.sub(lambda match: match[1] or rb"\ufffd", repaired)) != repaired:
            frame = parse(whole)
            return replace(frame, raw=raw, fault=frame.fault or "lone-surrogate")
        return Frame(raw, None, "not-json" if repaired == raw else "not-utf8", len(raw))
    return Frame(raw, value, "" if repaired == raw else "not-utf8", 2 * len(raw) + _BYTES_PER_VALUE * values)


def _count_values(raw: bytes) -> int:
    return raw.count(b",") + raw.count(b"[") + raw.count(b"{")


class Lines:
    """Splits a stream into lines, however its chunks fall."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *whole, last = chunk.split(b"\n")
        if whole:
            whole[0] = bytes(self.rest) + whole[0]
            self.rest.clear()
        self.rest += last
        if len(self.rest) > limits.MESSAGE_BYTES:
            self.rest.clear()
            raise limits.message_too_large()
        return [line.removesuffix(b"\r") for line in whole]

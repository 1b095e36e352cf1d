"""JSON-RPC, as every message of the server shows it: the encoding, the envelope, ids and `_meta`."""

from collections.abc import Iterator
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.clients.frames import Frame
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.registry import watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.modern import META_KEY
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import BATCHING, since

_OF_A_REQUEST, _OF_A_RESPONSE = {"jsonrpc", "id", "method", "params"}, {"jsonrpc", "id", "result", "error"}
_HOLDERS_OF_META = ("tools", "resources", "resourceTemplates", "prompts", "content", "contents")


@watch("jsonrpc.utf-8", rank=Rank.BYTES, spec="basic/transports")
def utf_8(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Every message is encoded in UTF-8."""
    require(exchange.frames)
    for frame in exchange.frames:
        if frame.fault == "not-utf8" and b"jsonrpc" in frame.raw:
            text = frame.raw.decode("utf-8", "backslashreplace")
            at = frame.raw.decode("utf-8", "replace").find("\ufffd")
            yield Problem(
                message=f"the reply to {exchange.title} is not UTF-8",
                expected="UTF-8",
                actual=text[max(0, at - 80) : at + 120],
                hint=advice(
                    target,
                    "Encode messages as UTF-8, whatever the locale is.",
                    spring="Start the JVM with -Dfile.encoding=UTF-8.",
                    python="Write UTF-8 bytes to sys.stdout.buffer, or set PYTHONUTF8=1.",
                ),
            )


@watch("jsonrpc.well-formed", rank=Rank.ENVELOPE, spec="basic#messages")
def well_formed(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Every message is JSON-RPC 2.0: a request, a notification, a result, or an error with an integer code and a message."""
    require(exchange.frames)
    for frame in exchange.frames:
        if _is_another_rules(frame, exchange, target):
            continue
        batch = frame.value if isinstance(frame.value, list) and exchange.revision == BATCHING else []
        for message in batch or [frame.value]:
            if fault := _envelope_fault(message):
                yield Problem(
                    subject=fault[0],
                    # Clients go by the status of such a reply.
                    severity="warning" if _is_http_refusal(exchange) else None,
                    message=f"for {exchange.title}, the server sends {'invalid JSON' if frame.value is None else fault[1]}",
                    expected="a JSON-RPC 2.0 message",
                    actual=frame.text(),
                )
            elif extra := sorted(message.keys() - (_OF_A_REQUEST if "method" in message else _OF_A_RESPONSE)):
                said = f"a message has the member {show(extra[0])}, for which the TypeScript client drops it"
                hint = "Put additions into the `_meta` of the result."
                yield Problem(
                    subject=extra[0],
                    severity="warning" if _is_http_refusal(exchange) else None,
                    message=said,
                    actual=frame.text(),
                    hint=hint,
                )


def _is_another_rules(frame: Frame, exchange: Exchange, target: TargetView) -> bool:
    if exchange.conversation.transport == "stdio":
        return not frame.resembles_message
    if exchange.conversation.transport == "http" and exchange.body and not exchange.is_request:
        return True
    # What answers at a wrong address is no message at all, and the handshake's diagnosis says more.
    return not target.spoken and b"jsonrpc" not in frame.raw and "result" not in frame.message


def _is_http_refusal(exchange: Exchange) -> bool:
    return (exchange.status or 0) >= 400


def _envelope_fault(message: Any) -> tuple[str, str] | None:
    """The member at fault, and what the message is."""
    if not isinstance(message, dict):
        return "", "JSON that is not an object"
    if message.get("jsonrpc") != "2.0":
        return "jsonrpc", 'a message without "jsonrpc": "2.0"'
    if "method" in message:
        return _call_fault(message)
    if "result" in message and "error" in message:
        null = next((f' ("{key}": null counts too)' for key in ("error", "result") if message[key] is None), "")
        return "error", f"a response with both result and error{null}"
    if "error" in message:
        error = as_object(message["error"])
        if type(error.get("code")) is not int:
            return "error.code", "an error without an integer code"
        return None if isinstance(error.get("message"), str) else ("error.message", "an error without a message")
    return None if "result" in message else ("result", "a response with neither result nor error")


def _call_fault(message: dict[str, Any]) -> tuple[str, str] | None:
    method = message["method"]
    if "result" in message or "error" in message:
        return "method", "a response that also has a method"
    if not isinstance(method, str):
        return "method", "a method that is not a string"
    if "id" in message and method.startswith("notifications/"):
        return "id", f"the notification {method} with an id"
    if "id" in message and type(message["id"]) not in (str, int):
        return "id", f"the request {method} with an id that is neither a string nor an integer"
    return None if isinstance(message.get("params", {}), dict) else ("params", f"{method} with params that are not an object")


@watch("jsonrpc.id-echoed", rank=Rank.ENVELOPE, spec="basic#responses")
def id_echoed(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Each request gets one response, which has the request's id in the same JSON type."""
    require(exchange.frames)
    # The id of illegal input may be unreadable, and SDKs refuse over HTTP before they read it.
    if not exchange.legal or _is_http_refusal(exchange) or (exchange.http and exchange.body and not exchange.is_request):
        return
    asked = exchange.message.get("id")
    for frame in exchange.frames:
        if not (frame.is_response and frame.resembles_message) or _is_another_rules(frame, exchange, target):
            continue
        given = frame.message.get("id")
        # Clients ignore whatever else comes for a request that they have cancelled.
        if frame is not exchange.response and exchange.conversation.has_cancelled(given):
            continue
        if exchange.is_request and (frame is exchange.response or exchange.response is None):
            if (type(given), given) != (type(asked), asked):
                yield _changed_id(exchange, frame, target)
        elif frame is not exchange.response:
            yield Problem(
                subject="extra response",
                message="the server sends a response whose id belongs to no open request, such as a second one for a request",
                expected="one response for each request",
                actual=frame.text(),
            )


def _changed_id(exchange: Exchange, frame: Frame, target: TargetView) -> Problem:
    asked = exchange.message["id"]
    given = f"the id {show(frame.message['id'])}" if "id" in frame.message else "no id"
    message = f"{exchange.title} with the id {show(asked)} is answered with {given}, so the client waits in vain"
    hint = "Copy the id from the request, without converting it."
    if not str(asked).isascii() and isinstance(frame.message.get("id"), str):
        message += ": the server does not read or write text as UTF-8"
        hint = advice(
            target,
            "Decode and encode messages as UTF-8, whatever the locale is.",
            spring="Start the JVM with -Dfile.encoding=UTF-8, which is the default only from Java 18.",
            python="Read and write bytes, or set PYTHONUTF8=1.",
        )
    return Problem(message=message, expected=f"the id {show(asked)}", actual=frame.text(), hint=hint)


@watch("jsonrpc.notification-unanswered", rank=Rank.ENVELOPE, transports={"stdio", "sse"}, spec="basic#notifications")
def notification_unanswered(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A notification gets no response."""
    require(exchange.is_notification)
    if exchange.response and exchange.legal and not _is_http_refusal(exchange):
        yield Problem(
            message=f"the server answers the notification {exchange.method}",
            expected="no response",
            actual=exchange.response.text(),
            hint="Send nothing for a message without an id, even if its method is unknown.",
        )


@watch("jsonrpc.meta-keys", severity="warning", revisions=since("2025-06-18"), spec="basic#meta")
def meta_keys(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Each key of a `_meta` is a name with an optional prefix, such as `com.example/trace-id`."""
    require(any(b'"_meta"' in frame.raw for frame in exchange.frames))
    for frame in exchange.frames:
        body = as_object(frame.message.get("result") or frame.message.get("params"))
        for holder in [body, *(entry for key in _HOLDERS_OF_META for entry in as_objects(body.get(key)))]:
            for key in as_object(holder.get("_meta")):
                if not META_KEY.fullmatch(key):
                    yield Problem(
                        subject=key,
                        message=f"the _meta key {show(key)} is not well formed",
                        expected="letters and digits, with - _ . between them, after an optional prefix such as com.example/",
                        actual=key,
                    )

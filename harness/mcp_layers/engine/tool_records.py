"""Keeps each tool's definition and a few of its calls, for the report."""

from collections.abc import Callable
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_objects
from mcp_layers.clients.traffic import Traffic
from mcp_layers.engine.permissions import NO_SUCH
from mcp_layers.engine.request import has_content
from mcp_layers.model.problem import clip, counted, show
from mcp_layers.model.reply import Reply, written
from mcp_layers.model.result import CallRecord, ToolRecord, UpstreamRecord
from mcp_layers.model.shape_only import shape_of
from mcp_layers.runtime.upstream.stand_in import StandIn

_MOST_RESULTS = 3
_MOST_ERRORS = 2
_MOST_REQUESTS = 5
_DEFINITION_CHARACTERS = 8000
_ARGUMENT_CHARACTERS = 1000
_RESULT_CHARACTERS = 2000
_ALL_CHARACTERS = 1_000_000
"""For all definitions of a target, and again for all its calls."""


class ToolRecorder:
    def __init__(self, error_pattern: str | None) -> None:
        self._error_pattern = error_pattern
        self._definitions: dict[str, tuple[str, dict[str, Any]]] = {}
        """For each tool, the newest revision that has listed it, and what that said."""
        self._calls: dict[str, list[CallRecord]] = {}
        self._room = _ALL_CHARACTERS

    def follow(self, traffic: Traffic, stand_in: Callable[[], StandIn | None], *, in_sandbox: bool) -> None:
        """Record from this traffic too, which is that of the judged server or of a copy."""

        def note(exchange: Exchange) -> None:
            if exchange.method == "tools/list" and exchange.legal and exchange.conversation.client != "witness":
                self._note_definitions(exchange)
            elif exchange.method == "tools/call" and exchange.legal and not exchange.subject.startswith(NO_SUCH):
                self._note_call(exchange, stand_in(), in_sandbox)

        traffic.response_taps.append(note)

    def records(self) -> list[ToolRecord]:
        records, room = [], _ALL_CHARACTERS
        for name, (_, definition) in self._definitions.items():
            text = show(definition, _DEFINITION_CHARACTERS) if room > 0 else ""
            room -= len(text)
            if text or name in self._calls:
                records.append(ToolRecord(name=name, definition=text, calls=self._calls.get(name, [])))
        return records

    def _note_definitions(self, listing: Exchange) -> None:
        for tool in as_objects(listing.result.get("tools")):
            name = tool.get("name")
            if isinstance(name, str) and (name not in self._definitions or self._definitions[name][0] < listing.revision):
                self._definitions[name] = listing.revision, tool

    def _note_call(self, exchange: Exchange, stand_in: StandIn | None, in_sandbox: bool) -> None:
        has_ended = exchange.error or has_content(exchange)
        kept = self._calls.get(exchange.subject, [])
        if not has_ended or exchange.refusal or self._room <= 0 or len(kept) == _MOST_RESULTS + _MOST_ERRORS:
            return
        arguments = show(exchange.masked_arguments or exchange.params.get("arguments", {}), _ARGUMENT_CHARACTERS)
        if any(call.arguments == arguments for call in kept):
            return
        reply = Reply.of(exchange.reply, self._error_pattern)
        if sum(call.is_error == reply.is_error for call in kept) == (_MOST_ERRORS if reply.is_error else _MOST_RESULTS):
            return
        shape_only = exchange.may_hold_real_data and not reply.is_error
        requests = stand_in.since(exchange.started) if stand_in else []
        call = CallRecord(
            arguments=arguments,
            result=clip(_shown(reply, shape_only), _RESULT_CHARACTERS),
            is_error=reply.is_error,
            shape_only=shape_only,
            item=exchange.item,
            in_sandbox=in_sandbox,
            seconds=round(exchange.seconds, 4),
            upstream=[_without_real_reply(request.record()) for request in requests[:_MOST_REQUESTS]],
        )
        self._room -= len(call.model_dump_json())
        self._calls[exchange.subject] = [*kept, call]


def _without_real_reply(request: UpstreamRecord) -> UpstreamRecord:
    if request.source == "real API":
        request.reply = written(shape_of(request.reply))
    return request


def _shown(reply: Reply, shape_only: bool) -> str:
    """Return what a model reads: the text, or else the structured content."""
    said = reply.text or reply.structured
    parts = [] if said is None else [written(shape_of(said) if shape_only else said)]
    others = sum("text" not in part and "resource" not in part and "content" not in part for part in reply.attached)
    if others:
        parts.append(f"({counted(others, 'part')} without text, such as an image or a link)")
    return "\n".join(parts)

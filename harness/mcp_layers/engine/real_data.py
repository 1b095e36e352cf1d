"""A server that we did not start may hold real data, so the reports show an undeclared result of it by its shape only."""

import json
from collections.abc import Callable
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.model.matching import same
from mcp_layers.model.reply import Reply, written
from mcp_layers.model.settings import Target
from mcp_layers.model.shape_only import shape_of

BRING_DATA = ("tools/call", "resources/read", "prompts/get", "tasks/get", "tasks/result")
"""The methods whose results may hold the user's data."""
_MOST_BYTES = 4 * 2**20


class RealData:
    """Marks the exchanges of a target's traffic whose results or arguments are not to be shown."""

    def __init__(self, settings: Callable[[], Target]) -> None:
        self._settings = settings
        self._results = bytearray()
        """Those that are shown by their shape only, since a later call may be given a value from one."""
        self._our_values: set[str] = set()
        """They were sent before any result had them, so an echo does not make them data."""

    def note_request(self, exchange: Exchange) -> None:
        # That brings the server's log, and the rest of a result that was cut off.
        is_a_stream = exchange.http and exchange.http.method == "GET"
        if (exchange.method in BRING_DATA or is_a_stream) and not self._settings().launched:
            exchange.may_hold_real_data = not _is_declared(exchange, self._settings())
        if exchange.may_hold_real_data:
            given = exchange.params.get("arguments")
            shown = self._without_real_data(given)
            exchange.masked_arguments = None if shown == given else shown

    def note_response(self, exchange: Exchange) -> None:
        if exchange.may_hold_real_data and exchange.response and len(self._results) < _MOST_BYTES:
            said = [written(exchange.result), Reply.of(exchange.reply).readings[0]]
            self._results += "\n".join(said).lower().encode(errors="replace")

    def _without_real_data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._without_real_data(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._without_real_data(inner) for inner in value]
        text = json.dumps(value, ensure_ascii=False).strip('"').lower()
        if len(text) < 3 or value is None or isinstance(value, bool) or text in self._our_values:
            return value
        if len(self._results) >= _MOST_BYTES or text.encode(errors="replace") in self._results:
            return shape_of(value)
        self._our_values.add(text)
        return value


def _is_declared(exchange: Exchange, settings: Target) -> bool:
    name, arguments = exchange.subject, as_object(exchange.params.get("arguments"))
    if exchange.method == "resources/read":
        return any(read.uri == name for read in settings.reads)
    if exchange.method == "prompts/get":
        return any(prompt.name == name and same(prompt.arguments, arguments) for prompt in settings.prompts)
    for call in settings.calls:
        # An argument that comes from an earlier result may have any value.
        passed_on = dict.fromkeys(call.arguments_from)
        if exchange.method == "tools/call" and call.tool == name and same(call.arguments | passed_on, arguments | passed_on):
            return True
    return False

"""A server that we did not start may hold real data, so the reports show an undeclared result of it by its shape only."""

from collections.abc import Callable

from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.model.matching import same
from mcp_layers.model.settings import Target

BRING_DATA = ("tools/call", "resources/read", "prompts/get", "tasks/get", "tasks/result")
"""The methods whose results may hold the user's data."""


def marking_real_data(settings: Callable[[], Target]) -> Callable[[Exchange], None]:
    """Return a tap for a target's traffic."""

    def mark(exchange: Exchange) -> None:
        # That brings the server's log, and the rest of a result that was cut off.
        is_a_stream = exchange.http and exchange.http.method == "GET"
        if (exchange.method in BRING_DATA or is_a_stream) and not settings().launched:
            exchange.may_hold_real_data = not _is_declared(exchange, settings())

    return mark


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

"""What the Java SDK refuses, though the specification allows it. If only 1.1 does, that is a note. These rules need no JDK."""

import re
from collections.abc import AsyncIterator, Iterator

from mcp_layers.checks.common.lists import offered
from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, show

_OLD = "the Java SDK 1.1"


def _advice(target: TargetView, remedy: str) -> str:
    if any(re.match(r"java@1\b", name) for name in target.settings.clients):
        return f"{remedy} Version 2 takes it."
    return 'Version 2 takes it. If you have users of 1.1, add `clients = ["java@1"]` to the target.'


@check("java.schemas-read", phase=Phase.LISTS, severity="note")
async def schemas_read(server: Probe) -> AsyncIterator[Problem]:
    """At the root of an `inputSchema`, `additionalProperties` is true or false, which is all that the Java SDK 1.1 can read."""
    for name, tool in (await offered(server)).items():
        if isinstance(others := as_object(tool.get("inputSchema")).get("additionalProperties"), dict):
            message = f"{_OLD} cannot list any tool, because the inputSchema of {name} has a schema as its additionalProperties"
            yield Problem(subject=name, message=message, actual=show(others), hint=_advice(server, "Make it true or false."))


@watch("java.events-read", severity="note", transports={"http", "sse"})
def events_read(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """An event stream has no `retry:` line, at which the Java SDK 1.1 gives up."""
    for event in exchange.http.events if exchange.http else ():
        if event.retry is not None:
            message = f"{_OLD} gives up on an event stream that has a retry: line"
            yield Problem(message=message, actual=f"retry: {event.retry}", hint=_advice(target, "Send no `retry:` line."))


@watch("java.no-blank-lines", severity="warning", transports={"stdio"})
def no_blank_lines(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """There is no blank line on stdout, after which the Java SDK reads nothing more."""
    if any(not frame.raw.strip() for frame in exchange.frames):
        message = "the server writes a blank line to stdout, after which the Java SDK reads nothing more"
        yield Problem(message=message, hint="End each message with one line break.")


@watch("java.names-given", severity="warning")
def names_given(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """No resource or template has an empty `name` or `uriTemplate`, for which the Java SDK refuses the whole list."""
    if exchange.method in LISTS and exchange.method.startswith("resources/"):
        for entry in as_objects(exchange.result.get(LISTS[exchange.method])):
            for key in (key for key in ("name", "uriTemplate") if isinstance(entry.get(key), str) and not entry[key].strip()):
                message = f"the Java SDK refuses the whole of {exchange.method}, for an entry with an empty {key}"
                yield Problem(subject=exchange.method, message=message, actual=show(entry))

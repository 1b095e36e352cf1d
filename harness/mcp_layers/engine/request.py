"""What is sent to a server, and what came of sending it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mcp_layers.clients.base import Attempt
from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.model.flows import taken_arguments
from mcp_layers.model.matching import Mismatch, unmet
from mcp_layers.model.reply import Reply
from mcp_layers.model.settings import Call, Expectation, Prompt, Read
from mcp_layers.schema.arguments import Case


@dataclass(frozen=True, eq=False)
class Request:
    """A call, a read, a prompt or a listing. It is the same value whichever client sends it, and on whichever revision."""

    label: str
    """Names it in findings."""
    method: str
    params: dict[str, Any] | None = None
    declared: Expectation | None = None
    """The entry of the configuration that it comes from, which says what is expected. None if we made it up."""
    timeout: float | None = None
    """None means the target's."""
    name: str | None = None
    """Later requests of a sequence read its result under this name."""
    arguments_from: Mapping[str, str] = field(default_factory=dict)
    """The arguments that it still has to take from earlier results, each as a JMESPath."""
    case: Case | None = None
    """How we chose its arguments, if we chose them from the tool's schema."""

    @property
    def tool(self) -> str:
        return str((self.params or {}).get("name"))

    @property
    def arguments(self) -> dict[str, Any]:
        return as_object((self.params or {}).get("arguments"))

    @property
    def is_call(self) -> bool:
        return self.method == "tools/call"

    def filled(self, results: Mapping[str, Reply]) -> "Request":
        """Return it with the arguments that it takes from these results, which are by name.

        Raise Blocked if a result is missing, and Found if a path finds nothing.
        """
        if not self.arguments_from:
            return self
        taken = taken_arguments(self.label, self.tool, self.arguments_from, results)
        return replace(self, params={"name": self.tool, "arguments": self.arguments | taken}, arguments_from={})


def invented_call(tool: str, arguments: dict[str, Any], case: Case | None = None) -> Request:
    return Request(tool, "tools/call", {"name": tool, "arguments": arguments}, case=case)


def invented_read(uri: str) -> Request:
    return Request(uri, "resources/read", {"uri": uri})


def declared_call(label: str, call: Call) -> Request:
    params = {"name": call.tool, "arguments": call.arguments}
    return Request(label, "tools/call", params, call, call.timeout, call.name, call.arguments_from)


def declared_read(read: Read) -> Request:
    return Request(read.uri, "resources/read", {"uri": read.uri}, read)


def declared_prompt(prompt: Prompt) -> Request:
    return Request(prompt.name, "prompts/get", {"name": prompt.name, "arguments": prompt.arguments}, prompt)


def has_content(call: Exchange) -> bool:
    """Whether a call has got the tool's result. A request for input, or a task that has only been accepted, is none."""
    return bool(call.result.keys() & {"content", "structuredContent"})


@dataclass(frozen=True, eq=False)
class Sent:
    """A request that a client was given, with what came of it. A list of these is the trace of a sequence."""

    request: Request
    attempt: Attempt
    reply: Reply
    """It is an error if there was no response."""

    @classmethod
    def of(cls, request: Request, attempt: Attempt, error_pattern: str | None) -> "Sent":
        exchange = attempt.last(request.method)
        return cls(request, attempt, Reply.of(exchange.reply if exchange else {}, error_pattern))

    @property
    def reached_the_wire(self) -> bool:
        """Whether it was sent at all. An SDK may refuse to send a request, while our own client always sends it."""
        return self.attempt.last(self.request.method) is not None

    @property
    def exchange(self) -> Exchange:
        exchange = self.attempt.last(self.request.method)
        assert exchange, f"{self.request.label} was never sent"
        return exchange

    @property
    def tool(self) -> str:
        return self.request.tool

    @property
    def seconds(self) -> float:
        return self.exchange.seconds

    @property
    def succeeded(self) -> bool:
        return not self.reply.is_error

    @cached_property
    def mismatch(self) -> Mismatch | None:
        """How the reply departs from what the user declared."""
        return unmet(self.request.declared, self.reply) if self.request.declared else None

    @property
    def became_a_task(self) -> bool:
        return bool(self.exchange.steps)

    @property
    def asked_for_input(self) -> bool:
        exchange = self.exchange
        if "inputResponses" in exchange.params or exchange.wants_input:
            return True
        asked = (frame.message.get("method") for frame in exchange.frames if "id" in frame.message)
        return any(method not in (None, "ping") for method in asked)

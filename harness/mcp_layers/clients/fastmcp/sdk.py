"""The only module that imports fastmcp: its client, on transports that record. Import it after `stack.load`."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any

import anyio
import mcp.types
from fastmcp import Client
from fastmcp.client.elicitation import ElicitResult
from fastmcp.client.transports import ClientTransport, SSETransport, StreamableHttpTransport
from mcp import ClientSession
from mcp.shared.message import SessionMessage
from pydantic import TypeAdapter

from mcp_layers.clients.base import Endpoint
from mcp_layers.clients.exchange import Failure
from mcp_layers.clients.fastmcp import stack
from mcp_layers.clients.fastmcp.http import recording_client
from mcp_layers.clients.frames import Frame
from mcp_layers.clients.stdio import StdioConnection
from mcp_layers.clients.traffic import Conversation
from mcp_layers.model.settings import Answers
from mcp_layers.runtime.backend import Server
from mcp_layers.schema.complexity import Explosive, TooComplex, patterns_in
from mcp_layers.schema.tree import walk
from mcp_layers.schema.validation import instance_violations

_MESSAGE: TypeAdapter[Any] = TypeAdapter(mcp.types.JSONRPCMessage)


def client(conversation: Conversation, endpoint: Endpoint, *, discovers: bool) -> Any:
    """A client that is not connected yet. It has no time-out of its own, which would also bound the start of a process."""
    transport: Any
    if conversation.transport == "stdio":
        transport = _PipeTransport(conversation, endpoint.server)
    else:
        library = import_module("httpx2" if stack.is_new() else "httpx")

        def http_client(*_: Any, **__: Any) -> Any:
            return recording_client(library, conversation, endpoint)

        kind = SSETransport if conversation.transport == "sse" else StreamableHttpTransport
        transport = kind(endpoint.url, httpx_client_factory=http_client)
    options = _answering(endpoint.settings.answers) | ({"mode": "legacy"} if stack.is_new() and not discovers else {})
    return Client(transport, log_handler=_ignore, **options)


def idle_client() -> Any:
    """Return a client that is never connected. The adapter wants one even to convert a definition."""
    return Client("http://unused.invalid/mcp")


def tool_of(listed: dict[str, Any]) -> Any:
    return mcp.types.Tool.model_validate(listed)


def bound_validation(session: Any) -> None:
    """The SDK's validator cannot be interrupted, so it is not given a result on which it may never end."""
    method = "validate_tool_result" if stack.is_new() else "_validate_tool_result"
    validate = getattr(session, method)

    async def guarded(name: str, result: Any) -> None:
        schemas = getattr(session, "_tool_output_schemas", {})
        if name not in schemas:
            await session.list_tools()
        value = result.structured_content if stack.is_new() else result.structuredContent
        if schemas.get(name) and value is not None and (danger := _danger(schemas[name], value)):
            raise RuntimeError(f"Invalid structured content returned by tool {name}: {danger}")
        await validate(name, result)

    setattr(session, method, guarded)


def _danger(schema: Any, value: Any) -> str:
    try:
        violations = instance_violations(schema, value)
    except TooComplex as limit:
        return str(limit) if isinstance(limit, Explosive) else ""
    # It is a text that does not match which makes Python's patterns backtrack.
    return violations[0].message if violations and any(patterns_in(node) for _, node in walk(schema)) else ""


async def _ignore(message: object) -> None:
    """The default handler prints the server's log messages."""


def _answering(answers: Answers) -> dict[str, Any]:
    async def elicit(*_: object) -> Any:
        given = answers.elicitation
        return ElicitResult(action=given) if isinstance(given, str) else ElicitResult(action="accept", content=given)

    handlers = {
        "elicitation_handler": answers.elicitation is not None and elicit,
        "sampling_handler": answers.sampling is not None and (lambda *_: answers.sampling),
        "roots": answers.roots is not None and list(answers.roots),
    }
    return {name: handler for name, handler in handlers.items() if handler is not False}


class _Pipe(StdioConnection):
    """Hands each line to the SDK as its own stdio transport does."""

    def __init__(self, conversation: Conversation, server: Server) -> None:
        super().__init__(conversation, server)
        self._inbox, self.incoming = anyio.create_memory_object_stream[SessionMessage | Exception](math.inf)
        self.outgoing, self._outbox = anyio.create_memory_object_stream[SessionMessage](math.inf)
        self.on_frame = self._deliver
        self.spawn(self._write())

    def _deliver(self, frame: Frame) -> None:
        if not self.lost and self._inbox.statistics().open_receive_streams:
            try:
                self._inbox.send_nowait(SessionMessage(_MESSAGE.validate_json(frame.raw.decode("utf-8", "replace"))))
            except ValueError as error:
                self._inbox.send_nowait(error)

    async def _write(self) -> None:
        async for item in self._outbox:
            text = item.message.model_dump_json(by_alias=True, exclude_unset=stack.is_new(), exclude_none=not stack.is_new())
            self.start(text.encode(), {}, True)

    def lose(self, failure: Failure, detail: str = "") -> None:
        super().lose(failure, detail)
        self._inbox.close()

    async def close(self) -> None:
        await super().close()
        for stream in (self.incoming, self.outgoing, self._outbox):
            stream.close()


class _PipeTransport(ClientTransport):
    """Over a process that the backend has started, which may be in a container."""

    def __init__(self, conversation: Conversation, server: Server) -> None:
        self._unused: list[tuple[Conversation, Server]] = [(conversation, server)]

    @asynccontextmanager
    async def connect_session(self, **options: Any) -> AsyncIterator[ClientSession]:
        if not self._unused:
            raise RuntimeError("a stdio server has one client, so this one cannot be connected again or copied")
        options.pop("transport_options", None)
        pipe = _Pipe(*self._unused.pop())
        try:
            async with ClientSession(pipe.incoming, pipe.outgoing, **options) as session:
                yield session
        finally:
            with anyio.CancelScope(shield=True):
                await pipe.close()

"""The only module that imports the LangChain bridge: langchain.mcp, or langchain-mcp-adapters on fastmcp 3."""

from collections.abc import Awaitable, Callable
from typing import Any, Self

from langchain_core._api import suppress_langchain_beta_warning
from langchain_core.tools import BaseTool

from mcp_layers.clients.fastmcp import stack
from mcp_layers.clients.fastmcp.client import Work

if stack.is_new():
    with suppress_langchain_beta_warning():
        from langchain.mcp import as_langchain_tool
else:
    from langchain_mcp_adapters.tools import convert_mcp_tool_to_langchain_tool

Send = Callable[[dict[str, Any], Work], Awaitable[Any]]
"""Given the arguments and the call that the adapter wants made, it makes the call, or raises."""


class _Relay:
    """What the adapter takes for the client. Each call stops here, so that only what is safe goes on to the server."""

    def __init__(self, client: Any, send: Send) -> None:
        self._client, self._send = client, send

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    async def call_tool(self, name: str, arguments: dict[str, Any], **how: Any) -> Any:
        async def call(client: Any) -> Any:
            return await (client if stack.is_new() else client.session).call_tool(name, arguments, **how)

        return await self._send(arguments, call)


async def convert(tool: Any, client: Any, send: Send) -> BaseTool:
    """From one of the SDK's tools."""
    relay: Any = _Relay(client, send)
    converted: BaseTool = (
        await as_langchain_tool(tool, relay) if stack.is_new() else convert_mcp_tool_to_langchain_tool(relay, tool)
    )
    return converted

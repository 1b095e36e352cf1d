"""How a new client fares with another token than ours, or with none."""

import re
from collections.abc import Sequence
from typing import Any

from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.calls.declared import repeatable
from mcp_layers.engine.explore.known import known_calls
from mcp_layers.engine.greeting import greet_on
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.tasks import accepting, needs_a_task
from mcp_layers.engine.view import per_target
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.secrets import credential_headers

_MOST_TOOLS = 8


async def requests_to_try(server: Probe) -> Sequence[tuple[str, dict[str, Any] | None, dict[str, str]]]:
    """Return a call of each tool that has worked and may be repeated, or else a list, with the headers that it needs."""
    tools = await server.tools() if "tools" in server.capabilities else {}
    calls = {call.tool: call.arguments for call in await repeatable(server) if not (call.declared and call.declared.error)}
    for sent in await known_calls(server.newest) if tools else ():
        if sent.succeeded and sent.tool in tools and len(calls) < _MOST_TOOLS:
            calls.setdefault(sent.tool, sent.request.arguments)
    if not calls:
        return [(next(iter(server.declared_lists), server.cheap_method), None, {})]
    requests = []
    for name, given in calls.items():
        params = {"name": name, "arguments": given}
        # Without a task it would be refused whatever the credentials.
        params = accepting(params, server.revision, server.settings) if needs_a_task(server, tools[name]) else params
        requests.append(("tools/call", params, await server.call_headers(name, given)))
    return requests


@per_target
async def try_with(server: Probe, revision: str, token: str | None) -> list[Exchange]:
    """How a new client with this token, or with none, fares: the handshake that failed, or else each request."""
    credentials: dict[str, str | None] = {}
    for name in credential_headers(server.settings):
        scheme = re.match(r"\w+ ", server.settings.headers.get(name, "Bearer "))
        credentials[name] = token and f"{scheme[0] if scheme else ''}{token}"
    requests = await requests_to_try(server)
    async with server.stranger(credentials) as session:
        greeting = await greet_on(session, revision, server.settings.timeout)
        if greeting.agreed and revision != MODERN:
            await session.confirm()
        # From 2026-07-28 on, a request does not depend on the one before it.
        goes_on = greeting.agreed or (revision == MODERN and greeting.exchange.method)
        return [await ask_in(session, *request) for request in requests] if goes_on else [greeting.exchange]


async def ask_in(session: Session, method: str, params: dict[str, Any] | None, headers: HeaderChanges) -> Exchange:
    return await session.wait(session.start(session.message(method, params), headers=headers))

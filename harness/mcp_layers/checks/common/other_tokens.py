"""How a new client fares with another token than ours, or with none."""

import re
from collections.abc import Sequence
from typing import Any

from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.greeting import greet_on
from mcp_layers.engine.known_calls import repeatable
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.tasks import accepting, needs_a_task
from mcp_layers.engine.view import per_target
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.secrets import secrets_in
from mcp_layers.model.settings import Target


def credential_headers(target: Target) -> list[str]:
    if target.oauth:
        return ["Authorization"]
    return [name for name, value in target.headers.items() if secrets_in(value, name) and name.lower() != "proxy-authorization"]


async def requests_to_try(server: Probe) -> Sequence[tuple[str, dict[str, Any] | None, dict[str, str]]]:
    """A repeatable declared call of each tool, or else a list, with the headers that it needs."""
    calls = {call.tool: call.arguments for call in (await repeatable(server)).values() if not call.error}
    if not calls:
        return [(next(iter(server.declared_lists), server.cheap_method), None, {})]
    tools, requests = await server.tools(), []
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

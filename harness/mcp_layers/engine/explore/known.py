"""The calls that have been sent once and may be sent again, alone: repeatable declared ones, and plain invented ones."""

from contextlib import suppress
from typing import Any

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.calls.declared import repeatable_as_first_sent
from mcp_layers.engine.explore.survey import case_of, survey
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, Sent
from mcp_layers.engine.tasks import demanding
from mcp_layers.model.problem import NotApplicable, require


async def known_calls(server: Probe) -> list[Sent]:
    """Return the first sending of each. None belongs to a flow or needs a task.

    The declared ones come first. An invented one may have timed out.
    """
    known = await repeatable_as_first_sent(server)
    # The copy is asked only for the declared calls that were held back, whose state invented ones would disturb.
    with suppress(NotApplicable):
        require(not server.run.target.is_copy)
        surveyed = await survey(server)
        if surveyed.is_rate_limited:
            return []
        plain: dict[str, Sent] = {}
        for sent in surveyed.sent:
            # Values from other results take the place of invented ones, if they work.
            is_usable = case_of(sent).kind == "required-only" or (case_of(sent).kind == "from-results" and sent.succeeded)
            if is_usable and not server.permissions.has_a_once_call(sent.tool):
                plain[sent.tool] = sent
        known += plain.values()
    return [sent for sent in known if not sent.became_a_task and sent.tool not in demanding(server)]


async def is_blocking(server: Probe, known: Sent) -> bool:
    """Whether this known call timed out while the server answered nothing else either."""
    return bool(known.exchange.failure) and known.tool in (await survey(server)).blocking


async def start(server: Probe, session: Session, call: Request, more: dict[str, Any] | None = None) -> Exchange:
    """Send a call without waiting. `more` is added to its params."""
    headers = await server.call_headers(call.tool, call.arguments)
    params = {"name": call.tool, "arguments": call.arguments, **(more or {})}
    return session.start(session.message("tools/call", params), headers=headers)

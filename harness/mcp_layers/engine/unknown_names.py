"""The control for "the server does not know this name": what it answers for a name that does not exist."""

import re
from contextlib import suppress

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.permissions import NO_SUCH
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import NotApplicable
from mcp_layers.model.reply import Reply

NO_SUCH_TOOL = f"{NO_SUCH}_tool"
NO_SUCH_PROMPT = f"{NO_SUCH}_prompt"


async def call_unknown(server: Probe) -> Exchange:
    with unasked():
        return await server.call(NO_SUCH_TOOL, {})


def answered_alike(exchange: Exchange, control: Exchange) -> bool:
    """Whether two requests got the same answer, but for the name that each asked for."""
    reply, expected = Reply.of(exchange.reply), Reply.of(control.reply)
    same_words = reply.text == expected.text.replace(control.subject, exchange.subject)
    return same_words and (exchange.code, reply.is_error) == (control.code, expected.is_error)


def says_unknown_tool(exchange: Exchange, reply: Reply) -> bool:
    name = re.escape(str(exchange.params.get("name")))
    wording = rf"(?i)\b(?:unknown|no such|unrecogni[sz]ed) tool\b|\btool\W{{1,3}}(?:{name}\W{{1,3}})?(?:not found|does not exist)"
    return exchange.code == -32601 or (reply.is_error and bool(re.search(wording, reply.text[:300])) and _is_about(name, reply))


async def is_unknown_tool(server: Probe, exchange: Exchange, reply: Reply) -> bool:
    """Whether the server says that it does not know the tool, just as it does of a tool that does not exist."""
    if exchange.code == -32601:
        return True
    with suppress(NotApplicable):
        return says_unknown_tool(exchange, reply) and answered_alike(exchange, await call_unknown(server))
    return False


def _is_about(name: str, reply: Reply) -> bool:
    """A tool that looks up other tools can say the same of them."""
    return bool(re.search(name, reply.text[:300])) or not re.search(r"(?i)tool\b.*[:'\"]\s*\w", reply.text[:300])

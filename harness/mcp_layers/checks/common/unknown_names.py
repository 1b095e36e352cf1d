"""The control for "the server does not know this name": what it answers for a name that does not exist."""

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sampling import unasked
from mcp_layers.model.reply import Reply

NO_SUCH_TOOL = "mcp_layers_no_such_tool"


async def call_unknown(server: Probe) -> Exchange:
    with unasked():
        return await server.call(NO_SUCH_TOOL, {})


def answered_alike(exchange: Exchange, control: Exchange) -> bool:
    """But for the name that each asked for."""
    reply, expected = Reply.of(exchange.reply), Reply.of(control.reply)
    same_words = reply.text == expected.text.replace(control.subject, exchange.subject)
    return same_words and (exchange.code, reply.is_error) == (control.code, expected.is_error)

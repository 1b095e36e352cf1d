"""Log messages, and the level that the client sets for them."""

from collections.abc import AsyncIterator, Iterator
from weakref import WeakSet

from mcp_layers.checks.common.capabilities import not_handled
from mcp_layers.checks.common.refusals import unless_refused
from mcp_layers.clients.exchange import Exchange, SessionFacts, as_object
from mcp_layers.clients.frames import Frame
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.revisions import LEGACY, MODERN

LOG_LEVEL = "io.modelcontextprotocol/logLevel"


def _first_log(exchange: Exchange) -> Frame | None:
    return next((frame for frame in exchange.frames if frame.message.get("method") == "notifications/message"), None)


def _needs_logging(server: Probe) -> None:
    if "logging" not in server.capabilities:
        raise NotApplicable("the server does not declare logging")


@check(
    "logging.level-settable",
    phase=Phase.LISTS,
    revisions=LEGACY,
    newest_only=True,
    spec="server/utilities/logging#setting-log-level",
)
async def level_settable(server: Probe) -> AsyncIterator[Problem]:
    """A server that declares `logging` accepts `logging/setLevel`, which many clients send as they connect."""
    _needs_logging(server)
    exchange = await server.request("logging/setLevel", {"level": "info"})
    if not exchange.succeeded:
        yield not_handled("logging", exchange)


@check("logging.bad-level-refused", phase=Phase.ILLEGAL, severity="note", spec="server/utilities/logging#error-handling")
async def bad_level_refused(server: Probe) -> AsyncIterator[Problem]:
    """An unknown log level gets the error -32602."""
    _needs_logging(server)
    modern = "server/discover", {"_meta": {LOG_LEVEL: "loudest"}}
    method, params = modern if server.revision == MODERN else ("logging/setLevel", {"level": "loudest"})
    async with server.throwaway() as client:
        exchange = await client.send(await client.message(method, dict(params)))
    if exchange.code != -32601:
        for problem in unless_refused(exchange, "an unknown log level", -32602):
            yield problem


@watch("logging.declared", severity="warning", spec="server/utilities/logging#capabilities")
def declared(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A server that sends log messages declares `logging`."""
    require(_first_log(exchange))
    if exchange.legal and (log := _first_log(exchange)) and "logging" not in target.capabilities_in(exchange.revision):
        yield Problem(message="the server sends notifications/message, but does not declare logging", actual=log.text(300))


@per_target
def _clients_that_ask(target: TargetView) -> WeakSet[SessionFacts]:
    return WeakSet()


@watch("logging.only-on-request", severity="warning", revisions=[MODERN], spec="server/utilities/logging#per-request-log-level")
def only_on_request(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """From 2026-07-28, a server sends log messages only for a request whose `_meta` sets a log level."""
    asking = _clients_that_ask(target)
    if LOG_LEVEL in as_object(exchange.params.get("_meta")):
        asking.add(exchange.conversation)
        return
    require("logging" in target.capabilities_in(MODERN) or _first_log(exchange))
    # On stdio, nothing tells which of a client's requests a log message belongs to.
    if (exchange.http or exchange.conversation not in asking) and exchange.legal and (log := _first_log(exchange)):
        yield Problem(
            message=f"the server sends notifications/message for {exchange.title}, which set no logLevel", actual=log.text(300)
        )

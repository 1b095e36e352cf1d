"""The handshake works, for one client and for the next."""

from collections.abc import AsyncIterator

from mcp_layers.checks.common.refusals import forgotten
from mcp_layers.clients.exchange import evidence
from mcp_layers.clients.http import SESSION_ID
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, LEGACY

_LONGEST_INSTRUCTIONS = 2048


@check("handshake.completes", phase=Phase.CONNECT, rank=Rank.CONNECTION, spec="basic/versioning")
async def completes(server: Probe) -> AsyncIterator[Problem]:
    """A client and the server agree on a revision, through `initialize` or `server/discover`."""
    # Every item connects first, and reports under this id if that fails. What is left is that the session lives on.
    session = await server.session()
    for exchange in session.conversation.opening:
        if exchange.is_notification and exchange.http and not exchange.http.ok:
            if exchange.status == 404 and SESSION_ID in exchange.http.headers and exchange.code != -32601:
                yield forgotten(server, exchange)
                return
            yield Problem(
                message=f"{exchange.method} is refused, so the handshake cannot end",
                expected="HTTP 202",
                actual=exchange.summary,
                hint="Accept a message without an id as a notification.",
                evidence=evidence(exchange),
            )


@check("server.many-clients", rank=Rank.CONNECTION, revisions=LEGACY, newest_only=True, transports={"http", "sse"})
async def many_clients(server: Probe) -> AsyncIterator[Problem]:
    """The server serves a second client beside the first, and another after it. On stdio, a second copy can run."""
    if server.takes_one_client:
        raise NotApplicable("this has already been found")
    async with server.fresh() as first, server.fresh() as second:
        for who, client in (("first", first), ("second", second)):
            if server.takes_one_client:
                return
            ping = await client.send(await client.message("ping"), legal=True)
            if ping.response is None or ping.status == 404:
                yield Problem(
                    message=f"with two clients connected, the {who} is no longer served",
                    actual=ping.summary,
                    hint="Keep a server object and a transport for each session.",
                    evidence=evidence(ping),
                )
                server.keep_to_one_client()


@check("handshake.instructions-fit", phase=Phase.LISTS, severity="warning", revisions=ALL)
async def instructions_fit(server: Probe) -> AsyncIterator[Problem]:
    """The server's `instructions` are at most 2,048 characters, which is all that Claude Code keeps."""
    opening = next(greeting.exchange for greeting in server.greetings.values() if greeting.agreed == server.revision)
    require(instructions := str(opening.result.get("instructions") or ""), "the server gives no instructions")
    if len(instructions) > _LONGEST_INSTRUCTIONS:
        yield Problem(
            message=f"the server's instructions have {len(instructions):,} characters, and a host may keep only the first 2,048",
            actual=f"what is lost begins: {instructions[_LONGEST_INSTRUCTIONS:][:200]}",
            hint="Put what matters first, and move the detail into the tools' descriptions or a resource.",
            evidence=evidence(opening),
        )

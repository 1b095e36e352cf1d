"""The stdio transport: stdout carries messages alone, and the end of stdin ends the server."""

import codecs
import re
from collections.abc import AsyncIterator, Iterator

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.frames import Frame
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.stdio import StdioConnection
from mcp_layers.engine.calls.declared import repeatable
from mcp_layers.engine.calls.replay import trace
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.result import Evidence, Rank

_SCRIPT_BANNER = re.compile(rb"[>$] |yarn run ")
_LINES_QUOTED = 12
_GLANCE_SECONDS = 3
_EXIT_SECONDS = 10

LEAVES_NOTHING = rule(
    "stdio.leaves-no-process",
    "When the server exits, the processes that it started end too.",
    severity="warning",
    transports={"stdio"},
)


@watch("stdio.stdout-is-protocol", rank=Rank.BYTES, transports={"stdio"}, spec="basic/transports/stdio#receiving-messages")
def stdout_is_protocol(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """The server writes nothing to stdout but MCP messages, one to a line."""
    require(exchange.frames)
    stray = [frame for frame in exchange.frames if not frame.resembles_message]
    if written := [frame for frame in stray if frame.raw.strip()][:_LINES_QUOTED]:
        what, hint = _broken_framing(written) or (
            "the server writes other text than MCP messages to stdout",
            _log_advice(target, written),
        )
        yield Problem(
            message=f"{what}, during {exchange.title}" if exchange.method == "tools/call" else what,
            expected="one JSON-RPC message on each line",
            actual="\n".join(frame.text() for frame in written),
            hint=hint,
        )
    elif stray:
        message = "the server writes empty lines to stdout, which some clients report as parse errors"
        yield Problem(subject="empty lines", severity="warning", message=message, hint="End each message with one newline.")


def _broken_framing(lines: list[Frame]) -> tuple[str, str] | None:
    """What is wrong and what to do about it, if the lines are messages that are written wrongly."""
    first, whole = lines[0].raw, b"\n".join(line.raw[:10_000] for line in lines)
    if first.lower().startswith(b"content-length:"):
        return "the server puts a Content-Length header before its messages", "MCP on stdio has no headers."
    if first.startswith(codecs.BOM_UTF8):
        return "stdout begins with a byte order mark", "Write UTF-8 without one."
    if first.strip() == b"{" and b'"jsonrpc"' in whole:
        return "the server spreads a message over several lines of stdout", "Write JSON without indentation."
    if b'"jsonrpc"' not in first:
        return None
    if re.search(rb'\}\s*\{\s*"(?:jsonrpc|id|result|method)"', first) or lines[0].fault == "unterminated":
        return "a message on stdout does not end with a newline", "Write a newline after each message, and flush."
    if first.lstrip().startswith(b"{"):
        return "a message on stdout is not valid JSON", "JSON has no NaN or Infinity, and a newline in a string is escaped."
    return None


def _log_advice(target: TargetView, lines: list[Frame]) -> str:
    if _SCRIPT_BANNER.match(lines[0].raw) and re.search(r"\b(?:p?npm|yarn)\b", " ".join(target.settings.command or ())):
        return "The package manager prints this before a script. Give it --silent, or start the server with node itself."
    return advice(
        target,
        "Write logs and banners to stderr.",
        spring="Set spring.main.banner-mode=off and logging.threshold.console=OFF, or send the console log to stderr.",
        python="Use print(..., file=sys.stderr) or the logging module, and capture the output of child processes.",
        node="Use console.error instead of console.log, and silence libraries that print, such as dotenv.",
    )


@check(
    "stdio.exits-with-stdin",
    phase=Phase.SHUTDOWN,
    severity="warning",
    transports={"stdio"},
    spec="basic/transports/stdio#shutdown",
)
async def exits_with_stdin(server: Probe) -> AsyncIterator[Problem]:
    """The server exits when its stdin closes."""
    # The other checks are done with this process, which saves a start.
    async with server.throwaway() as used:
        last = (await used.session()).conversation.latest
        heard = len(last.frames) if last else 0
        exits, left = await _end_input(server, await used.session(), _GLANCE_SECONDS)
    if left:
        yield _left_running(left)
    # Prints that were held in a buffer come out at the exit.
    printed = last and not last.legal and any(not frame.resembles_message for frame in last.frames[heard:])
    if exits and not printed:
        return
    # Either may be due to what the checks did to it: a slow call that they gave up on, or illegal input.
    async with server.fresh() as plain:
        await trace(plain, await repeatable(server))
        await plain.alive()
        exits, left_again = await _end_input(server, await plain.session(), _EXIT_SECONDS)
    if left_again and not left:
        yield _left_running(left_again)
    if not exits:
        yield Problem(
            message="the server goes on running after its stdin closes, so a client that quits leaves it behind",
            expected="it exits",
            actual="it is still running",
            hint=advice(
                server,
                "Exit at the end of input, whatever timers, threads or sockets are open.",
                spring="Set spring.main.web-application-type=none, and leave no thread running that is not a daemon.",
                node='Exit in process.stdin.on("end", ...), or unref() timers and sockets.',
            ),
            evidence=Evidence(detail="stdin was closed after the declared calls"),
        )


def _left_running(commands: list[str]) -> Problem:
    return Problem(
        check=LEAVES_NOTHING,
        message="the server exits and leaves processes running, so they pile up as clients come and go",
        actual="\n".join(command[:200] for command in dict.fromkeys(commands)),
        hint="End the processes that it started, and wait for them, before it exits.",
        evidence=Evidence(detail=f"they were still running {_GLANCE_SECONDS} s after the server had exited"),
    )


async def _end_input(server: Probe, session: Session, seconds: float) -> tuple[bool, list[str]]:
    """Whether the process then exits, and what it leaves running. All are gone afterwards in any case."""
    assert isinstance(session.connection, StdioConnection)
    try:
        exits = await session.connection.end_input(min(server.settings.timeout, seconds))
        return exits, await session.server.left_behind(_GLANCE_SECONDS) if exits else []
    finally:
        await server.close(session)

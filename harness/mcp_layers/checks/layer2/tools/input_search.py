"""--mcp-examples: a seeded search for arguments that break a tool, which shrinks what it finds."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from mcp_layers.checks.common.bugs import escaped, reads_like_a_bug
from mcp_layers.checks.common.output_schemas import output_problems
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.calls.invented import call_invented, free_tools, with_call
from mcp_layers.engine.connect.diagnosis import fingerprint, named
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import invented_call
from mcp_layers.engine.turned_away import NotWelcome
from mcp_layers.model.problem import Found, NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.schema.arguments import CannotSearch

_MOST_TIME_OUTS = 3


@check("inputs.search", phase=Phase.INVENTED, rank=Rank.SHAPE, steered_by=("examples", "seed"))
async def search(server: Probe) -> AsyncIterator[Problem]:
    """No arguments that `--mcp-examples` finds within a tool's schema end the server, or give a malformed result."""
    if server.options.examples <= 0:
        raise NotApplicable("--mcp-examples N asks for it")
    tools = await free_tools(server)
    from mcp_layers.schema.argument_search import smallest

    for name, tool in tools.items():
        server.progress(f"searching the inputs of {name}")
        searched = _Search(server, name, tool)
        try:
            found = await smallest(tool.get("inputSchema"), searched.grade, server.options.examples, server.options.seed)
        except CannotSearch as reason:
            message = f"the search of {name} ended after {searched.count} calls: {reason}"
            yield Problem(subject=f"{name} not searched", severity="note", message=message)
            continue
        if found is not None:
            yield searched.problem_with(found)


class _Search:
    def __init__(self, server: Probe, name: str, tool: dict[str, Any]) -> None:
        self._server, self._name, self._tool = server, name, tool
        self._problems: dict[str, Problem] = {}
        self._time_outs = 0
        self.count = 0

    def _key(self, arguments: dict[str, Any]) -> str:
        return fingerprint("tools/call", {"name": self._name, "arguments": arguments})

    def problem_with(self, arguments: dict[str, Any]) -> Problem:
        problem = self._problems[self._key(arguments)]
        seed = f"seed {self._server.options.seed}"
        return replace(problem, check=None, subject=self._name, message=f"{problem.message} ({seed})")

    async def grade(self, arguments: dict[str, Any]) -> int:
        """0 for no fault, 1 for a warning and 2 for an error."""
        if not (problem := await self._try(arguments)):
            return 0
        self._problems[self._key(arguments)] = problem
        return 1 if problem.severity == "warning" else 2

    async def _try(self, arguments: dict[str, Any]) -> Problem | None:
        server = self._server
        call = invented_call(self._name, arguments)
        self.count += 1
        try:
            # Shrinking ends the server on purpose, again and again.
            with server.on_purpose():
                exchange = (await call_invented(server, call)).exchange
        except Found as found:
            return found.problem
        except NotWelcome as refusal:
            raise CannotSearch(str(refusal)) from None
        except NotApplicable:
            return None  # this very call is made only once
        if exchange.failure:
            self._time_outs += 1
            if self._time_outs >= _MOST_TIME_OUTS:
                raise CannotSearch(f"{_MOST_TIME_OUTS} of them timed out")
            return None
        watched = [
            *server.watch(exchange, "results.well-formed", "content.binary-encoded"),
            *output_problems(exchange, self._tool, server),
        ]
        if error := next((one for one in watched if one.severity is None and one.check is None), None):
            said = error.message if error.message.startswith(named(exchange)) else f"for {named(exchange)}, {error.message}"
            return with_call(replace(error, message=said, evidence=evidence(exchange)), call)
        reply = server.reply_to(exchange)
        return with_call(escaped(exchange, reply), call) if reads_like_a_bug(reply) else None

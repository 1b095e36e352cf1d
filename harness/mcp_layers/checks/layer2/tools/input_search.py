"""--mcp-examples: a seeded search for arguments that break a tool, which shrinks what it finds."""

import math
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Any

from mcp_layers.checks.common.bugs import escaped, reads_like_a_bug
from mcp_layers.checks.common.output_schemas import output_problems
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.engine.explore.confirm import Doubt, confirmed_call, deaths
from mcp_layers.engine.explore.exploration import Exploration, exploration, with_real_values
from mcp_layers.engine.explore.explorer import OutOfReach
from mcp_layers.engine.explore.invented_ids import with_harmless_ids
from mcp_layers.engine.explore.steps import Step
from mcp_layers.engine.explore.tools import Tool
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.turned_away import NotWelcome
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.schema.arguments import CannotSearch
from mcp_layers.schema.forms import key_of

_MOST_TIME_OUTS = 3


@check("inputs.search", phase=Phase.INVENTED, rank=Rank.SHAPE, steered_by=("examples", "seed"))
async def search(server: Probe) -> AsyncIterator[Problem]:
    """No arguments that `--mcp-examples` finds within a tool's schema end the server, or give a malformed result."""
    if server.options.examples <= 0:
        raise NotApplicable("--mcp-examples N asks for it")
    explored = await exploration(server)
    from mcp_layers.schema.argument_search import smallest

    async for problem in deaths(explored):
        yield problem
    for name, tool in explored.explorer.tools.items():
        server.progress(f"searching the inputs of {name}")
        searched = _Search(explored, tool)
        try:
            await searched.begin()
            found = await smallest(tool.schema, searched.grade, server.options.examples, server.options.seed)
        except CannotSearch as reason:
            message = f"the search of {name} ended after {searched.count} calls: {reason}"
            yield Problem(subject=f"{name} not searched", severity="note", message=message)
            continue
        shown = await confirmed_call(explored, searched.faulty[key_of(found)], searched.judge) if found is not None else None
        if shown:
            yield replace(shown, check=None, subject=name, message=f"{shown.message} (seed {server.options.seed})")


class _Search:
    def __init__(self, explored: Exploration, tool: Tool) -> None:
        self._explorer, self._tool, self._working = explored.explorer, tool, explored.working.get(tool.name)
        self.faulty: dict[str, Step] = {}
        self._time_outs = 0
        self.count = 0

    async def begin(self) -> None:
        # Shrinking ends the server on purpose, again and again.
        await self._explorer.reset(to_confirm=True)
        self._explorer.deadline = math.inf

    async def grade(self, arguments: dict[str, Any]) -> int:
        """0 for no fault, 1 for a warning and 2 for an error."""
        self.count += 1
        try:
            harmless = await with_harmless_ids(self._explorer.server, self._tool.name, arguments)
            step = await self._explorer.call(self._tool, with_real_values(harmless, self._working), [])
        except (NotWelcome, OutOfReach) as refusal:
            raise CannotSearch(str(refusal)) from None
        except NotApplicable:
            return 0  # This very call is made only once, or could name a real record.
        self._time_outs += step.timed_out
        if self._time_outs >= _MOST_TIME_OUTS:
            raise CannotSearch(f"{_MOST_TIME_OUTS} of them timed out")
        doubt = self.judge(step)
        if not doubt:
            return 0
        self.faulty[key_of(arguments)] = step
        return 1 if doubt.problem.severity == "warning" else 2

    def judge(self, step: Step) -> Doubt | None:
        if step.met_a_made_up_reply or step.timed_out:
            return None
        if step.fault or not step.sent:
            return Doubt(step.fault, [step]) if step.fault else None
        server, exchange = self._explorer.server, step.sent.exchange
        watched = [
            *server.watch(exchange, "results.well-formed", "content.binary-encoded"),
            *output_problems(exchange, self._tool.definition, server),
        ]
        for error in (one for one in watched if one.severity is None and one.check is None):
            said = error.message if error.message.startswith(named(exchange)) else f"for {named(exchange)}, {error.message}"
            return Doubt(replace(error, message=said), [step])
        return Doubt(escaped(exchange, step.reply), [step]) if reads_like_a_bug(step.reply) else None

"""How a relation between calls is declared, and how it is tried on every tool that has worked."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial, wraps
from typing import Any, TypeVar

from mcp_layers.engine.explore.confirm import Attempt, Doubt, confirmed, deaths, has_time_to_confirm, unconfirmed
from mcp_layers.engine.explore.exploration import exploration
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.explorer import OutOfReach, passing_over_refusals, writes_among
from mcp_layers.engine.explore.steps import Step
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem, require

Relation = TypeVar("Relation", bound=Callable[..., Awaitable[Doubt | None]])

EXPLORING: dict[str, Any] = {"phase": Phase.EXPLORING, "steered_by": ("seed", "examples")}
"""The details of every check that rests on the exploration."""
_MOST_OF_A_TOOL = 8


def relation(
    id: str, *, each: Callable[[Explored], Iterable[Any]], needs_a_result: bool = True, **details: Any
) -> Callable[[Relation], Relation]:
    """Declare a coroutine that is given a tool and one of the things that `each` finds in it, such as an argument.

    It makes its own calls, and returns a Doubt if they do not agree. It is then run again from a clean state.
    Without `needs_a_result`, it is also given the tools that got only as far as a request to their API.
    """

    def register(function: Relation) -> Relation:
        @wraps(function)
        async def on_every_tool(server: Probe) -> AsyncIterator[Problem]:
            async for problem in _tried(function, each, server, needs_a_result):
                yield problem

        check(id, **EXPLORING, **{"severity": "warning", **details})(on_every_tool)
        return function

    return register


async def _tried(
    function: Callable[..., Any], each: Callable[[Explored], Iterable[Any]], server: Probe, needs_a_result: bool
) -> AsyncIterator[Problem]:
    explored = await exploration(server)
    explorer = explored.explorer
    steps = dict(explored.working)
    for step in () if needs_a_result else explored.steps:
        if step.upstream and not step.request.case:
            steps.setdefault(step.tool.name, step)
    tools = [Explored(explored, step) for step in steps.values()]
    attempts: list[Attempt] = [partial(function, tool, one) for tool in tools for one in list(each(tool))[:_MOST_OF_A_TOOL]]
    require(attempts, "no tool that has given a result is of the kind that it concerns")
    doubts: dict[str, tuple[Doubt, Attempt, list[Step]]] = {}
    judged = 0
    try:
        await explored.return_to_the_ground()
        for attempt in attempts:
            before = len(explorer.since_reset)
            with passing_over_refusals():
                doubt = await attempt()
                judged += 1
                if doubt:
                    doubts.setdefault(doubt.problem.subject, (doubt, attempt, writes_among(explorer.since_reset[:before])))
    except OutOfReach as reason:
        message = f"only {judged} of {len(attempts)} cases were judged, because {reason}"
        yield Problem(subject="the rest", severity="note", message=message)
    for doubt, attempt, earlier in doubts.values():
        problem = await confirmed(explored, attempt, earlier) if has_time_to_confirm(explored) else unconfirmed(doubt)
        if problem:
            yield problem
    async for problem in deaths(explored):
        yield problem
    require(judged, "the calls that it needs could not be made")

"""A scripted model makes calls through the real adapter and agent loop, and nothing is lost on the way."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp_layers.agent.transcript import Transcript, Use, calling
from mcp_layers.clients.base import Attempt
from mcp_layers.clients.exchange import as_object, evidence
from mcp_layers.engine.calls.declared import declared_calls, repeatable_as_first_sent
from mcp_layers.engine.calls.replay import replay
from mcp_layers.engine.explore.known import known_calls
from mcp_layers.engine.layer3.adapter_faults import ARGUMENTS_KEPT, RESULTS_KEPT, lost_arguments, lost_results
from mcp_layers.engine.layer3.toolbox import RUNS_TASKS, Agent, toolbox
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import Request, Sent
from mcp_layers.model.problem import Found, NotApplicable, Problem, require
from mcp_layers.model.result import Evidence
from mcp_layers.model.settings import Call

_NAMES_AT_ONCE = 200


def _with_evidence(problems: Iterable[Problem], use: Use, transcript: Transcript) -> list[Problem]:
    found = evidence(use.exchange) if use.exchange else Evidence()
    if not any(exchange.shape_only for exchange in found.exchanges):
        found.conversation = transcript.conversation
    return [replace(problem, evidence=found.model_copy(update={"detail": problem.evidence.detail})) for problem in problems]


def _arguments_of(schema: Any) -> dict[str, Any]:
    return as_object(as_object(schema).get("properties"))


@check(ARGUMENTS_KEPT, layer="layer3", phase=Phase.DECLARED)
async def arguments_kept(server: Probe) -> AsyncIterator[Problem]:
    """Each argument of each tool is offered to the model, and reaches the server as the model wrote it."""
    box = await toolbox(server)
    owners: dict[str, list[str]] = {}
    for name, function in box.offered.items():
        offered = _arguments_of(function.get("parameters"))
        for argument in offered:
            owners.setdefault(argument, []).append(name)
        for argument in _arguments_of(box.listed[name].get("inputSchema")).keys() - offered.keys():
            message = f"the argument {argument} of {name} is not offered to the model"
            yield Problem(subject=f"{name}/{argument}", message=message, hint="LangChain removes it from the schema. Rename it.")
    require(owners, "no tool has arguments")
    # The adapter goes by an argument's name, so each name is tried once. These calls stop short of the server.
    calls = [(tools[0], {argument: "value"}) for argument, tools in owners.items()]
    agent = Agent(server, box, withheld=box.listed)
    for start in range(0, len(calls), _NAMES_AT_ONCE):
        for use in (await agent.follow([calling(*calls[start : start + _NAMES_AT_ONCE])])).uses:
            for name in owners[next(iter(use.arguments))]:
                for problem in lost_arguments(replace(use, name=name)):
                    yield problem


@check(RESULTS_KEPT, layer="layer3", phase=Phase.DECLARED, repeats_held_back_calls=True)
async def results_kept(server: Probe) -> AsyncIterator[Problem]:
    """The model is shown what the server sent, under the id of its call."""
    box = await toolbox(server)
    agent = Agent(server, box)
    first = await repeatable_as_first_sent(server, with_flows=True)
    first += [sent for sent in await known_calls(server) if not sent.request.declared]
    usable = [sent for sent in first if sent.tool in box.adapted and sent.exchange.response and not sent.became_a_task]
    covered = {sent.tool for sent in usable if sent.request.declared and sent.succeeded}
    sequence = declared_calls(server).in_whole_flows([sent.request.label for sent in usable if sent.request.declared])
    sequence += [sent.request for sent in usable if not sent.request.declared and sent.tool not in covered]
    require(sequence, "no declared call can be repeated, and no tool may be called freely")
    problems: list[Problem] = []

    async def through_the_adapter(call: Request) -> Sent:
        attempt = None
        try:
            transcript = await agent.follow([calling((call.tool, call.arguments))])
        except Found as found:
            problems.append(found.problem)
        else:
            use, declared = transcript.uses[0], call.declared if isinstance(call.declared, Call) else None
            lost = [*lost_arguments(use), *lost_results(use, box.listed[call.tool], declared)]
            problems.extend(_with_evidence(lost, use, transcript))
            attempt = use.attempt
        return Sent.of(call, attempt or Attempt(), server.settings.error_pattern)

    async for _ in replay(server, sequence, through_the_adapter):
        while problems:
            yield problems.pop(0)


@check(RUNS_TASKS, layer="layer3", phase=Phase.DECLARED, severity="warning", when=lambda target: bool(target.calls))
async def runs_tasks(server: Probe) -> AsyncIterator[Problem]:
    """The adapter can call a tool that runs only as a task."""
    calls = {sent.tool: sent.request for sent in await repeatable_as_first_sent(server) if sent.became_a_task}
    require(calls, "no repeatable call needs a task")
    box = await toolbox(server)
    for call in (call for call in calls.values() if call.tool in box.adapted):
        try:
            # The agent reports a tool that it cannot call, wherever it meets one.
            with suppress(NotApplicable):
                await Agent(server, box).follow([calling((call.tool, call.arguments))])
        except Found as found:
            yield found.problem

"""After a conversation has gone wrong: experiments that find out whose fault it is."""

from dataclasses import replace

from mcp_layers.agent.transcript import Transcript, Use
from mcp_layers.checks.layer3.scenarios.trial import ACCEPTED, SELECTED, Fault, reply_of
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.connect.diagnosis import logged_error, named, with_log
from mcp_layers.engine.frameworks import tools_fault
from mcp_layers.engine.layer3.asking import Question, ask, record
from mcp_layers.engine.layer3.endpoint import fault_of_endpoint, written_call
from mcp_layers.engine.layer3.replay import CURRENT
from mcp_layers.engine.layer3.toolbox import Agent
from mcp_layers.engine.registry import rule
from mcp_layers.model.matching import same
from mcp_layers.model.problem import Found, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.settings import Scenario

REPRODUCED = rule("calls.from-scenario", "A call that a scenario leads to does not fail inside the server.", rank=Rank.CALL)

_INTERNAL_ERROR = -32603


async def explain(fault: Fault, scenario: Scenario, transcript: Transcript, agent: Agent) -> Problem:
    if fault.problem.check == ACCEPTED and fault.use:
        return await _directly(fault.use, scenario, agent) or fault.problem
    if problem := await _without_neighbours(fault, scenario, transcript, agent):
        return problem
    if fault.step is not None:
        return await _with_fewer_tools(fault, scenario, transcript, agent)
    return fault.problem


async def _directly(use: Use, scenario: Scenario, agent: Agent) -> Problem | None:
    """An error on arguments that a model made up proves nothing, unless it is the server's own internal error."""
    server, first = agent.server, use.exchange
    is_declared = scenario.arguments is not None and same(scenario.arguments, use.arguments)
    if not (first and first.response and (is_declared or first.code == _INTERNAL_ERROR)):
        return None
    if not (again := await agent.repeat_directly(use, invented=not is_declared)):
        return None
    reply = server.reply_to(again)
    if not (again.response and reply.is_error and reply_of(use, agent).is_error and again.code == first.code):
        return None
    logged = await logged_error(again)
    intended = " If the error is meant, declare this call with `error`." * is_declared
    return Problem(
        check=REPRODUCED,
        subject=use.name,
        message=f"{named(again).removeprefix('tools/call ')} fails, for a direct client as it did for the model",
        expected="a result that is not an error",
        actual=with_log(reply.shown, logged),
        hint=tools_fault(server).capitalize() + intended,
        evidence=evidence(again),
    )


async def _choice_among(tools: list[str], step: int, scenario: Scenario, agent: Agent) -> Transcript | None:
    """The conversation up to this step, with only these tools on offer. None if it cannot be had."""
    # The choice is all that counts, so what is chosen at that step is not run.
    withheld = [scenario.steps[step].tool] if scenario.steps else tools
    unrepeatable = [name for name in tools if agent.must_not_repeat(name)]
    if any(earlier.tool in unrepeatable for earlier in scenario.steps[:step]):
        return None
    cautious = Agent(agent.server, agent.box, agent.asked_for, [*agent.withheld, *withheld, *unrepeatable])
    question = Question(scenario.prompt, scenario.system, step + 1, tools)
    try:
        [again] = await ask(cautious, question)
    except Found as found:
        if found.problem.check == CURRENT:
            return None
        raise
    if fault_of_endpoint(again) or written_call(again, tools):
        return None
    await record(cautious, question, [again])
    return again


async def _without_neighbours(fault: Fault, scenario: Scenario, transcript: Transcript, agent: Agent) -> Problem | None:
    expected = [step.tool for step in scenario.steps]
    rivals = agent.box.borrowed.keys() - set(expected)
    rival = next((use.name for use in transcript.uses if use.name in rivals), None)
    if rival is None or fault.problem.check != SELECTED:
        return None
    step = fault.step or 0
    again = await _choice_among([name for name in agent.box.adapted if name not in rivals], step, scenario, agent)
    picked = [use.name for use in again.uses] if again else None
    if picked is None or (expected[step] not in picked if expected else picked):
        return None
    neighbour = agent.owner_of(rival)[0].name
    alone = f"picks {expected[step]}" if expected else "calls nothing"
    return replace(
        fault.problem,
        message=f"{rival}, a tool of the neighbour {neighbour}, takes this prompt: "
        f"with {agent.server.name} alone, the model {alone}",
        hint=f"Make the names and descriptions of {expected[step]} and {rival} say when to use which."
        if expected
        else fault.problem.hint,
    )


async def _with_fewer_tools(fault: Fault, scenario: Scenario, transcript: Transcript, agent: Agent) -> Problem:
    assert fault.step is not None
    problem, expected = fault.problem, [step.tool for step in scenario.steps]
    tool = expected[fault.step]
    if agent.box.adapted.keys() <= set(expected) or any(use.name == tool for use in transcript.uses):
        return problem
    if not (again := await _choice_among(expected, fault.step, scenario, agent)):
        return problem
    if all(use.name != tool for use in again.uses):
        return replace(problem, message=f"{problem.message}, and does not pick it even when no other tool is offered")
    rival = next((use.name for use in transcript.uses if use.name in agent.box.adapted and use.name not in expected), None)
    if rival is None:
        return replace(problem, message=f"{problem.message}, though it does when no other tool is offered")
    return replace(
        problem,
        message=f"{problem.message}: it confuses the two, since it picks {tool} when no other tool is offered",
        hint=f"Make the names and descriptions of {tool} and {rival} say when to use which.",
    )

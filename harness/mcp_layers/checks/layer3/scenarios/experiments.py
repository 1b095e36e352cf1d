"""After a conversation has gone wrong: experiments that find out whose fault it is."""

from dataclasses import replace

from mcp_layers.agent.transcript import Transcript, Use
from mcp_layers.checks.layer3.scenarios.trial import ACCEPTED, Fault, reply_of
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.connect.diagnosis import logged_error, named, with_log
from mcp_layers.engine.frameworks import tools_fault
from mcp_layers.engine.layer3.asking import Question, ask, record
from mcp_layers.engine.layer3.endpoint import fault_of_endpoint, written_call
from mcp_layers.engine.layer3.replay import CURRENT
from mcp_layers.engine.layer3.toolbox import Agent
from mcp_layers.engine.registry import rule
from mcp_layers.model.matching import Reply, same
from mcp_layers.model.problem import Found, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.settings import Scenario

REPRODUCED = rule("calls.from-scenario", "A call that a scenario leads to does not fail inside the server.", rank=Rank.CALL)

_INTERNAL_ERROR = -32603


async def explain(fault: Fault, scenario: Scenario, transcript: Transcript, agent: Agent) -> Problem:
    if fault.problem.check == ACCEPTED and fault.use:
        return await _directly(fault.use, scenario, agent) or fault.problem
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
    reply = Reply.of(again.reply, server.settings.error_pattern)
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


async def _with_fewer_tools(fault: Fault, scenario: Scenario, transcript: Transcript, agent: Agent) -> Problem:
    assert fault.step is not None
    problem, expected = fault.problem, [step.tool for step in scenario.steps]
    tool = expected[fault.step]
    if agent.box.adapted.keys() <= set(expected) or any(use.name == tool for use in transcript.uses):
        return problem
    # The choice is all that counts, so the expected tool is not run again.
    cautious = Agent(agent.server, agent.box, agent.asked_for, [*agent.withheld, tool])
    question = Question(scenario.prompt, scenario.system, fault.step + 1, expected)
    try:
        [again] = await ask(cautious, question)
    except Found as found:
        if found.problem.check == CURRENT:
            return problem
        raise
    if fault_of_endpoint(again) or written_call(again, expected):
        return problem
    await record(cautious, question, [again])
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

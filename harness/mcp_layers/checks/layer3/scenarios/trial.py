"""Whether one conversation meets its scenario, step by step: selection, arguments, answer."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from mcp_layers.agent.transcript import Transcript, Use
from mcp_layers.checks.common.gateways import turned_away
from mcp_layers.clients.base import told
from mcp_layers.engine.layer3.adapter_faults import lost_arguments, lost_results
from mcp_layers.engine.layer3.neighbours import of_a_neighbour
from mcp_layers.engine.layer3.toolbox import Agent
from mcp_layers.engine.registry import rule
from mcp_layers.model.matching import mentions, same
from mcp_layers.model.problem import Problem, show
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Rank
from mcp_layers.model.settings import ExpectedCall, Scenario, as_list, matches_any
from mcp_layers.schema.complexity import TooComplex
from mcp_layers.schema.validation import instance_violations

_STEP: dict[str, Any] = {"layer": "layer3", "rank": Rank.CALL}
SELECTED = "selection.expected"
NOT_FORBIDDEN = rule("selection.not-forbidden", "The model picks no tool that the scenario forbids.", **_STEP)
PERMITTED = rule("selection.permitted", "The model makes only calls that may be run.", severity="warning", **_STEP)
ARGUMENTS = rule("arguments.expected", "The model gives the arguments that the scenario expects.", **_STEP)
ACCEPTED = rule("arguments.accepted", "The tool accepts the model's arguments.", **_STEP)
GIVEN = rule("answer.given", "The model comes to an answer within `max_steps`.", **_STEP)
ANSWER = rule("answer.expected", "The answer contains what the scenario expects.", **_STEP)

_DESCRIBE = "Describe each argument in the schema, with its unit, format or allowed values."


@dataclass(frozen=True)
class Fault:
    problem: Problem
    use: Use | None = None
    """The call that it is about."""
    step: int | None = None
    """The position of the expected tool that was never called."""


def faults(scenario: Scenario, transcript: Transcript, agent: Agent) -> Iterator[Fault]:
    """The earliest first."""
    for use in transcript.uses:
        if use.name in agent.box.adapted and use.name not in agent.box.borrowed and isinstance(use.arguments, dict):
            lost = [*lost_arguments(use), *lost_results(use, agent.box.listed[use.name])]
            yield from (Fault(problem, use) for problem in lost)
    for use in transcript.uses:
        if is_forbidden(scenario, use.name):
            message, hint = (
                f"the model picks {use.name}, which is forbidden",
                f"Say in its description when not to use {use.name}.",
            )
            yield Fault(Problem(check=NOT_FORBIDDEN, message=message, actual=_call(use), hint=hint), use)
    for fault in (*_of_the_calls(scenario, transcript, agent), *_of_the_answer(scenario, transcript)):
        borrowed = fault.use and _is_the_tools_own(fault.use, fault.problem, agent) and agent.box.borrowed.get(fault.use.name)
        yield replace(fault, problem=of_a_neighbour(borrowed[0].name, fault.problem)) if borrowed else fault
    for use in transcript.uses:
        if use.passed_on is not None and use.attempt is None and not is_forbidden(scenario, use.name):
            message = f"the model also picks {use.name}, which was not run"
            hint = (
                "Add it to its target's `allow` if it is harmless, or to the scenario's `forbid` if the model must not pick it."
            )
            yield Fault(Problem(check=PERMITTED, message=message, actual=_call(use), hint=hint), use)


def _is_the_tools_own(use: Use, problem: Problem, agent: Agent) -> bool:
    """An error on arguments that a model made up may be the model's."""
    is_internal = use.exchange and use.exchange.code == -32603
    return problem.check in (ACCEPTED, GIVEN) and bool(use.crash or is_internal or agent.is_declared(use))


def is_forbidden(scenario: Scenario, name: str) -> bool:
    """A pattern does not cover what the scenario expects, so that `forbid = ["*"]` means every other tool."""
    return all(step.tool != name for step in scenario.steps) and matches_any(name, scenario.forbid)


def reply_of(use: Use, agent: Agent) -> Reply:
    exchange = use.exchange
    if exchange and exchange.response and not exchange.wants_input:
        return agent.owner_of(use.name)[0].reply_to(exchange)
    return Reply(exchange.summary if exchange else told(use.crash) if use.crash else use.shown, is_error=True)


def _call(use: Use) -> str:
    return f"{use.name} with {show(use.arguments, 200)}"


def _of_the_calls(scenario: Scenario, transcript: Transcript, agent: Agent) -> Iterator[Fault]:
    uses = remaining = transcript.uses
    if uses and not scenario.steps:
        message = f"the model calls {uses[0].name}, where no tool is needed"
        hint = f"Narrow the description of {uses[0].name}."
        yield Fault(Problem(check=SELECTED, message=message, expected="no call", actual=_call(uses[0]), hint=hint), uses[0])
    for position, step in enumerate(scenario.steps):
        tries = [(use, _of_one_call(use, step, scenario, agent)) for use in remaining if use.name == step.tool]
        if not tries:
            yield Fault(_not_picked(scenario, position, transcript, agent), step=position)
            return
        # A model that corrects itself has done well enough.
        use, problem = next((one for one in tries if one[1] is None), tries[0])
        if problem:
            yield Fault(problem, use)
        remaining = remaining[remaining.index(use) + 1 :]


def _not_picked(scenario: Scenario, position: int, transcript: Transcript, agent: Agent) -> Problem:
    expected = [step.tool for step in scenario.steps]
    tool, picked = expected[position], [use.name for use in transcript.uses]
    others = list(dict.fromkeys(name for name in picked if name not in expected))
    if picked.count(tool) > expected[:position].count(tool):
        message = f"the model calls {tool} before {expected[position - 1]}, and not after it"
    elif others:
        instead = others[0] if others[0] in agent.box.adapted else f"{others[0]}, which does not exist,"
        message = f"the model calls {instead} instead of {tool}"
    else:
        message = f"the model does not call {tool}"
    said = f"no call, and the answer {show(transcript.answer)}"
    return Problem(
        check=SELECTED,
        message=message,
        expected=", then ".join(expected),
        actual="; ".join(map(_call, transcript.uses)) or said,
        hint=f"Make the name and the description of {tool} say what it does, and when to use it.",
    )


def _of_one_call(use: Use, step: ExpectedCall, scenario: Scenario, agent: Agent) -> Problem | None:
    name, given, wanted = use.name, use.arguments, step.arguments or {}
    if not isinstance(given, dict):
        return Problem(check=ACCEPTED, message=f"the model's arguments for {name} are not a JSON object", actual=str(given))
    if wrong := [key for key, value in wanted.items() if key not in given or not same(value, given[key])]:
        message = f"the model calls {name} {'with another' if wrong[0] in given else 'without'} {wrong[0]}"
        return Problem(check=ARGUMENTS, message=message, expected=show(wanted), actual=show(given), hint=_DESCRIBE)
    if use.attempt is None:
        message = f"the model gives {name} arguments that the scenario does not have, so the call was not run"
        hint = f"Add them to the scenario's `arguments`, or add {name} to `allow` if any call of it is harmless."
        return Problem(check=ARGUMENTS, message=message, expected=show(wanted), actual=show(given), hint=hint)
    reply = reply_of(use, agent)
    owner, there = agent.owner_of(name)
    foreseen = any(call.error and call.covers(there, given) for call in owner.settings.calls)
    if problem := use.exchange and turned_away(use.exchange, name):
        return problem
    if not reply.is_error or foreseen:
        return None
    message = f"{name} fails on the model's arguments {show(given, 200)}"
    with suppress(TooComplex):
        for violation in instance_violations(agent.box.listed[name].get("inputSchema"), given):
            message = f"the model's arguments for {name} do not fit its schema: {violation.message}"
            break
    return Problem(check=ACCEPTED, message=message, expected="a result that is not an error", actual=reply.shown, hint=_DESCRIBE)


def _of_the_answer(scenario: Scenario, transcript: Transcript) -> Iterator[Fault]:
    answer, uses = transcript.answer, transcript.uses
    if crashed := next((use for use in uses if use.crash), None):
        assert crashed.crash
        message = f"the agent ends with an exception at its call of {crashed.name}"
        yield Fault(Problem(check=GIVEN, message=message, actual=told(crashed.crash)), crashed)
    elif answer is None and not isinstance(uses[-1].arguments, dict):
        message = f"the agent ends at arguments for {uses[-1].name} that are not a JSON object"
        yield Fault(Problem(check=GIVEN, message=message, actual=str(uses[-1].arguments)), uses[-1])
    elif answer is None:
        call, times = Counter(map(_call, uses)).most_common(1)[0]
        actual = f"it calls {call} {times} times" if times > 1 else "; ".join(map(_call, uses))
        hint = "Make the result say plainly what happened, and what to do next." if times > 1 else "Raise `max_steps`."
        message = f"the model is still calling tools after {scenario.max_steps} steps"
        yield Fault(Problem(check=GIVEN, message=message, actual=actual, hint=hint))
    elif missing := [part for part in as_list(scenario.answer) if not mentions(answer, part)]:
        message, hint = f"the answer lacks {show(missing[0])}", ""
        if any(mentions(use.shown, missing[0]) for use in uses):
            message, hint = (
                f"{message}, though a tool's result has it",
                "Make the result shorter or plainer, or use a better model.",
            )
        elif uses:
            message += f", and so does the result of {_call(uses[-1])}"
            hint = (
                f"It was {show(uses[-1].shown, 200)}. If the arguments are right, declare that call, and layer 2 will judge it."
            )
        yield Fault(
            Problem(check=ANSWER, message=message, expected=f"text that contains {show(missing[0])}", actual=answer, hint=hint)
        )

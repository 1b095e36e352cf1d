"""A real model is given each scenario's prompt, as often as the scenario says."""

import math
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace

from mcp_layers.agent.transcript import Transcript
from mcp_layers.checks.common.lists import not_offered
from mcp_layers.checks.layer3.scenarios.experiments import explain
from mcp_layers.checks.layer3.scenarios.trial import ANSWER, SELECTED, Fault, faults, is_forbidden
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.calls.declared import starts_clean
from mcp_layers.engine.findings import is_ignored, severity_of
from mcp_layers.engine.layer3.asking import Question, ask, record
from mcp_layers.engine.layer3.endpoint import NO_MODEL, fault_of_endpoint, written_call
from mcp_layers.engine.layer3.refusals import of_refusal, truncation
from mcp_layers.engine.layer3.replay import stale
from mcp_layers.engine.layer3.toolbox import Agent, joint_toolbox
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import RULES, check
from mcp_layers.model.apps import is_for_models
from mcp_layers.model.labels import labelled
from mcp_layers.model.matching import mentions
from mcp_layers.model.problem import Blocked, NotApplicable, Problem, Spared, show
from mcp_layers.model.result import Rank, ScenarioRun, ScenarioTrial
from mcp_layers.model.settings import Scenario, Target, as_list

_Z = 1.959964
"""Of a 95% interval."""


def scenarios_of(target: Target) -> dict[str, Scenario]:
    return labelled((one.name or "-".join(step.tool for step in one.steps) or "no-call", one) for one in target.scenarios)


def wilson(passed: int, trials: int) -> tuple[float, float]:
    centre = passed + _Z**2 / 2
    spread = _Z * math.sqrt(passed * (trials - passed) / trials + _Z**2 / 4)
    return round(max(centre - spread, 0) / (trials + _Z**2), 4), round(min((centre + spread) / (trials + _Z**2), 1), 4)


@check(SELECTED, layer="layer3", rank=Rank.CALL, needs_model=True, each=scenarios_of)
async def scenario_holds(server: Probe, scenario: Scenario) -> AsyncIterator[Problem]:
    """Given a scenario's prompt, the model calls the tools that it expects, in order."""
    label = next(label for label, other in scenarios_of(server.settings).items() if other is scenario)
    borrowed = (await joint_toolbox(server)).borrowed if server.settings.alongside and await server.tools() else {}
    for step in scenario.steps:
        if step.tool not in await server.tools() and step.tool not in borrowed:
            yield replace(await not_offered(server, step.tool), check="tools.expected-offered")
            return
        if not is_for_models((await server.tools()).get(step.tool, {})):
            hint = 'Add "model" to its _meta.ui.visibility, or take it out of the scenario.'
            yield Problem(subject=label, message=f"{step.tool} is visible only to its app, so no model can call it", hint=hint)
            return
    agent = await _agent_for(server, scenario)
    if server.name in server.options.calls_made and not starts_clean(server) and _may_do_harm(scenario, agent):
        raise Spared
    question = Question(scenario.prompt, scenario.system, scenario.max_steps)
    transcripts = await ask(agent, question, scenario.trials)
    if refused := next((one for one in transcripts if one.refusal), None):
        yield await of_refusal(refused, question, agent)
        return
    failures: dict[Transcript, Fault] = {}
    for transcript in transcripts:
        found = list(faults(scenario, transcript, agent))
        failure = next((fault for fault in found if _fails(fault, server.settings)), None)
        judged = _allowing_for_the_model(failure, scenario, transcript, agent)
        if isinstance(judged, Problem):
            yield judged
            return
        if judged:
            failures[transcript] = judged
        else:
            for fault in found:
                yield _placed(fault.problem, fault, label, transcript)
    await record(agent, question, transcripts)
    outcome = server.facts.scenarios[server.item] = _outcome(scenario, transcripts, failures)
    if not failures:
        return
    commonest = Counter(fault.problem.check for fault in failures.values()).most_common(1)[0][0]
    transcript, fault = next(one for one in failures.items() if one[1].problem.check == commonest)
    enough = len(transcripts) - len(failures) >= scenario.pass_rate * len(transcripts) - 1e-9
    problem = await explain(fault, scenario, transcript, agent) if not enough or fault.use else fault.problem
    if problem.check == commonest and scenario.trials > 1:
        low, high = outcome.interval
        rate = f"{len(transcripts) - len(failures)} of {len(transcripts)} trials pass (95% interval {low:.0%} to {high:.0%})"
        message = f"{problem.message}; {rate}, and {scenario.pass_rate:.0%} must"
        problem = replace(problem, message=message, severity="note" if enough else problem.severity)
    yield _placed(problem, fault, label, transcript)


async def _agent_for(server: Probe, scenario: Scenario) -> Agent:
    if server.options.model == "scripted":
        server.facts.model = "scripted"
        raise NotApplicable(NO_MODEL)
    box = await joint_toolbox(server)
    if any(step.tool not in box.adapted for step in scenario.steps):
        raise Blocked("the adapter does not have its tool")
    return Agent(server, box, scenario.steps, [name for name in box.adapted if is_forbidden(scenario, name)])


def _may_do_harm(scenario: Scenario, agent: Agent) -> bool:
    """Whether it leads to a call that we would not make again ourselves, which matters once an earlier run has played it."""
    permissions = agent.server.permissions
    return any(
        agent.must_not_repeat(step.tool) and not permissions.permits(step.tool, step.arguments or {}) for step in scenario.steps
    )


def _fails(fault: Fault, settings: Target) -> bool:
    broken = RULES[str(fault.problem.check)]
    return not is_ignored(broken, settings) and severity_of(fault.problem, broken, settings) == "error"


def _allowing_for_the_model(
    failure: Fault | None, scenario: Scenario, transcript: Transcript, agent: Agent
) -> Fault | Problem | None:
    """A Problem if the endpoint or the recording has spoiled the trial, which then says nothing about the server."""
    spoiled = fault_of_endpoint(transcript) or written_call(transcript, agent.box.adapted)
    if failure and failure.step is not None:
        spoiled = spoiled or truncation(transcript, agent)
    # A reply that is cut short may still have all that the scenario asks for, but it is not one to keep.
    is_enough = scenario.steps and transcript.answer and not (failure or transcript.withheld)
    if spoiled and (not is_enough or agent.server.options.model == "record"):
        return spoiled
    changed = next((use for use in transcript.uses if use.recorded is not None), None)
    if changed is None or (failure and failure.use in transcript.uses[: transcript.uses.index(changed) + 1]):
        return failure
    # From that call on, the recorded model speaks of a result that the server has not given.
    unfounded = [part for part in as_list(scenario.answer) if not any(mentions(use.shown, part) for use in transcript.uses)]
    actual = f"{show(changed.shown)}, where it gave {show(changed.recorded)}"
    lost = [part for part in unfounded if mentions(changed.recorded or "", part)]
    if lost and not failure:
        message = f"the result of {changed.name} no longer has {show(lost[0])}, which the recorded answer took from it"
        hint = "Declare that call, and layer 2 will judge it. If the new result is right, change `answer` and record again."
        return Fault(Problem(check=ANSWER, message=message, expected=show(lost[0]), actual=actual, hint=hint), changed)
    if failure or unfounded:
        return stale(agent.server, f"{changed.name} now gives another result", actual)
    return None


def _placed(problem: Problem, fault: Fault, label: str, transcript: Transcript) -> Problem:
    exchange = fault.use and fault.use.exchange
    proof = evidence(exchange) if exchange and not problem.evidence.exchanges else problem.evidence
    proof = proof.model_copy(update={"conversation": transcript.conversation, "detail": problem.evidence.detail})
    return replace(problem, subject=problem.subject or label, evidence=proof)


def _outcome(scenario: Scenario, transcripts: list[Transcript], failures: dict[Transcript, Fault]) -> ScenarioRun:
    trials = [
        ScenarioTrial(
            passed=one not in failures,
            check=str(failures[one].problem.check) if one in failures else "",
            message=failures[one].problem.message if one in failures else "",
            conversation=one.conversation,
            input_tokens=sum(one.prompt_tokens),
            output_tokens=one.output_tokens,
            seconds=round(one.seconds, 3),
        )
        for one in transcripts
    ]
    passed = len(trials) - len(failures)
    rate, interval = passed / len(trials), wilson(passed, len(trials))
    return ScenarioRun(prompt=scenario.prompt, trials=trials, required_rate=scenario.pass_rate, rate=rate, interval=interval)

"""A run of the agent for one of the user's own tests, as data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mcp_layers.agent.transcript import Transcript, calling
from mcp_layers.engine.layer3.adapter_faults import lost_arguments
from mcp_layers.engine.layer3.asking import Question, ask, record
from mcp_layers.engine.layer3.endpoint import fault_of_endpoint, written_call
from mcp_layers.engine.layer3.neighbours import of_a_neighbour
from mcp_layers.engine.layer3.refusals import of_refusal
from mcp_layers.engine.layer3.replay import stale
from mcp_layers.engine.layer3.toolbox import Agent, joint_toolbox
from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import Found, Spared, show
from mcp_layers.model.settings import ExpectedCall, matches_any

Script = Sequence[tuple[str, dict[str, Any]]]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Any
    """As the model wrote them: a dict, or the text if it is not a JSON object."""
    result: str | None
    """The text that the model was shown. None if the call was not run."""
    is_error: bool


@dataclass(frozen=True)
class AgentRun:
    calls: list[ToolCall]
    answer: str
    """Without the model's reasoning. Empty if it gave none."""
    model: str
    """live, replayed or scripted."""


async def run_for_a_test(server: Probe, question: Question, script: Script | None, allow: Sequence[str]) -> AgentRun:
    """Raise Found, Blocked and NotApplicable as a check does, and whatever exception ends the agent."""
    if script is None and server.options.spares_the_model:
        raise Spared
    box = await joint_toolbox(server)
    owners = {name: box.borrowed.get(name, (server, name)) for name in box.adapted if matches_any(name, allow)}
    allowed = [name for name, (owner, there) in owners.items() if not owner.permissions.denies(there)]
    steps = [
        *(ExpectedCall(tool=name, arguments=given) for name, given in script or ()),
        *(ExpectedCall(tool=name) for name in allowed),
    ]
    agent = Agent(server, box, steps)
    if script is None:
        transcript = await _with_the_model(agent, question)
    else:
        turns = [calling(call, first=at) for at, call in enumerate(script, 1)]
        transcript = await agent.follow(turns, question.prompt, question.system)
    for use in transcript.uses:
        for problem in lost_arguments(use):
            owner, _ = agent.owner_of(use.name)
            raise Found(of_a_neighbour(owner.name, problem) if use.name in box.borrowed else problem)
        if use.crash:
            raise use.crash
    calls = [ToolCall(use.name, use.arguments, use.shown if use.attempt else None, use.is_error) for use in transcript.uses]
    return AgentRun(calls, transcript.answer or "", str(server.facts.model) if script is None else "scripted")


async def _with_the_model(agent: Agent, question: Question) -> Transcript:
    [transcript] = await ask(agent, question)
    if transcript.refusal:
        raise Found(await of_refusal(transcript, question, agent))
    if problem := fault_of_endpoint(transcript) or written_call(transcript, agent.box.adapted):
        raise Found(problem)
    await record(agent, question, [transcript])
    for use in transcript.uses:
        if use.recorded is not None:
            # Only the test knows whether the recorded answer still follows.
            actual = f"{show(use.shown)}, where it gave {show(use.recorded)}"
            agent.server.report(replace(stale(agent.server, f"{use.name} now gives another result", actual), severity="warning"))
    return transcript

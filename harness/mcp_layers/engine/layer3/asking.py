"""Puts a prompt to the run's real model: live or replayed, and records it."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from mcp_layers.agent.transcript import Transcript
from mcp_layers.engine.layer3.endpoint import NO_MODEL, control_fault, live_model
from mcp_layers.engine.layer3.replay import Recorder, stale
from mcp_layers.engine.layer3.toolbox import Agent
from mcp_layers.model.problem import Blocked, Found, NotApplicable, show
from mcp_layers.model.result import Turn

_AT_ONCE = 10


@dataclass(frozen=True)
class Question:
    prompt: str
    system: str | None
    max_steps: int
    only: Collection[str] | None = None
    """The tools to offer, if not all."""


async def ask(agent: Agent, question: Question, trials: int = 1) -> list[Transcript]:
    run = agent.server.run
    if run.options.model == "scripted":
        raise NotApplicable(NO_MODEL)
    if run.options.model == "replay":
        return await _replay(agent, question, trials)
    if problem := await control_fault(agent.server):
        run.report(problem)
        raise Blocked("the model failed with our control tool")
    async with live_model(agent.server) as model:
        assert run.model
        name = run.model.name or getattr(model, "model_name", None) or getattr(model, "model", None) or run.model.fixture
        run.facts.model, run.facts.model_name = "live", str(name)
        return await _side_by_side(agent, question, [model] * trials)


async def record(agent: Agent, question: Question, transcripts: list[Transcript]) -> None:
    """If the run records. This replaces what was recorded before, so first rule out a fault of the endpoint."""
    run = agent.server.run
    if run.options.model == "record":
        recorder = Recorder(agent.server, agent.box)
        await recorder.save(recorder.entry(question.prompt, question.system, question.only), transcripts)


async def _side_by_side(agent: Agent, question: Question, models: list[Any]) -> list[Transcript]:
    room = asyncio.Semaphore(_AT_ONCE)

    async def trial(model: Any) -> Transcript:
        async with room:
            return await agent.run(
                model, question.prompt, only=question.only, system=question.system, max_steps=question.max_steps
            )

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(trial(model)) for model in models]
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    transcripts = [task.result() for task in tasks]
    own = agent.box.adapted.keys() - agent.box.borrowed.keys()
    agent.server.facts.used("model", *(use.name for one in transcripts for use in one.uses if use.name in own))
    return transcripts


async def _replay(agent: Agent, question: Question, trials: int) -> list[Transcript]:
    from mcp_layers.agent import loop

    run = agent.server.run
    recorder = Recorder(agent.server, agent.box)
    if run.facts.model != "replayed":
        run.facts.model = "stale"  # Until a conversation has been found that fits.
    entry = recorder.find(recorder.entry(question.prompt, question.system, question.only), trials)
    run.facts.model, run.facts.model_name = "replayed", entry.model
    recorded = entry.trials[:trials]
    transcripts = await _side_by_side(agent, question, [loop.Playback(replies=_said(turns)) for turns in recorded])
    for transcript, then in zip(transcripts, recorded, strict=True):
        if len(_said(transcript.turns)) > len(_said(then)):
            raise Found(stale(agent.server, f"its conversation on {show(question.prompt, 100)} ends too early"))
        now = {turn.call_id: turn for turn in recorder.as_saved(transcript) if turn.role == "tool"}
        for use in transcript.uses:
            earlier = next((turn for turn in then if turn.role == "tool" and turn.call_id == use.id), None)
            if earlier != now.get(use.id):
                use.recorded = earlier.text if earlier else ""
    return transcripts


def _said(turns: list[Turn]) -> list[Turn]:
    return [turn for turn in turns if turn.role == "assistant"]

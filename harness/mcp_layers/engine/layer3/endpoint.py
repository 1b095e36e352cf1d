"""The live model, the control tool that it is tried on, and the faults that are its endpoint's."""

import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from typing import Any

from mcp_layers.agent.transcript import Transcript
from mcp_layers.clients.base import told
from mcp_layers.engine.layer3.toolbox import need
from mcp_layers.engine.registry import rule
from mcp_layers.engine.user_code import MODEL_FIXTURE
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Blocked, Found, Problem, show
from mcp_layers.model.result import Evidence

CALLS_TOOLS = "endpoint.calls-tools"
ANSWERS = rule("endpoint.answers", "The model's endpoint answers each request in full.", layer="layer3", blames_server=False)

NO_MODEL = "no model's choice was tested, because there is no [model] or the run has --mcp-model=scripted"

_PROMPT = 'What is the code word for the topic "weather"? Look it up with the tool.'
_TOOL = "get_code_word"
_CODE_WORD = "tangerine"
_TRIES = 3
"""A small model sometimes fails at even this."""
_ON_RESPONSES = "the model needs the Responses API"
_PARSER_HINT = (
    "The endpoint's tool-call parser does not fit the model's template. For Qwen3 on vLLM, start it with "
    "--enable-auto-tool-choice --tool-call-parser hermes; for llama.cpp, with --jinja."
)
_STATUS_HINTS = {
    401: "Check `api_key` under [model].",
    403: "Check `api_key` under [model].",
    404: "Check `name` and `base_url` under [model]. The URL usually ends in /v1.",
    429: "Run fewer trials or jobs at once, or raise `retries` under [model].",
}


@asynccontextmanager
async def live_model(target: TargetView) -> AsyncIterator[Any]:
    run = target.run
    assert run.model
    need(target, "agent.loop")
    from mcp_layers.agent import loop

    if run.model.fixture:
        if run.chat_model is None:
            raise Blocked("the fixture of [model] gave no model")
        if not loop.is_chat_model(run.chat_model):
            message = f"the fixture {run.model.fixture} gives a {type(run.chat_model).__name__}, and not a LangChain chat model"
            raise Found(Problem(check=MODEL_FIXTURE, subject=run.model.fixture, message=message))
        yield run.chat_model
    else:
        need(target, "agent.endpoint")
        from mcp_layers.agent import endpoint

        async with endpoint.chat_model(run.model, responses=_ON_RESPONSES in run.workspace.shared) as model:
            yield model


def control_tool() -> Any:
    from mcp_layers.agent import loop

    topic = {"type": "string", "description": "The topic."}
    schema = {"type": "object", "properties": {"topic": topic}, "required": ["topic"]}
    return loop.fixed_tool(_TOOL, "Look up the code word for a topic.", schema, f"The code word is {_CODE_WORD}.")


@per_target
async def control_fault(target: TargetView) -> Problem | None:
    """Found out once for all the targets of a process, unless each has its own model from a fixture."""
    run = target.run
    known = {} if run.model and run.model.fixture else run.workspace.shared
    if CALLS_TOOLS not in known:
        known[CALLS_TOOLS] = await _on_either_api(target)
    problem: Problem | None = known[CALLS_TOOLS]
    return problem


async def _on_either_api(target: TargetView) -> Problem | None:
    """Some models take tools only on the Responses API. Trying it tells which, for any name and behind any gateway."""
    run, first = target.run, await _control(target)
    if run.model and not run.model.fixture and not first.uses and status_of(first) in (400, 404, 405):
        run.workspace.shared[_ON_RESPONSES] = True
        second = await _control(target)
        if second.uses or not second.refusal or re.search(r"(?i)/responses|responses api", str(first.refusal)):
            return _fault_in_control(second)
    return _fault_in_control(first)


async def _control(target: TargetView) -> Transcript:
    """Return the last try of the control conversation."""
    async with live_model(target) as model:
        from mcp_layers.agent import loop

        for _ in range(_TRIES):
            transcript = await loop.run_agent(model, [control_tool()], _PROMPT, None, max_steps=3)
            if _passes(transcript) or transcript.refusal or transcript.was_cut:
                break
    return transcript


def _has_called(transcript: Transcript) -> bool:
    return any(_CODE_WORD in use.shown for use in transcript.uses)


def _passes(transcript: Transcript) -> bool:
    return _has_called(transcript) and _CODE_WORD in (transcript.answer or "").lower()


def _fault_in_control(transcript: Transcript) -> Problem | None:
    if _passes(transcript):
        return None
    if problem := fault_of_endpoint(transcript) or written_call(transcript, [_TOOL]):
        return problem
    said = transcript.turns[-1]
    if not transcript.uses:
        message = "the model does not call even our control tool, so the endpoint may be dropping the tools"
    elif not _has_called(transcript):
        message = "the model's call of our control tool is garbled"
    else:
        message = "the model calls our control tool, but does not repeat its result"
    return Problem(
        check=CALLS_TOOLS,
        message=message,
        expected=f"a call of {_TOOL}, and then the word {_CODE_WORD}",
        actual=show([[call.name, call.arguments] for call in said.calls] or said.text),
        hint="The server has not been judged. Use a model and an endpoint that support tool calls.",
        evidence=Evidence(conversation=transcript.conversation),
    )


def status_of(transcript: Transcript) -> int | None:
    return getattr(transcript.refusal, "status_code", None)


def fault_of_endpoint(transcript: Transcript) -> Problem | None:
    """Describe an error, or a reply that was cut off, withheld or empty."""
    proof = Evidence(conversation=transcript.conversation)
    if transcript.refusal is None:
        if transcript.was_cut:
            message = "the model's reply was cut off at the limit on tokens"
            hint = "Raise `max_tokens` under [model]. A model that reasons needs room for that too."
        elif transcript.withheld:
            message = f"the model's endpoint withholds the reply, and gives the reason {show(transcript.withheld)}"
            hint = "The server has not been judged. Try again, reword the prompt, or use another model."
        elif transcript.answer == "":
            message = "the model's reply is empty"
            hint = "The server has not been judged. The endpoint may have dropped a call that it could not parse."
        else:
            return None
        return Problem(check=ANSWERS, message=message, hint=hint, evidence=proof)
    status, error = status_of(transcript), transcript.refusal
    actual = told(error) + (f" ({told(error.__cause__)})" if error.__cause__ and not status else "")
    if status in (400, 422) and transcript.uses and re.search(r"(?i)reasoning|thinking|thought.?signature", actual):
        message = f"the model's endpoint refuses the next turn over the model's own reasoning, with HTTP {status}"
        hint = "Use `name` and `base_url` under [model], or the provider's own class in `fixture`."
        return Problem(check=ANSWERS, message=message, actual=actual, hint=hint, evidence=proof)
    if status in (400, 422, 500, 501) and re.search(r"(?i)\btool|function.call", actual):
        what = "a tool's result" if transcript.uses else "a request with tools"
        message = f"the model's endpoint refuses {what}, with HTTP {status}"
        hint = (
            "Use a model with tool support. vLLM needs --enable-auto-tool-choice and --tool-call-parser, and llama.cpp --jinja."
        )
        return Problem(check=CALLS_TOOLS, message=message, actual=actual, hint=hint, evidence=proof)
    message = f"the model's endpoint answers with HTTP {status}" if status else "the model's endpoint gives no usable answer"
    hint = _STATUS_HINTS.get(status or 0, "" if status else "Check `base_url` and `timeout` under [model].")
    return Problem(check=ANSWERS, message=message, actual=actual, hint=hint, evidence=proof)


def written_call(transcript: Transcript, tools: Collection[str]) -> Problem | None:
    """Return a call that the endpoint left in the text of the reply. Some do that on purpose when it names no tool on offer."""
    text = transcript.answer or ""
    markup = re.search(r"<tool_calls?>|<function[= ]|\[TOOL_CALLS\]|<\|python_tag\|>|<\|tool_call|<｜tool▁call", text)
    named = any(name in tools for name in re.findall(r'"name"\s*:\s*"([^"]+)"', text))
    marked = markup and any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text[markup.start() :]) for name in tools)
    if not (marked or (named and re.search(r'"(?:arguments|parameters)"\s*:', text))):
        return None
    return Problem(
        check=CALLS_TOOLS,
        message="the model writes its tool call as text, and the endpoint does not turn it into a call",
        actual=text,
        hint=_PARSER_HINT,
        evidence=Evidence(conversation=transcript.conversation),
    )

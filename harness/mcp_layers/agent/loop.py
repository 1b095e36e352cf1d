"""LangChain's real agent loop, watched. Import it through `stack.imports`."""

import json
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Any, Self

from langchain.agents import create_agent
from langchain.agents.middleware import AgentMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langsmith import tracing_context

from mcp_layers.agent import bridge
from mcp_layers.agent.transcript import Transcript, Use, without_reasoning
from mcp_layers.clients.base import Attempt
from mcp_layers.clients.fastmcp.client import Work
from mcp_layers.model.result import ToolCallRecord, Turn

Dispatch = Callable[[Use, Work], Awaitable[Attempt | None]]
"""Makes the call on the FastMCP client, or returns None if it may not be made. What it raises ends the run."""

NOT_RUN = "This call was not run, because the test does not permit it."

# Each provider's integration has its own key, and its own words.
_ENDINGS = ("finish_reason", "stop_reason", "stopReason", "normalized_finish_reason")
_WITHHELD = re.compile("filter|refusal|safety|prohibited|blocklist|recitation|guardrail|malformed|insufficient|^error$")

_in_progress: ContextVar[tuple["_Watch", Use]] = ContextVar("call")


class _Withheld(Exception):
    pass


class _Ended(Exception):
    pass


class Playback(BaseChatModel):
    """A model that gives these replies in order: a script, or a recording. After them, it repeats the last result."""

    replies: list[Turn]

    @property
    def _llm_type(self) -> str:
        return "playback"

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        step = sum(isinstance(message, AIMessage) for message in messages)
        turn = self.replies[step] if step < len(self.replies) else Turn(role="assistant", text=messages[-1].text)
        calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in turn.calls]
        valid = [call for call in calls if isinstance(call["args"], dict)]
        broken = [call | {"args": str(call["args"])} for call in calls if call not in valid]
        return ChatResult(generations=[ChatGeneration(message=AIMessage(turn.text, tool_calls=valid, invalid_tool_calls=broken))])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return self._generate(messages)


def is_chat_model(value: object) -> bool:
    return isinstance(value, BaseChatModel)


async def adapt(tool: Any, client: Any) -> BaseTool:
    return await bridge.convert(tool, client, _send)


def as_offered(tool: BaseTool) -> dict[str, Any]:
    """Its name, description and parameters, as LangChain sends them to an OpenAI-compatible endpoint."""
    function: dict[str, Any] = convert_to_openai_tool(tool)["function"]
    return function


def fixed_tool(name: str, description: str, schema: dict[str, Any], result: str) -> BaseTool:
    """A tool of our own, with no server behind it. Its result is a list of blocks, as the adapter's are."""

    async def give(**_: Any) -> list[dict[str, str]]:
        return [{"type": "text", "text": result}]

    return StructuredTool(name=name, description=description, args_schema=schema, coroutine=give)


async def run_agent(
    model: Any, tools: Sequence[BaseTool], prompt: str, dispatch: Dispatch | None, *, system: str | None = None, max_steps: int
) -> Transcript:
    watch = _Watch(dispatch, max_steps)
    transcript, began = watch.transcript, time.monotonic()
    transcript.turns += [Turn(role="system", text=system)] if system else []
    transcript.turns.append(Turn(role="user", text=prompt))
    agent = create_agent(model, tools, system_prompt=system or None, middleware=[watch])
    try:
        with tracing_context(enabled=False):
            await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]}, {"recursion_limit": 2 * max_steps + 5})
    except _Ended:
        pass
    transcript.seconds = time.monotonic() - began
    if watch.interruption:
        raise watch.interruption
    return transcript


async def takes_plain_results(model: Any, tools: Sequence[BaseTool], refused: Transcript) -> bool:
    """Whether the model answers the request that it refused, with one word in place of each result. No tool is called."""
    word = {"content": [{"type": "text", "text": "Done."}]}
    plain = [one.model_copy(update=word) if isinstance(one, ToolMessage) else one for one in refused.refused_messages]
    try:
        with tracing_context(enabled=False):
            await model.bind_tools(tools).ainvoke(plain)
    except Exception:
        return False
    return True


async def _send(arguments: dict[str, Any], call: Work) -> Any:
    watch, use = _in_progress.get()
    use.passed_on = arguments
    try:
        use.attempt = await watch.dispatch(use, call) if watch.dispatch and not watch.interruption else None
    except Exception as error:
        # Kept from the adapter, which would take it for the server's.
        watch.interruption = error
    if use.attempt is None:
        raise _Withheld
    if use.attempt.error:
        raise use.attempt.error
    return use.attempt.value


class _Watch(AgentMiddleware):
    def __init__(self, dispatch: Dispatch | None, max_steps: int) -> None:
        self.dispatch, self.transcript = dispatch, Transcript()
        self.interruption: Exception | None = None
        self._steps_left = max_steps
        self._latest: list[Use] = []
        """The calls of the last reply."""

    async def awrap_model_call(self, request: Any, handler: Any) -> Any:
        self._note_results(request.messages)
        if self.interruption or not self._steps_left or any(use.crash or use.blocks is None for use in self._latest):
            raise _Ended
        self._steps_left -= 1
        try:
            response = await handler(request)
        except Exception as error:
            self.transcript.refusal = error
            self.transcript.refused_messages = [*filter(None, [request.system_message]), *request.messages]
            raise _Ended from None
        self._note_reply(next(message for message in response.result if isinstance(message, AIMessage)))
        return response

    async def awrap_tool_call(self, request: Any, handler: Any) -> Any:
        call = request.tool_call
        use = next(use for use in self._latest if (use.id, use.name, use.arguments) == (call["id"], call["name"], call["args"]))
        _in_progress.set((self, use))
        try:
            return await handler(request)
        except _Withheld:
            words = NOT_RUN
        except Exception as error:
            use.crash, words = error, ""
        return ToolMessage(words, tool_call_id=use.id, name=use.name, status="error")

    def _note_reply(self, reply: AIMessage) -> None:
        transcript = self.transcript
        for at, call in enumerate(reply.tool_calls):
            # Some endpoints give no ids, or the same one each time. LangChain then takes the call for answered.
            if not call["id"] or any(call["id"] == other["id"] for other in reply.tool_calls[:at]) or self._is_taken(call["id"]):
                call["id"] = f"call_{len(transcript.uses) + at + 1}_{call['id'] or ''}".rstrip("_")
        asked = [*reply.tool_calls, *reply.invalid_tool_calls]
        self._latest = [Use(call["id"] or "", call["name"] or "", call["args"]) for call in asked]
        transcript.uses += self._latest
        calls = [ToolCallRecord(id=use.id, name=use.name, arguments=use.arguments) for use in self._latest]
        transcript.turns.append(Turn(role="assistant", text=str(reply.text), calls=calls))
        transcript.answer = None if asked else without_reasoning(reply.text)
        endings = [str(reply.response_metadata.get(key)).lower() for key in _ENDINGS]
        transcript.was_cut |= "length" in endings or "max_tokens" in endings
        transcript.withheld = next(filter(_WITHHELD.search, endings), transcript.withheld)
        if usage := reply.usage_metadata:
            transcript.prompt_tokens.append(usage["input_tokens"])
            transcript.output_tokens += usage["output_tokens"]

    def _is_taken(self, id: str) -> bool:
        return any(use.id == id for use in self.transcript.uses)

    def _note_results(self, messages: list[BaseMessage]) -> None:
        results = {message.tool_call_id: message for message in messages if isinstance(message, ToolMessage)}
        for use in self._latest:
            if (message := results.get(use.id)) and not use.crash:
                parts = message.content if isinstance(message.content, list) else [message.content]
                use.blocks = [part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts]
                use.is_error = message.status == "error"
                others = [
                    f"[{block.get('type')}: {json.dumps(block.get('mime_type'))}]" for block in use.blocks if "text" not in block
                ]
                text = "\n".join(filter(None, [use.shown, *others]))
                self.transcript.turns.append(Turn(role="tool", text=text, call_id=use.id, is_error=use.is_error))

"""A reasoning model wants its own fields back with each tool's result, and ChatOpenAI drops all that OpenAI does not have."""

import re
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatResult
from langchain_openai import ChatOpenAI

# DeepSeek's reasoning_content, OpenRouter's reasoning_details, and the extra_content that holds Gemini's thought_signature.
_OWN_FIELD = re.compile("reasoning|think|thought|encrypted|^extra_content$|^provider_specific_fields$")
_KEPT = "mcp_layers_own_fields"
"""A key of the message's additional_kwargs: the fields of the message, and then those of each of its calls."""


class KeepsReasoning(ChatOpenAI):
    def _create_chat_result(self, response: Any, generation_info: Any = None) -> ChatResult:
        result = super()._create_chat_result(response, generation_info)
        said = response.model_dump(warnings=False)["choices"]
        for generation, choice in zip(result.generations, said, strict=True):
            kept = [
                {name: value for name, value in part.items() if _OWN_FIELD.search(name) and value is not None}
                for part in _with_its_calls(choice["message"])
            ]
            if any(kept):
                generation.message.additional_kwargs[_KEPT] = kept
        return result

    def _get_request_payload(self, input_: Any, **options: Any) -> dict[str, Any]:
        payload = super()._get_request_payload(input_, **options)
        for message, sent in zip(input_, payload.get("messages", ()), strict=False):
            for part, fields in zip(_with_its_calls(sent), message.additional_kwargs.get(_KEPT, ()), strict=False):
                part.update(fields)
        return payload

    async def _agenerate(self, messages: list[BaseMessage], *arguments: Any, **options: Any) -> ChatResult:
        try:
            return await super()._agenerate(messages, *arguments, **options)
        except Exception as refusal:
            sent_some = any(_KEPT in message.additional_kwargs for message in messages)
            if not sent_some or getattr(refusal, "status_code", None) not in (400, 422):
                raise
            # Some endpoints refuse the very fields that they send.
            try:
                return await super()._agenerate(list(map(_bare, messages)), *arguments, **options)
            except Exception:
                raise refusal from None


def _with_its_calls(message: dict[str, Any]) -> list[dict[str, Any]]:
    return [message, *(message.get("tool_calls") or ())]


def _bare(message: BaseMessage) -> BaseMessage:
    return message.model_copy(update={"additional_kwargs": {}}) if isinstance(message, AIMessage) else message

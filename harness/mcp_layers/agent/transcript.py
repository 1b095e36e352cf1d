"""What happened in one run of the agent, as plain data."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.clients.base import Attempt
from mcp_layers.clients.exchange import Exchange
from mcp_layers.model.problem import clip
from mcp_layers.model.result import ToolCallRecord, Turn

SHOWN_LIMIT = 4000


@dataclass(eq=False)
class Use:
    """A tool call that the model asked for, on its way to the server and back."""

    id: str
    name: str
    arguments: Any
    """The text that the model wrote, if it is not a JSON object."""
    passed_on: dict[str, Any] | None = None
    """The arguments as they left the adapter. None if the call never got that far."""
    attempt: Attempt | None = None
    """None if the call was not sent."""
    blocks: list[dict[str, Any]] | None = None
    """What the model was shown under this id, as LangChain's content blocks."""
    is_error: bool = False
    crash: Exception | None = None
    """What the adapter raised, which ends a real agent's run."""
    recorded: str | None = None
    """In a replay, the result that the model was shown when it was recorded, if that was another."""

    @property
    def exchange(self) -> Exchange | None:
        return self.attempt.last("tools/call") if self.attempt else None

    @property
    def shown(self) -> str:
        return "\n".join(str(block.get("text", "")) for block in self.blocks or () if block.get("type") == "text")


@dataclass(eq=False)
class Transcript:
    turns: list[Turn] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    answer: str | None = None
    """The model's last words, without its reasoning. None if it never stopped calling tools."""
    refusal: Exception | None = None
    """What the model's endpoint raised."""
    refused_messages: list[Any] = field(default_factory=list)
    """LangChain's messages of that request."""
    was_cut: bool = False
    """A reply ended at the limit on tokens."""
    withheld: str = ""
    """The endpoint's own word for why it gave no reply, or only a part: a filter, a refusal or a failure."""
    prompt_tokens: list[int] = field(default_factory=list)
    """For each reply, as the endpoint counted them."""
    output_tokens: int = 0
    seconds: float = 0

    @property
    def conversation(self) -> list[Turn]:
        """For a report."""
        return [turn.model_copy(update={"text": clip(turn.text, SHOWN_LIMIT)}) for turn in self.turns]


def calling(*calls: tuple[str, dict[str, Any]], first: int = 1) -> Turn:
    """A scripted model's reply."""
    records = [ToolCallRecord(id=f"call_{at}", name=name, arguments=given) for at, (name, given) in enumerate(calls, first)]
    return Turn(role="assistant", calls=records)


def without_reasoning(text: str) -> str:
    """Some templates leave out the opening tag, and a reply that is cut off has no closing one."""
    return re.sub(r"(?s)^.*</think(?:ing)?>|<think(?:ing)?>.*", "", text).strip()


def estimated_tokens(value: Any) -> int:
    """Four bytes a token. Every provider counts in its own way, and their tokenisers have to be downloaded."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return round(len(text.encode("utf-8", "replace")) / 4)

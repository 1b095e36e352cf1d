"""What a server asks of its API, and what the stand-in answers."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from mcp_layers.model.problem import clip
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.reply import parse
from mcp_layers.model.result import UpstreamRecord

Source = Literal["route", "recording", "real API", "condition", "made up"]


@dataclass(frozen=True)
class UpstreamReply:
    source: Source
    status: int | None
    """None resets the connection before any byte."""
    body: bytes = b""
    headers: list[tuple[str, str]] = field(default_factory=list)


MADE_UP = UpstreamReply("made up", 200, b"{}", [("Content-Type", "application/json")])


@dataclass(eq=False)
class UpstreamRequest:
    """One HTTP request that the server has made."""

    method: str
    url: str
    """As it was sent, with its escapes."""
    headers: dict[str, str] = field(default_factory=dict)
    """Their names are in lower case."""
    body: bytes = b""
    names_its_host: bool = True
    """False if it was sent to {upstream}, and the target does not say which address that stands for."""
    started: float = 0
    """When it came, by `time.monotonic`."""
    reply: UpstreamReply = MADE_UP

    @property
    def text(self) -> str:
        return self.body.decode("utf-8", "replace")

    def json(self) -> Any:
        return json.loads(self.body)

    @property
    def got_a_made_up_reply(self) -> bool:
        return self.reply.source == "made up"

    def record(self) -> UpstreamRecord:
        """A server may get a token from its API, of which the run's own redactor has never heard. So that is masked here."""
        record = UpstreamRecord(
            request=clip(str(self), 2000),
            body=clip(self.text, 2000),
            status=self.reply.status,
            reply=clip(self.reply.body[:8000].decode("utf-8", "replace"), 2000),
            source=self.reply.source,
        )
        redactor = Redactor()
        redactor.learn_data([record.request, record.body, record.reply, parse(record.body), parse(record.reply)])
        return redactor.record(record)

    def __str__(self) -> str:
        return f"{self.method} {self.url}"

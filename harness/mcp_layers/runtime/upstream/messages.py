"""What a server asks of its API, and what the stand-in answers."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from mcp_layers.model.problem import clip
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.reply import parse
from mcp_layers.model.result import UpstreamRecord
from mcp_layers.model.secrets import SCHEME, is_secret_field

Source = Literal["route", "recording", "real API", "condition", "made up"]
_NO_VALUE = "undefined|null|None|nil"
"""What a program writes into a text in place of a value that it lacks."""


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
    def credentials(self) -> list[str]:
        """The headers that carry a secret, without that secret, as in `authorization: Bearer`."""
        found = []
        for name, value in sorted(self.headers.items()):
            scheme = re.match(SCHEME, f"{value} ")
            secret = value[scheme.end() :] if scheme else value
            if is_secret_field(name, value) and secret and not re.fullmatch(_NO_VALUE, secret):
                found.append(f"{name}: {scheme[0].strip().capitalize()}" if scheme else name)
        return found

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def is_a_form(self) -> bool:
        """Some clients give JSON this type too, if they are told no other."""
        return self.media_type == "application/x-www-form-urlencoded" and not self.text.startswith(("{", "["))

    @property
    def has_a_gap_in_its_path(self) -> bool:
        return any(re.fullmatch(_NO_VALUE, part) for part in urlsplit(self.url).path.split("/"))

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

"""One message that a client sent, with everything that came back for it."""

import asyncio
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from mcp_layers.clients.frames import Frame
from mcp_layers.model.modern import CAPABILITIES
from mcp_layers.model.problem import clip, show
from mcp_layers.model.reply import written
from mcp_layers.model.result import Evidence, ExchangeRecord, HttpRecord
from mcp_layers.model.settings import Transport
from mcp_layers.model.shape_only import shape_of_result, without_words, words_in_malformed, words_in_result, words_of
from mcp_layers.runtime.log import Log

Failure = Literal["timeout", "closed", "limit"]

EVENT_STREAM = "text/event-stream"
_LOG_CHARACTERS = 4000

# It follows a stack trace that would fill the summary.
_MOST_SEARCHED = 1_000_000
_JAVA_MESSAGE = re.compile(rb'"message":("(?:[^"\\]|\\.){1,400}")')


class Refusal(Enum):
    """Why a request was turned away before any tool saw it. Each value completes "the status means …"."""

    CREDENTIALS = "refused credentials"
    RATE_LIMIT = "a rate limit"
    FORM = "a limit on the size or the form of requests"
    BUSY = "a server or gateway that is not available"
    GATEWAY = "a gateway's error"
    SESSION_OUTLIVED = "a session that ended with its token"


_REFUSALS = {
    **dict.fromkeys((401, 403, 407), Refusal.CREDENTIALS),
    429: Refusal.RATE_LIMIT,
    **dict.fromkeys((411, 413, 417, 431), Refusal.FORM),
    503: Refusal.BUSY,
    **dict.fromkeys((502, 504), Refusal.GATEWAY),
}


@dataclass(eq=False)
class Http:
    method: str
    url: str
    headers: dict[str, str]
    status: int | None = None
    reply_headers: Mapping[str, str] = field(default_factory=dict)
    """Names are in lower case."""
    body: bytes = b""
    """Empty for an event stream, whose messages are the exchange's frames."""
    events: list[Any] = field(default_factory=list)
    """The first few httpx2.ServerSentEvent of a stream."""
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the status has come."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the server has ended the body or the stream."""
    rate_limit: str = ""
    """Why a 429 was not waited out."""
    logs_in: bool = False
    """It has the login's token, or would if there were one. A 401 then renews that."""
    outlived: bool = False
    """The server has tied the session to a token that has been renewed since, and so has not looked at this request."""
    unreached: bool = False
    """No connection could be made, so the server never got the request."""
    untrusted: bool = False
    """The server's certificate is not from an authority that this machine trusts."""

    @property
    def media_type(self) -> str:
        return self.reply_headers.get("content-type", "").partition(";")[0].strip().lower()

    @property
    def ok(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def event_fields(self) -> list[str]:
        """The lines of a stream that are in no message, if one of them is a `retry:`, which not every client can read."""
        if all(event.retry is None for event in self.events):
            return []
        fields = [(name, getattr(event, name)) for event in self.events for name in ("id", "retry")]
        return [clip(f"{name}: {value}", 200) for name, value in fields if value not in (None, "")]

    @property
    def is_stream(self) -> bool:
        return self.ok and self.media_type == EVENT_STREAM


@dataclass(eq=False)
class SessionFacts:
    """What is known of one client's session."""

    transport: Transport
    log: Log
    revision: str
    client: str
    """`wire` for our own, `sdk` for FastMCP's, and `witness` for an SDK in another process."""
    client_capabilities: dict[str, Any] = field(default_factory=dict)
    server_capabilities: dict[str, Any] = field(default_factory=dict)
    opening: list["Exchange"] = field(default_factory=list)
    spoiled: bool = False
    """It is given over to illegal input, so nothing that follows counts as legal."""
    latest: "Exchange | None" = None
    """The last message sent."""
    cancelled: set[str] = field(default_factory=set)

    def has_cancelled(self, id: Any) -> bool:
        return id is not None and loose_id(id) in self.cancelled


@dataclass(eq=False)
class Exchange:
    conversation: SessionFacts
    revision: str
    item: str
    """The id of the pytest item that was running."""
    body: bytes = b""
    sent: Any = None
    """The parsed body. None for a GET or DELETE, for bytes that are not JSON, and when the server spoke unasked."""
    legal: bool = True
    """False for input that a client may not send. Whatever follows from it is a warning at most."""
    http: Http | None = None
    frames: list[Frame] = field(default_factory=list)
    """All that the server sent while this was the latest message, or on its HTTP stream, in order."""
    response: Frame | None = None
    failure: Failure | None = None
    detail: str = ""
    """More about the failure."""
    log_mark: int = 0
    log_end: int | None = None
    weight: int = 0
    started: float = field(default_factory=time.monotonic)
    seconds: float = 0
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the response has come, or none is awaited any longer."""
    outcome: "Exchange | None" = None
    """If this brings a task's result: the call that started the task, with that result as its response."""
    task_failure: str = ""
    """Of a call that started a task: what the server said when that task ended as `failed`."""
    steps: tuple["Exchange", ...] = ()
    """Of such an outcome: the two exchanges that it is made of."""
    cut_off: str = ""
    """If our client hung up on purpose, how much of the request it had sent."""
    may_hold_real_data: bool = False
    """Its record then has only the shape of its result."""
    masked_arguments: Any = None
    """What its record has for its arguments, if some of their values come from such a result."""
    unread: bytes = b""
    """What the server sent to an SDK in another process, which made no message of it."""

    def settle(self, failure: Failure | None = None, detail: str = "") -> None:
        if not self.settled.is_set():
            self.failure, self.detail, self.seconds = failure, detail, time.monotonic() - self.started
            self.settled.set()

    @property
    def message(self) -> dict[str, Any]:
        return self.sent if isinstance(self.sent, dict) else {}

    @property
    def method(self) -> str:
        return str(self.message.get("method", ""))

    @property
    def params(self) -> dict[str, Any]:
        return as_object(self.message.get("params"))

    @property
    def is_request(self) -> bool:
        return "id" in self.message and "method" in self.message

    @property
    def is_notification(self) -> bool:
        return "id" not in self.message and "method" in self.message

    @property
    def subject(self) -> str:
        """The tool, prompt or URI that it is about, else its method."""
        return str(self.params.get("name") or self.params.get("uri") or self.method or (self.http.method if self.http else ""))

    @property
    def title(self) -> str:
        """Such as "tools/call calculate"."""
        return f"{self.method} {self.subject}" if self.method and self.subject != self.method else self.subject or "a message"

    @property
    def reply(self) -> dict[str, Any]:
        return self.response.message if self.response else {}

    @property
    def succeeded(self) -> bool:
        return "result" in self.reply and self.reply.get("error") is None

    @property
    def result(self) -> dict[str, Any]:
        """Empty if there is none, or if it is not an object."""
        return as_object(self.reply.get("result"))

    @property
    def wants_input(self) -> bool:
        """The result only asks the client for something, as from 2026-07-28 on."""
        return self.result.get("resultType") == "input_required"

    @property
    def declared(self) -> dict[str, Any]:
        """The client's capabilities, in a request of 2026-07-28."""
        return as_object(as_object(self.params.get("_meta")).get(CAPABILITIES))

    @property
    def error(self) -> dict[str, Any]:
        return as_object(self.reply.get("error"))

    @property
    def code(self) -> Any:
        return self.error.get("code")

    @property
    def status(self) -> int | None:
        return self.http.status if self.http else None

    @property
    def refusal(self) -> Refusal | None:
        """This is the one place that says what "turned away" means."""
        if self.http and self.http.outlived:
            return Refusal.SESSION_OUTLIVED
        return _REFUSALS.get(self.status or 0)

    @property
    def is_unwelcome(self) -> bool:
        """It was refused for who sent it, how often or how large, and not because anything is broken."""
        return self.refusal in (Refusal.CREDENTIALS, Refusal.RATE_LIMIT, Refusal.FORM)

    @property
    def met_a_limit(self) -> bool:
        """It was refused in a way that a healthy server may choose under load."""
        return self.refusal in (Refusal.RATE_LIMIT, Refusal.FORM, Refusal.BUSY)

    @property
    def is_unheard(self) -> bool:
        """The refusal says nothing about this request, since any other would have got it too."""
        return self.refusal in (Refusal.RATE_LIMIT, Refusal.SESSION_OUTLIVED)

    @property
    def summary(self) -> str:
        """What came back, in a line."""
        if self.error:
            said = f"error {show(self.code)}: {self.error.get('message')}"
            said += f" ({show(self.error['data'], 200)})" if self.error.get("data") else ""
        elif self.response:
            said = self.response.text(400)
        elif self.failure:
            said = self._ending
        elif self.http and self.http.body:
            said = " ".join(self.http.body[:2000].decode("utf-8", "backslashreplace").split())
            if said.startswith('{"cause"') and (found := _JAVA_MESSAGE.search(self.http.body)):
                said = f"a serialised exception: {found[1].decode('utf-8', 'backslashreplace')}"
        else:
            said = self.frames[0].text(400) if self.frames else "no body" if self.http else "no reply"
        plain = self.status is None or (self.response and (self.status == 200 or (self.status == 202 and self.is_request)))
        return clip(said if plain else f"HTTP {self.status}, {said}")

    @property
    def _ending(self) -> str:
        if not self.failure:
            return ""
        words = {"timeout": f"no reply in {self.seconds:.0f} s", "closed": "the connection ended", "limit": "too much"}
        return f"{words[self.failure]}: {self.detail}" if self.detail else words[self.failure]

    @property
    def log(self) -> str:
        """What the server logged from this message to the next. Both travel on their own pipes, so the edges are loose."""
        log = self.conversation.log
        text = log.since(self.log_mark)
        return text[: len(text) - len(log.since(self.log_end))] if self.log_end is not None else text

    def record(self) -> ExchangeRecord:
        shown = self.frames if len(self.frames) <= 10 else [*self.frames[:5], *self.frames[-5:]]
        shape_only = self.may_hold_real_data and self.succeeded and self.result.get("isError") is not True
        if self.unread:
            shown = [Frame(self.unread)]
        elif self.http and self.http.body and not shown:
            shown = [Frame(self.http.body)]
        masked = [self._without_real_data(frame) for frame in shown]
        hidden = frozenset[str]().union(*(words for _, words in masked))
        sent = Frame(self.body).text(20_000)
        if self.masked_arguments:
            sent = show(self.message | {"params": self.params | {"arguments": self.masked_arguments}}, 20_000)
            hidden |= words_of(written(self.params["arguments"])) - words_of(written(self.masked_arguments))
        http = None
        if self.http:
            http = HttpRecord(
                method=self.http.method,
                url=self.http.url,
                headers=self.http.headers,
                status=self.http.status,
                reply_headers=dict(self.http.reply_headers),
                event_fields=self.http.event_fields,
            )
        return ExchangeRecord(
            client=self.conversation.client,
            transport=self.conversation.transport,
            revision=self.revision,
            sent=sent,
            received=[text for text, _ in masked],
            http=http,
            started=round(self.started, 6),
            seconds=round(self.seconds, 4),
            ending=clip(self._ending),
            cut_off=self.cut_off,
            shape_only=shape_only,
            hidden_words=hidden - words_of(self.subject),
        )

    def _without_real_data(self, frame: Frame) -> tuple[str, frozenset[str]]:
        """Return the frame as it may be shown, and the words that have been left out. Only an error is shown whole."""
        message, result = frame.message, frame.message.get("result")
        is_refused = self.http is not None and not self.http.ok
        is_an_error = as_object(result).get("isError") is True or (result is None and (message.get("error") or is_refused))
        if not self.may_hold_real_data or is_an_error:
            return frame.text(4000), frozenset()
        key = "params" if "method" in message else "result"
        if key in message and message.keys() <= {"jsonrpc", "id", "method", key}:
            return show(message | {key: shape_of_result(message[key])}, 4000), words_in_result(message[key])
        words = words_in_malformed(frame.text(_MOST_SEARCHED), frame.value)
        return without_words(frame.text(4000), words), words


async def comes(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
    return event.is_set()


def loose_id(id: Any) -> str:
    """Pairs "1" and 1.0 with 1. A check reports the changed id, which a time-out would only hint at."""
    return str(int(id)) if isinstance(id, float) and id.is_integer() else str(id)


def as_object(value: Any) -> dict[str, Any]:
    """Servers send anything anywhere. One check reports that, and the others read past it."""
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[dict[str, Any]]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def evidence(*exchanges: Exchange, steps: Mapping[Exchange, str] | None = None) -> Evidence:
    """These exchanges in the order in which they were sent, with the opening and the log of the one that is named last.

    `steps` names the part that an exchange plays, such as "alone" or "fails".
    """
    names = {part: name for exchange, name in (steps or {}).items() for part in exchange.steps or [exchange]}
    exchanges = tuple(part for exchange in exchanges for part in exchange.steps or [exchange])
    last = exchanges[-1]
    opening = [exchange.record() for exchange in last.conversation.opening if exchange not in exchanges]
    records: list[ExchangeRecord] = []
    logs: list[Log] = []
    for exchange in sorted(exchanges, key=lambda exchange: exchange.started):
        records.append(exchange.record())
        records[-1].step = names.get(exchange, "")
        # Each process of a server has a log of its own.
        records[-1].on_a_new_server = bool(logs) and exchange.conversation.log not in logs
        logs.append(exchange.conversation.log)
    return Evidence(opening=opening, exchanges=records, log=last_lines(last.log))


def last_lines(log: str) -> str:
    """Return the end of a log, from the start of a line unless one line fills it."""
    end = log[-_LOG_CHARACTERS:]
    if len(log) > _LOG_CHARACTERS and "\n" in end.rstrip():
        end = end.partition("\n")[2]
    return clip(end, _LOG_CHARACTERS)

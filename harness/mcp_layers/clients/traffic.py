"""Records what every client and the server say to each other, and pairs each response with its request."""

import contextlib
from collections.abc import Callable

from mcp_layers.clients import limits
from mcp_layers.clients.exchange import Exchange, Failure, Http, SessionFacts, as_object, loose_id
from mcp_layers.clients.frames import Frame, parse
from mcp_layers.clients.outcomes import outcome_of
from mcp_layers.clients.throttle import Throttle
from mcp_layers.model import tasks
from mcp_layers.model.modern import VERSION
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Transport
from mcp_layers.runtime.log import Log

_HELD_BYTES = 32 * 2**20


class Traffic:
    """A target's exchanges, held until they have been watched."""

    def __init__(self) -> None:
        self.item = ""
        self.throttle = Throttle()
        self.when_full: Callable[[], object] = self.take
        self.taps: list[Callable[[Exchange], None]] = []
        """Each is told of every new exchange, at the moment that it is sent."""
        self.served_with: dict[str, str] = {}
        """For each session id, the token of its last request that succeeded."""
        self.sessions_end_with_tokens = False
        """The server has been seen to end a session because its token was renewed."""
        self.response_taps: list[Callable[[Exchange], None]] = []
        """Each is told of every response, at the moment that it comes. For a task, that is when its result comes."""
        self._held: dict[Exchange, Conversation] = {}
        self._weight = 0

    def add(self, exchange: Exchange, conversation: "Conversation") -> None:
        if self._weight > _HELD_BYTES:
            self.when_full()
        self._held[exchange] = conversation
        for tap in self.taps:
            tap(exchange)

    def drop(self, conversation: "Conversation") -> None:
        """Forget an attempt to reach a server that was not up yet."""
        self._held = {exchange: owner for exchange, owner in self._held.items() if owner is not conversation}

    def withhold(self, exchange: Exchange) -> None:
        """Whoever sent it judges it alone."""
        if owner := self._held.pop(exchange, None):
            owner.forget(exchange)

    def grew(self, weight: int) -> None:
        self._weight += weight

    def take(self) -> list[Exchange]:
        """Hand over the settled exchanges. What the server says later goes to new ones."""
        taken = [exchange for exchange in self._held if exchange.settled.is_set()]
        self._weight = 0
        for exchange in taken:
            self._held.pop(exchange).forget(exchange)
        return taken


class Conversation(SessionFacts):
    """One client's session. Any client can be recorded: tell `sent` and `received` the bytes as they pass."""

    def __init__(self, traffic: Traffic, transport: Transport, log: Log, revision: str, client: str) -> None:
        super().__init__(transport, log, revision, client)
        self.traffic = traffic
        self._open: list[Exchange] = []
        """Those that a frame can still be filed under."""
        self._waiting: dict[str, Exchange] = {}
        self._unconfirmed: list[Exchange] = []
        """Messages that should get no answer, and after which no later request has been answered."""
        self._tasks: dict[str, Exchange] = {}
        """The call that started each task whose result has not come."""

    def sent(self, body: bytes, *, legal: bool = True, http: Http | None = None) -> Exchange:
        legal = legal and not self.spoiled
        exchange = Exchange(self, self.revision, self.traffic.item, body, legal=legal, http=http, log_mark=self.log.mark())
        with contextlib.suppress(limits.LimitHit):
            exchange.sent = parse(body).value
        meta = as_object(exchange.params.get("_meta"))
        if meta.get(VERSION) == MODERN:
            exchange.revision = self.revision = MODERN
            self.client_capabilities = exchange.declared
        if exchange.method == "initialize":
            exchange.revision = self.revision = str(exchange.params.get("protocolVersion"))
            self.client_capabilities = as_object(exchange.params.get("capabilities"))
        if exchange.method in ("initialize", "notifications/initialized") and len(self.opening) < 3:
            self.opening.append(exchange)
        if exchange.method == "notifications/cancelled":
            self.cancelled.add(loose_id(exchange.params.get("requestId")))
        if exchange.is_request:
            self._waiting[loose_id(exchange.message["id"])] = exchange
        elif body:
            self._unconfirmed.append(exchange)
        if self.latest and self.latest.settled.is_set():
            self.latest.log_end = exchange.log_mark
        self.latest = exchange
        self._hold(exchange)
        return exchange

    def received(self, raw: bytes | Frame, on: Exchange | None = None) -> Frame:
        """File a frame: under `on` if it came on that POST's own response. Raise LimitHit if it is one too many."""
        frame = raw if isinstance(raw, Frame) else parse(raw)
        exchange = on or self._owner(frame)
        exchange.frames.append(frame)
        exchange.weight += frame.weight
        self.traffic.grew(frame.weight)
        if frame.is_response and exchange.response is None and (on or exchange.body) and not self._is_stray(frame, exchange, on):
            self._respond(exchange, frame)
        elif len(exchange.frames) > limits.MESSAGES_PER_REQUEST:
            raise limits.LimitHit(f"more than the limit of {limits.MESSAGES_PER_REQUEST:,} messages for one request")
        elif exchange.weight > limits.BYTES_PER_REQUEST:
            raise limits.LimitHit(f"more than the limit of {limits.BYTES_PER_REQUEST // 2**20} MiB for one request")
        return frame

    def ended(self, failure: Failure, detail: str = "") -> None:
        """The connection is gone, so nothing more will be answered."""
        for exchange in self._waiting.values():
            exchange.settle(failure, detail)

    def forget(self, exchange: Exchange) -> None:
        for holder in (self._open, self._unconfirmed):
            if exchange in holder:
                holder.remove(exchange)

    def forget_abandoned(self) -> None:
        """Stop keeping the requests that we gave up on, whose responses could otherwise still be paired with them."""
        self._waiting = {id: exchange for id, exchange in self._waiting.items() if not exchange.settled.is_set()}

    def _hold(self, exchange: Exchange) -> None:
        self.traffic.add(exchange, self)
        self._open = [*(held for held in self._open if not held.settled.is_set()), exchange]

    def _owner(self, frame: Frame) -> Exchange:
        """On a stream that all messages share, the exchange that a frame belongs to."""
        if frame.is_response:
            if owner := self._waiting.get(loose_id(frame.message.get("id"))):
                return owner
            if frame.message.get("id") is None:
                unanswered = [*self._unconfirmed, *(held for held in self._open if not held.settled.is_set())]
                # Illegal input is the likeliest to be answered without an id.
                unanswered.sort(key=lambda exchange: exchange.legal)
                if owner := next((exchange for exchange in unanswered if exchange.response is None), None):
                    return owner
        if (token := as_object(frame.message.get("params")).get("progressToken")) is not None:
            for exchange in self._open:
                if as_object(exchange.params.get("_meta")).get("progressToken") == token:
                    return exchange
        if not self._open:
            unasked = Exchange(self, self.revision, self.traffic.item, legal=not self.spoiled, log_mark=self.log.mark())
            unasked.settle()
            self._hold(unasked)
        return self._open[-1]

    @staticmethod
    def _is_stray(frame: Frame, exchange: Exchange, on: Exchange | None) -> bool:
        given = frame.message.get("id")
        return not on and given is not None and loose_id(given) != loose_id(exchange.message.get("id"))

    def _respond(self, exchange: Exchange, frame: Frame) -> None:
        exchange.response = frame
        if exchange.is_request:
            self._waiting.pop(loose_id(exchange.message["id"]), None)
            self._unconfirmed = [later for later in self._unconfirmed if later.started > exchange.started]
        if exchange.method in ("initialize", "server/discover") and exchange.succeeded:
            self.server_capabilities = as_object(exchange.result.get("capabilities"))
            if exchange.method == "initialize" and isinstance(agreed := exchange.result.get("protocolVersion"), str):
                exchange.revision = self.revision = agreed
        exchange.settle()
        self._follow_task(exchange)
        for tap in self.traffic.response_taps:
            tap(exchange.outcome or exchange)

    def _follow_task(self, exchange: Exchange) -> None:
        created = tasks.created(exchange.result) if exchange.method == "tools/call" else None
        id, state = (created["taskId"], created) if created else (str(exchange.params.get("taskId")), exchange.result)
        if created:
            self._tasks[id] = exchange
        call = self._tasks.get(id)
        if call is None:
            return
        if state.get("status") == "failed":
            call.task_failure = f"The task ended as failed. {state.get('statusMessage') or ''}".strip()
        exchange.outcome = outcome_of(call, exchange)
        if exchange.outcome:
            del self._tasks[id]

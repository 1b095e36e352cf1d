"""What every client is given, and what it can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.traffic import Traffic
from mcp_layers.model.problem import clip
from mcp_layers.model.settings import Target, Transport
from mcp_layers.runtime.backend import Server

LISTS = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
"""The key of each list's entries."""


@dataclass(frozen=True)
class Endpoint:
    """One server, as a client reaches it."""

    server: Server
    transport: Transport
    url: str
    """Empty on stdio, where the server has the two streams."""
    credentials: Mapping[str, str]
    """Headers for the origin of `url`, and for no other."""
    settings: Target
    traffic: Traffic
    """Where to record what is said."""
    admit: Callable[[str, dict[str, Any]], None]
    """To be given the method and params of a request before it is sent. It raises if the request may not be."""
    require_heard: Callable[[Exchange], None]
    """To be given a settled exchange before anything is made of it. It raises if the server has not looked at the request."""


class Unusable(Exception):
    """This machine cannot run the client, so the server is not to blame. Its text says what to install."""


class Raised(Exception):
    """An exception of a client in another process. Its text has the original's name and message."""

    def __init__(self, text: str, trace: str = "") -> None:
        super().__init__(" ".join(text.split()))
        self.trace = trace


@dataclass(eq=False)
class Attempt:
    """What became of one thing that a client was asked to do."""

    value: Any = None
    """What the client made of the result."""
    error: Exception | None = None
    """The client's own exception. A TimeoutError if it did not return."""
    requests: list[Exchange] = field(default_factory=list)
    """What the client asked the server meanwhile."""

    def last(self, method: str) -> Exchange | None:
        made = (exchange.outcome or exchange for exchange in reversed(self.requests))
        return next((exchange for exchange in made if exchange.method == method), None)

    @property
    def timed_out(self) -> bool:
        return isinstance(self.error, TimeoutError)


class Client(ABC):
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.server, self.settings = endpoint, endpoint.server, endpoint.settings

    @abstractmethod
    async def ask(self, method: str, params: dict[str, Any] | None, timeout: float) -> Attempt:
        """Make a request as this client's users do. An SDK reads a list to its end, and its value is the entries, as JSON."""

    @property
    @abstractmethod
    def is_up(self) -> bool:
        """Whether it is still connected."""

    @abstractmethod
    async def close(self) -> None: ...


class SdkClient(Client):
    """Somebody else's client, which does the handshake in its own way."""

    @abstractmethod
    async def connect(self) -> Attempt:
        """On stdio, the server has only just been launched. Raise Unusable."""


def told(error: BaseException) -> str:
    """An exception in a line, without the groups that an SDK wraps it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = str(error) if isinstance(error, Raised) else f"{type(error).__name__}: {error}"
    return clip(" ".join(text.split()).removesuffix(":"))

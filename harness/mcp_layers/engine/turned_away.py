"""What follows when something in front of the tools refuses a request, which then says nothing about the tools."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_layers.clients.exchange import Exchange, Refusal, evidence
from mcp_layers.clients.oauth.login import Login
from mcp_layers.engine.registry import rule
from mcp_layers.model.problem import Found, NotApplicable, Problem
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Rank

RATE_LIMIT = rule(
    "http.rate-limit-ends",
    "A rate limit can be waited out, so that the server can be judged.",
    rank=Rank.CONNECTION,
    transports={"http", "sse"},
    blames_server=False,
)

_BUSY = re.compile(r"(?i)rate.?limit|too many|\bbusy\b|try again|quota|throttl")


class TurnedAway(Found):
    """A problem that comes from a refusal, which `unasked` may excuse."""

    def __init__(self, problem: Problem, exchange: Exchange) -> None:
        super().__init__(problem)
        self.exchange = exchange


class NotWelcome(NotApplicable):
    """A limit or a lack of rights stopped a request that the user did not ask for, which is no fault."""

    def __init__(self, exchange: Exchange) -> None:
        super().__init__(f"the server turned a request away with HTTP {exchange.status}")
        self.exchange = exchange


class SessionOutlived(NotApplicable):
    """The server has tied a session to a token that has been renewed since, which is no fault."""

    def __init__(self) -> None:
        super().__init__("its session ended when the token was renewed")


def ending_for(problem: Problem, exchange: Exchange) -> Found:
    """Return the exception that ends a check whose request has this problem."""
    return TurnedAway(problem, exchange) if exchange.refusal else Found(problem)


def raise_if_unheard(exchange: Exchange, login: Login | None) -> None:
    """End the check if the server has not looked at a request, before a rule can take the refusal for its answer."""
    if exchange.refusal is Refusal.SESSION_OUTLIVED:
        raise SessionOutlived
    limited = rate_limited(exchange)
    if limited:
        raise TurnedAway(limited, exchange)
    if login and login.failure and exchange.status == 401:
        raise Found(login.failure.problem)


@contextmanager
def unasked() -> Iterator[None]:
    """Put this around requests that the user did not declare, or not so often. It raises NotWelcome for a refusal."""
    try:
        yield
    except TurnedAway as turned_away:
        if turned_away.exchange.is_unwelcome:
            raise NotWelcome(turned_away.exchange) from None
        raise


def rate_limited(exchange: Exchange) -> Problem | None:
    if not (exchange.http and exchange.http.rate_limit):
        return None
    actual = f"{exchange.title} got {exchange.summary}"
    if "retry-after" in exchange.http.reply_headers:
        actual += f", with Retry-After: {exchange.http.reply_headers['retry-after']}"
    return Problem(
        check=RATE_LIMIT,
        message=f"the server's rate limit (HTTP 429) stops the checks: {exchange.http.rate_limit}",
        actual=actual,
        hint="Raise the limit for this client, or test a copy of the server that has none.",
        evidence=evidence(exchange),
    )


def sounds_busy(reply: Reply) -> bool:
    """A limit inside the server has no status. Words prove nothing, so they only ever lower a finding's severity."""
    return bool(_BUSY.search(reply.text[:600]))

"""Progress is reported only for a request that asked for it, while it runs, and it goes forward."""

import itertools
import json
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from mcp_layers.clients.exchange import Exchange, SessionFacts, as_object
from mcp_layers.clients.frames import Frame
from mcp_layers.engine.registry import watch
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Problem, require, show

_HINT = (
    "Report progress only with the request's own _meta.progressToken, and before the response. Clients log an error otherwise."
)


def _token(exchange: Exchange) -> Any:
    return as_object(exchange.params.get("_meta")).get("progressToken")


def _reports(frames: list[Frame]) -> list[dict[str, Any]]:
    return [as_object(frame.message.get("params")) for frame in frames if frame.message.get("method") == "notifications/progress"]


@per_target
def _tokens_by_client(target: TargetView) -> WeakKeyDictionary[SessionFacts, dict[str, tuple[str, bool]]]:
    """For each token: what it was sent with, and whether that has been seen to end."""
    return WeakKeyDictionary()


@watch("progress.token-live", severity="warning", spec="basic/patterns/progress#behavior-requirements")
def token_live(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Progress is reported only with the token of a request that is still running."""
    by_client = _tokens_by_client(target)
    given = by_client.setdefault(exchange.conversation, {})
    own = json.dumps(_token(exchange))
    # Over HTTP, progress on the GET stream can be overtaken by the response. A task goes on after its response.
    ends = exchange.conversation.transport != "http" and not exchange.failure and "task" not in exchange.result
    if _token(exchange) is not None:
        given[own] = exchange.subject, False
    if not _reports(exchange.frames) and exchange.response and own in given:
        given[own] = exchange.subject, ends
    require(_reports(exchange.frames))
    for frame in exchange.frames:
        if frame is exchange.response and own in given:
            given[own] = exchange.subject, ends
        for report in _reports([frame]):
            token = report.get("progressToken")
            if json.dumps(token) not in given:
                message = f"during {exchange.title}, the server reports progress for a token that no request had"
                yield Problem(subject=exchange.subject, message=message, expected=own, actual=show(report), hint=_HINT)
            elif (request := given[json.dumps(token)])[1]:
                message = f"the server reports progress for {request[0]} after it has answered"
                yield Problem(subject=request[0], message=message, actual=show(report), hint=_HINT)


@watch("progress.increases", severity="warning", spec="basic/patterns/progress#progress-flow")
def increases(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Each report of progress is further on than the one before."""
    own = [report.get("progress") for report in _reports(exchange.frames) if report.get("progressToken") == _token(exchange)]
    values = [value for value in own if isinstance(value, int | float)]
    require(len(values) > 1)
    if any(later <= earlier for earlier, later in itertools.pairwise(values)):
        yield Problem(
            subject=exchange.subject, message=f"the progress of {exchange.title} does not increase", actual=show(values)
        )

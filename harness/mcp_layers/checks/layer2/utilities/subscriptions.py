"""The `subscriptions/listen` stream of 2026-07-28, which carries all notifications of change."""

from collections.abc import AsyncIterator, Iterator
from typing import Any
from weakref import WeakKeyDictionary

from mcp_layers.checks.common.capabilities import not_handled
from mcp_layers.clients.exchange import Exchange, SessionFacts, as_object, evidence
from mcp_layers.clients.frames import Frame
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.revisions import MODERN
from mcp_layers.schema.shapes.parts import SUBSCRIPTION_ID

_LISTEN = "subscriptions/listen"
_ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
_LISTS = ("tools", "prompts", "resources")
_FILTERS = {f"notifications/{name}/list_changed": f"{name}ListChanged" for name in _LISTS} | {
    "notifications/resources/updated": "resourceSubscriptions"
}


def _is_of_a_subscription(frame: Frame) -> bool:
    return frame.message.get("method") in (_ACKNOWLEDGED, *_FILTERS)


@check("subscriptions.acknowledged", revisions=[MODERN], spec="basic/patterns/subscriptions#acknowledgment")
async def acknowledged(server: Probe) -> AsyncIterator[Problem]:
    """A server that declares `listChanged` or `subscribe` answers `subscriptions/listen` with an acknowledgment first."""
    declared = {name: as_object(server.capabilities.get(name)) for name in _LISTS}
    wanted: dict[str, Any] = {f"{name}ListChanged": True for name in _LISTS if declared[name].get("listChanged") is True}
    if declared["resources"].get("subscribe") is True:
        wanted["resourceSubscriptions"] = [str(one.get("uri")) for one in await server.entries("resources/list")][:1]
    if not wanted:
        raise NotApplicable("the server declares no notifications of change")
    session = await server.session()
    listen, first = await session.listen(wanted)
    if first:
        await session.cancel(listen)
        await server.request("server/discover")
        if first.message["method"] != _ACKNOWLEDGED:
            message = f"{_LISTEN} begins with {first.message['method']}, ahead of its acknowledgment"
            yield Problem(subject="order", severity="warning", message=message, evidence=evidence(listen))
    elif listen.error:
        yield not_handled("listChanged" if list(wanted) != ["resourceSubscriptions"] else "resources.subscribe", listen)
    elif listen.response or (listen.failure == "timeout" and await server.alive()):
        message = f"{_LISTEN} is never acknowledged"
        yield Problem(subject=_LISTEN, message=message, expected=_ACKNOWLEDGED, actual=listen.summary, evidence=evidence(listen))
    else:
        yield await server.diagnose(listen)


@per_target
def _filters_by_client(target: TargetView) -> WeakKeyDictionary[SessionFacts, dict[str, dict[str, Any]]]:
    return WeakKeyDictionary()


@watch(
    "subscriptions.as-requested",
    severity="warning",
    revisions=[MODERN],
    spec="basic/patterns/subscriptions#receiving-notifications",
)
def as_requested(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A notification of change is of a type that the client listens for, and bears the id of that request."""
    filters = _filters_by_client(target).setdefault(exchange.conversation, {})
    if exchange.method == _LISTEN:
        filters[show(exchange.message.get("id"))] = as_object(exchange.params.get("notifications"))
    require(frames := [frame for frame in exchange.frames if _is_of_a_subscription(frame)])
    for frame in frames:
        method, meta = frame.message["method"], as_object(as_object(frame.message.get("params")).get("_meta"))
        wanted = filters.get(show(meta.get(SUBSCRIPTION_ID)))
        # A stream that is still open has not been shown to us, so an id that we do not know may be its.
        if SUBSCRIPTION_ID not in meta or (wanted is None and exchange.method == _LISTEN):
            message = f"the server sends {method} without the id of a {_LISTEN} request as its subscriptionId"
        elif wanted is not None and method in _FILTERS and not wanted.get(_FILTERS[method]):
            message = f"the server sends {method} to a client that did not ask for it"
        else:
            continue
        yield Problem(subject=method, message=message, actual=frame.text(300))

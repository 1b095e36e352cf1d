"""How a 2026-07-28 server asks the client for input: with a result, after which the request is sent again."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.clients.raw import answers
from mcp_layers.engine.calls.declared import repeatable_as_first_sent
from mcp_layers.engine.explore.known import start
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import MODERN

_MAY_ASK = ("tools/call", "prompts/get", "resources/read")
_REQUIREMENTS = "basic/patterns/mrtr#server-requirements-basic-workflow"


@watch("input.only-where-allowed", rank=Rank.SHAPE, revisions=[MODERN], spec="basic/patterns/mrtr#supported-requests")
def only_where_allowed(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Only `tools/call`, `prompts/get` and `resources/read` are answered with `input_required`."""
    require(exchange.wants_input)
    if exchange.method not in _MAY_ASK:
        yield Problem(subject=exchange.method, message=f"{exchange.method} gets input_required", actual=exchange.summary)


@watch("input.says-what-it-needs", rank=Rank.SHAPE, revisions=[MODERN], spec=_REQUIREMENTS)
def says_what_it_needs(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """An `input_required` result has `inputRequests` or a `requestState`."""
    require(exchange.wants_input)
    if not exchange.result.get("inputRequests") and "requestState" not in exchange.result:
        yield Problem(
            subject=exchange.subject,
            message=f"{exchange.title} gets input_required with neither inputRequests nor a requestState",
            actual=exchange.summary,
            hint="A client can only send the same request again, for ever.",
        )


@watch("input.only-what-is-declared", severity="warning", revisions=[MODERN], spec=_REQUIREMENTS)
def only_what_is_declared(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A server asks for elicitation, sampling or roots only if the request declares that capability."""
    require(exchange.wants_input)
    declared = exchange.declared
    for request in as_object(exchange.result.get("inputRequests")).values():
        if (capability := str(as_object(request).get("method")).partition("/")[0]) not in declared:
            yield Problem(
                subject=f"{exchange.subject} {capability}",
                message=f"{exchange.title} asks for {capability}, a capability that the client did not declare",
                expected="a result without it, or the error -32021",
                actual=show(request),
            )


@check("input.retry-tolerated", severity="warning", revisions=[MODERN], spec="basic/patterns/mrtr#error-handling")
async def retry_tolerated(server: Probe) -> AsyncIterator[Problem]:
    """A server asks again for input that a retry lacks, and ignores input that it did not ask for."""
    call = next(
        (sent.request for sent in await repeatable_as_first_sent(server) if sent.asked_for_input and sent.succeeded), None
    )
    if not call:
        raise NotApplicable("no repeatable call asks for input")
    session = await server.session()
    for fault in ("lacks the input", "has input that was not asked for"):
        first = await session.wait(await start(server, session, call), call.timeout)
        if not (given := answers.results_for(first.result.get("inputRequests"), server.settings.answers)):
            return
        more = {key: first.result[key] for key in ("requestState",) if key in first.result}
        more["inputResponses"] = {} if fault == "lacks the input" else given | {"mcp-layers-unasked": {"action": "decline"}}
        retry = await session.wait(await start(server, session, call, more), call.timeout)
        await server.answered(retry)
        if retry.error or retry.result.get("isError") is True:
            yield Problem(
                subject=f"{call.tool}, a retry that {fault}",
                message=f"{call.tool} fails on a retry that {fault}",
                expected="input_required again" if fault == "lacks the input" else "the usual result",
                actual=retry.summary,
                evidence=evidence(first, retry),
            )


@check("input.state-verified", phase=Phase.ILLEGAL, severity="warning", revisions=[MODERN], spec=_REQUIREMENTS)
async def state_verified(server: Probe) -> AsyncIterator[Problem]:
    """A retry whose `requestState` has been changed is refused, or asked for its input again."""
    # A changed state may stand for other arguments, so the tool must be one that may be sent any.
    harmless = [
        sent for sent in await repeatable_as_first_sent(server) if sent.succeeded and server.permissions.may_invent(sent.tool)
    ]
    stateful = {sent.tool: sent.request for sent in harmless if sent.exchange.params.get("requestState")}
    require(stateful, "no harmless call has one")
    async with server.throwaway() as client:
        session = await client.session()
        for call in stateful.values():
            first = await session.wait(await start(client, session, call), call.timeout)
            if not (isinstance(state := first.result.get("requestState"), str) and state):
                continue
            # In the middle, since the last character of base64 has bits that mean nothing.
            at = len(state) // 2
            more: dict[str, Any] = {"requestState": state[:at] + ("1" if state[at] == "0" else "0") + state[at + 1 :]}
            if given := answers.results_for(first.result.get("inputRequests"), server.settings.answers):
                more["inputResponses"] = given
            retry = await session.wait(await start(client, session, call, more), call.timeout)
            if retry.succeeded and not retry.wants_input and retry.result.get("isError") is not True:
                yield Problem(
                    subject=call.tool,
                    message=f"{call.tool} accepts a requestState that the client has changed",
                    expected="an error, or input_required again",
                    actual=retry.summary,
                    hint="Sign or encrypt the state, and verify it. If nothing depends on it, leave it out.",
                    evidence=evidence(first, retry),
                )

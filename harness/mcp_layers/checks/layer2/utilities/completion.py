"""Completion of the arguments of prompts and resource templates."""

from collections.abc import AsyncIterator, Iterator

from mcp_layers.checks.common.capabilities import not_handled, undeclared
from mcp_layers.clients.exchange import Exchange, as_object
from mcp_layers.engine.calls.reads import completion_questions
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.sampling import PATIENCE, sample
from mcp_layers.engine.turned_away import unasked
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import since

_MOST_VALUES = 100


@check("completion.served", spec="server/utilities/completion#requesting-completions")
async def served(server: Probe) -> AsyncIterator[Problem]:
    """A server that declares `completions` handles `completion/complete`."""
    if "completions" not in server.capabilities or not (questions := await completion_questions(server)):
        raise NotApplicable("the server declares no completions, or has no argument to complete")
    # One argument may have no completions, and some SDKs say so with any error.
    with unasked():
        answers = [await server.request("completion/complete", question) for question in sample(server, questions)]
    if all(answer.code == -32601 for answer in answers):
        yield not_handled("completions", answers[0])


@check(
    "completion.declared",
    phase=Phase.ILLEGAL,
    severity="warning",
    revisions=since("2025-03-26"),
    newest_only=True,
    spec="server/utilities/completion#capabilities",
)
async def declared(server: Probe) -> AsyncIterator[Problem]:
    """A server that completes arguments declares `completions`."""
    if "completions" in server.capabilities:
        return
    if not (questions := await completion_questions(server)):
        raise NotApplicable("the server has no argument to complete")
    async with server.throwaway() as client:
        answer = await client.send(await client.message("completion/complete", questions[0]), timeout=PATIENCE)
    if as_object(answer.result.get("completion")).get("values"):
        yield undeclared("completions", answer)


@watch("completion.within-limit", rank=Rank.SHAPE, spec="server/utilities/completion#completion-results")
def within_limit(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A completion has at most 100 values."""
    values = as_object(exchange.result.get("completion")).get("values")
    require(exchange.method == "completion/complete" and exchange.succeeded)
    if isinstance(values, list) and len(values) > _MOST_VALUES:
        ref, argument = as_object(exchange.params.get("ref")), as_object(exchange.params.get("argument"))
        subject = f"{ref.get('name') or ref.get('uri')} {argument.get('name')}"
        yield Problem(
            subject=subject,
            message=f"completion/complete gives more than {_MOST_VALUES} values for {subject}",
            actual=f"{len(values):,} values",
            hint="Clients refuse the whole result. Send the first 100, with hasMore: true.",
        )

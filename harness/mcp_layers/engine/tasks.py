"""Follows a task as a client does: polls it, answers its questions and fetches its result."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from mcp_layers.clients.base import Attempt, told
from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.clients.outcomes import outcome_of
from mcp_layers.clients.raw import answers
from mcp_layers.engine.registry import rule
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model import modern, tasks
from mcp_layers.model.problem import Found, Problem, show
from mcp_layers.model.result import Evidence
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Target

ENDS = rule(
    "tasks.result-delivered",
    "A task can be polled until it ends, within the call's `timeout`, and then has a result.",
    revisions=tasks.REVISIONS,
    spec=f"{tasks.PAGE}#getting-tasks",
)
CLIENT_RUNS = rule(
    "client.runs-tasks",
    "An SDK client's usual way of calling a tool works for one that runs only as a task.",
    severity="warning",
    spec=f"{tasks.PAGE}#tool-level-negotiation",
)

_USUAL_PAUSE, _LEAST_PAUSE = 0.1, 0.02
_KEPT_SECONDS = 60

Ask = Callable[..., Awaitable[Exchange]]
"""`Probe.request`, which this module cannot import."""


class Unfinished(Found):
    """The task is still running, or waits for an answer that we do not have."""


@per_target
def demanding(target: TargetView) -> set[str]:
    """Return the tools that have been found to run only as a task."""
    return set()


def needs_a_task(target: TargetView, tool: dict[str, Any]) -> bool:
    return tasks.support(tool) == "required" or tool.get("name") in demanding(target)


def failed_because_task_required(target: TargetView, tool: dict[str, Any], attempt: Attempt) -> bool:
    """Whether a client's call came to nothing because the tool runs only as a task."""
    if (made := attempt.last("tools/call")) is None:
        return needs_a_task(target, tool) and not attempt.timed_out
    is_plain = made.response and not (made.steps or tasks.created(made.result))
    return bool(is_plain and target.reply_to(made).is_error) and (needs_a_task(target, tool) or tasks.is_demanded(made.reply))


def cannot_run(check: str, client: str, tool: str, subject: str, attempt: Attempt) -> Problem:
    made = attempt.last("tools/call")
    return Problem(
        check=check,
        subject=subject,
        message=f"{client} cannot call {tool}, which runs only as a task",
        actual=made.summary if made else told(attempt.error) if attempt.error else "",
        evidence=evidence(made) if made else Evidence(),
        hint="Make the task optional, so that clients without tasks can use the tool too.",
    )


def accepting(params: dict[str, Any], revision: str, settings: Target) -> dict[str, Any]:
    """Return a call's params, from a client that wants a task or, on 2026-07-28, will take one."""
    if revision != MODERN:
        # SDK clients name a time to live, and version 1 of the Python SDK sends malformed tasks without one.
        longest = max([settings.timeout, *(call.timeout or 0 for call in settings.calls)])
        return params | {"task": {"ttl": round(1000 * (longest + _KEPT_SECONDS))}}
    declared: dict[str, Any] = answers.capabilities(settings.answers) | {"extensions": {tasks.EXTENSION: {}}}
    return params | {"_meta": as_object(params.get("_meta")) | {modern.CAPABILITIES: declared}}


def naming(id: str, revision: str, settings: Target) -> dict[str, Any]:
    """Return the params of a request about a task."""
    return accepting({"taskId": id}, revision, settings) if revision == MODERN else {"taskId": id}


class Task:
    def __init__(self, target: TargetView, request: Ask, call: Exchange) -> None:
        """`call` has been answered with a task."""
        self._request, self._settings, self.call = request, target.settings, call
        self._now = target.run.traffic.throttle.now
        self.state = tasks.created(call.result) or {}
        """As the server last told it."""
        self.id: str = self.state["taskId"]
        self._answered: set[str] = set()

    async def ask(self, method: str, timeout: float | None = None, **more: Any) -> Exchange:
        return await self._request(method, naming(self.id, self.call.revision, self._settings) | more, timeout=timeout)

    async def outcome(self, timeout: float | None = None) -> Exchange:
        """Return the call with the task's result as its response. Raise Found if there is none."""
        patience = timeout or self._settings.timeout
        deadline = self._now() + patience
        while True:
            last = await self._poll(deadline)
            status = self.state.get("status")
            # In the older form, asking for the result is what makes the server put its questions.
            if status in tasks.ENDED or (status == "input_required" and self.call.revision != MODERN):
                return await self._fetch(last, patience)
            if status == "input_required":
                await self._answer(last)
            if self._now() >= deadline:
                hint = "Store the result and end the task, also when the work fails. If it is slow, give the call a `timeout`."
                raise Unfinished(self._problem(f"has not ended after {patience:g} s", last, hint))

    async def _poll(self, deadline: float) -> Exchange:
        asked = self.state.get("pollIntervalMs", self.state.get("pollInterval"))
        pause = max(min(asked, 10**9) / 1000, _LEAST_PAUSE) if isinstance(asked, int | float) else _USUAL_PAUSE
        if self.state.get("status") not in tasks.ENDED:
            await asyncio.sleep(min(pause, deadline - self._now()))
        polled = await self.ask("tasks/get")
        if not polled.succeeded:
            hint = "Store a task before answering with it, where each later request can find it."
            raise Found(self._problem("cannot be polled", polled, hint))
        self.state = polled.result
        return polled

    async def _fetch(self, last: Exchange, patience: float) -> Exchange:
        if self.state.get("status") == "cancelled":
            raise Found(self._problem("is cancelled, though the client did not ask for that", last))
        if self.call.revision != MODERN:
            last = await self.ask("tasks/result", patience)
        outcome = outcome_of(self.call, last)
        if not outcome or (last.error and self.state.get("status") == "completed"):
            raise Found(self._problem("has ended, but its result cannot be had", last))
        return outcome

    async def _answer(self, polled: Exchange) -> None:
        asked = {key: one for key, one in as_object(self.state.get("inputRequests")).items() if key not in self._answered}
        given = answers.results_for(asked, self._settings.answers)
        if None in given.values():
            hint = "Say what to answer under the target's `answers`: elicitation, sampling or roots."
            raise Unfinished(self._problem(f"asks the client for input: {show(asked, 200)}", polled, hint))
        if given and not (update := await self.ask("tasks/update", inputResponses=given)).succeeded:
            raise Found(self._problem("refuses the input that it asked for", update))
        self._answered |= given.keys()

    def _problem(self, what: str, last: Exchange, hint: str = "") -> Problem:
        tool = self.call.subject
        return Problem(
            check=ENDS,
            subject=tool,
            message=f"the task of {tool} {what}",
            actual=f"{last.method} gets {last.summary}",
            hint=hint,
            evidence=evidence(self.call, last),
        )

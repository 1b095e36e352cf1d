"""Each working call is repeated while the server's API fails."""

import re
import time
from collections.abc import AsyncIterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from mcp_layers.clients.exchange import as_object, evidence
from mcp_layers.engine.calls.declared import repeatable
from mcp_layers.engine.calls.experiment import Proof, experiment
from mcp_layers.engine.calls.replay import replay
from mcp_layers.engine.connect.diagnosis import STAYS_UP
from mcp_layers.engine.explore.steps import opens_as_a_failure
from mcp_layers.engine.explore.words import Role, role_of, verb_of, words
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.engine.request import Request, Sent, invented_call
from mcp_layers.engine.sandbox.second_copy import Effects, SecondCopy, second_copy
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import Blocked, Found, NotApplicable, Problem, require
from mcp_layers.model.reply import NOT_JSON, Reply
from mcp_layers.model.result import Accepted, Evidence, Rank
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest

REPORTED = rule(
    "upstream.failure-reported",
    "A tool does not pass a failure of its API off as an empty success, or as a write that has been made.",
    severity="warning",
)
_FLAGGED = "behaviour.failures-flagged"


def _refusal(status: int, message: str, *headers: tuple[str, str]) -> UpstreamReply:
    return UpstreamReply(
        "condition", status, b'{"message": "%s"}' % message.encode(), [("Content-Type", "application/json"), *headers]
    )


_PAGE = "an HTML page with HTTP 200"
_SELDOM_RETRIED = "HTTP 401"
_FAILURES = {
    "HTTP 500": _refusal(500, "Internal Server Error"),
    "HTTP 429": _refusal(429, "Too Many Requests", ("Retry-After", "0")),
    _PAGE: UpstreamReply("condition", 200, b"<html><body>Down for maintenance</body></html>", [("Content-Type", "text/html")]),
    "a reset connection": UpstreamReply("condition", None),
    # Last, because a server may throw its token away.
    _SELDOM_RETRIED: _refusal(401, "Unauthorized"),
}
_PATIENCE_SECONDS = 3
_SLOW_SECONDS = 0.5
_MOST_SLOW_CALLS = 2
_MOST_DEATHS = 3

_SAYS_NOTHING_WAS_FOUND = re.compile(
    r"(?i)\W*|none|null|undefined|(?:found )?(?:no|0|zero) [^\n]{1,80}|nothing (?:was )?found\W*"
)
_TELLS_OF_A_FAILURE = re.compile(
    r"(?i)error|fail|unavailable|unable|could not|cannot|try again|response|reach|connect|\b[45]\d\d\b"
)
_TELLS_OF_A_SETBACK = re.compile(
    rf"{_TELLS_OF_A_FAILURE.pattern}|false|\bnot\b|n't|queue|later|retry|limit|many|unauthori|denied"
)
_CHECKS = {"check", "validate", "verify", "test", "status", "health", "healthcheck", "ping", "diagnose"}
_WAYS_TO_AN_API = {
    *("connectivity", "api", "server", "service", "system", "endpoint", "host"),
    *("url", "link", "site", "website", "auth", "credential", "token", "key", "login"),
}
_ABOUT_THE_REST = re.compile(r"(?i)more|next|truncat|incomplete|cached")
_ABOUT_THE_ANSWER = re.compile(r"(?i)page|limit|offset|size|max|^(?:ok|success|status)$")


@dataclass
class _Working:
    """A call that succeeds, with what it asks of the API."""

    control: Sent
    requests: list[UpstreamRequest]
    only_writes_there: bool
    """Its work is a write to the API, so it cannot have fallen back on anything."""


class _Outage:
    def __init__(self, server: Probe, copy: SecondCopy | None) -> None:
        assert server.stand_in
        self.server, self._copy, self._stand_in = server, copy, server.stand_in
        self._slow = dict.fromkeys(_FAILURES, 0)
        self.deaths = self.judged = 0
        self.unflagged: dict[str, tuple[_Working, str, Sent]] = {}
        """For each tool that tells of a failure in a result that is no error."""

    async def working_calls(self) -> list[_Working]:
        """Return one for each tool: a declared call, or else one of our own."""
        sequence = await repeatable(self.server, with_flows=self._copy is not None)
        if self._copy:
            await self._copy.reset()
            others = self._copy.calls_to_the_api.keys() - {call.tool for call in sequence}
            calls = {tool: as_object(self._copy.calls_to_the_api[tool].params.get("arguments")) for tool in sorted(others)}
            sequence += [invented_call(tool, arguments) for tool, arguments in calls.items()]
        found: dict[str, _Working] = {}
        writes_files: set[str] = set()

        async def play(call: Request) -> Sent:
            with self._copy.observing() if self._copy else nullcontext(Effects()) as effects:
                sent = await self._play(call)
            if effects.files:
                writes_files.add(call.tool)
            return sent

        with suppress(Found, Blocked):
            async for sent in replay(self.server, sequence, play):
                requests = self._stand_in.since(sent.exchange.started)
                if requests and sent.succeeded and self.server.permissions.permits(sent.tool, sent.request.arguments):
                    may_write = not (sent.tool in writes_files or self.server.permissions.only_reads(sent.tool))
                    found.setdefault(sent.tool, _Working(sent, requests, may_write and _is_a_write(sent, requests[-1])))
        return list(found.values())

    async def _play(self, call: Request) -> Sent:
        with unasked(), self.server.on_purpose():
            return await self.server.play(call, may_time_out=True)

    async def _under(self, failure: str | None, call: Request) -> Sent | Problem:
        """Return the call's outcome, or the server's death."""
        await self.server.session()  # A server that has to be started again finds its API working.
        impatient = replace(call, timeout=min(self.server.settings.timeout, _PATIENCE_SECONDS))
        with self._stand_in.answering_all_with(_FAILURES[failure] if failure else None):
            try:
                return await self._play(impatient)
            except Found as found:
                if found.problem.check != STAYS_UP:
                    raise NotApplicable(found.problem.message) from None
                return found.problem

    async def problem_of(self, working: _Working) -> Problem | None:
        hidden: dict[str, Sent] = {}
        for failure in _FAILURES:
            # A server that waits and tries again does well, and would hold up the run. Each tool still meets one failure.
            if self._slow[failure] >= _MOST_SLOW_CALLS and failure != _SELDOM_RETRIED:
                continue
            began = time.monotonic()
            with suppress(NotApplicable):
                outcome = await self._under(failure, working.control.request)
                if isinstance(outcome, Problem):
                    return await self._death(working, failure, outcome)
                self._slow[failure] += outcome.seconds > working.control.seconds + _SLOW_SECONDS
                if self._stand_in.since(began):
                    self.judged += 1
                    if _tells_of_the_failure(working, outcome):
                        self.unflagged.setdefault(outcome.tool, (working, failure, outcome))
                    elif _is_passed_off(working, failure, outcome):
                        hidden[failure] = outcome
        return await self._passed_off(working, hidden) if hidden else None

    async def _death(self, working: _Working, failure: str, death: Problem) -> Problem | None:
        call = working.control.request
        self.deaths += 1

        async def dies(failure: str | None) -> bool:
            return isinstance(await self._under(failure, call), Problem)

        if await experiment(treatment=lambda: dies(failure), control=lambda: dies(None)) is not Proof.SHOWN:
            return None
        hint = "Catch what the HTTP client and the parser can raise, and return a result with `isError: true`."
        message = f"when its API gives {failure}, {death.message}"
        return replace(death, check=None, subject=call.tool, message=message, hint=hint, despite_the_sandbox=True)

    async def _passed_off(self, working: _Working, hidden: dict[str, Sent]) -> Problem | None:
        call, failure = working.control.request, next(iter(hidden))
        if _is_empty(working.control):
            # It may have fallen back on what it got before, which a new process has not.
            if not self._copy:
                return None
            await self._copy.reset()
        with suppress(NotApplicable):
            again = await self._under(failure, call)
            if (
                isinstance(again, Sent)
                and self._stand_in.since(again.exchange.started)
                and _is_passed_off(working, failure, again)
            ):
                return _described(working, hidden)
        return None


@check("upstream.failure-survived", phase=Phase.CONDITIONS, rank=Rank.SURVIVAL, when=lambda target: target.launched)
async def failure_survived(server: Probe) -> AsyncIterator[Problem]:
    """The server goes on running when its API gives 401, 429, 500, an HTML page or a reset connection."""
    require(server.may_call_an_api, "no tool has been seen to call an API")
    copy = await second_copy(server)
    require(copy or server.stand_in, "there is no stand-in for its API")
    outage = _Outage(copy.server if copy else server, copy)
    with suppress(Found, Blocked):
        for working in await outage.working_calls():
            problem = await outage.problem_of(working) if outage.deaths < _MOST_DEATHS else None
            if problem:
                yield problem
            if problem and problem.subject == working.control.tool:
                # It stands for the lesser fault too, so a baseline's entry for that is not stale.
                lesser = Accepted(target=server.name, check=REPORTED, subject=_subject(problem.subject, [_PAGE]))
                server.facts.excused.append(lesser.title)
    for tool, (working, failure, seen) in outage.unflagged.items():
        if not (server.has_failed(_FLAGGED, tool) or _asks_whether_it_works(working)):
            yield _without_the_flag(working, failure, seen)
    require(outage.judged or outage.deaths, "no call that works and may be repeated has called an API")


def _is_a_write(sent: Sent, request: UpstreamRequest) -> bool:
    """A POST may also be a search or a report of usage, so it needs a tool that is named as a writer and sends a value on."""
    if request.method != "POST":
        return request.method in ("PUT", "PATCH", "DELETE")
    texts = [value for value in sent.request.arguments.values() if isinstance(value, str) and len(value) > 2]
    is_a_writer = role_of(verb_of(sent.tool, "")) not in (Role.READS, Role.UNKNOWN)
    return is_a_writer and any(text in f"{request.url} {request.text}" for text in texts)


def _tells_of_the_failure(working: _Working, outcome: Sent) -> bool:
    def tells(reply: Reply) -> bool:
        # The text of a reset connection's exception is often empty.
        return opens_as_a_failure(reply) or reply.parsed == {"error": ""}

    return outcome.succeeded and tells(outcome.reply) and not tells(working.control.reply)


def _asks_whether_it_works(working: _Working) -> bool:
    """A failure is an answer to `test_connection` or `get_shop_status`, but not to `get_order_status`."""
    name = set(words(working.control.tool))
    of_the_api = {word for request in working.requests for word in words(urlsplit(request.url).hostname or "")}
    is_about_the_api = name <= {"get", *_CHECKS, *_WAYS_TO_AN_API, *of_the_api}
    return bool(name & _CHECKS) and (is_about_the_api or "connection" in name or {"health", "check"} <= name)


def _without_the_flag(working: _Working, failure: str, seen: Sent) -> Problem:
    return Problem(
        check=_FLAGGED,
        subject=seen.tool,
        message=f"when its API gives {failure}, {seen.tool} tells of the failure without isError",
        actual=seen.reply.shown,
        hint="A client records the call as done. Set isError, or give the target an `error_pattern`.",
        evidence=_with_and_without(working, failure, seen),
        despite_the_sandbox=True,
    )


def _with_and_without(working: _Working, failure: str, seen: Sent) -> Evidence:
    steps = {working.control.exchange: "its API works", seen.exchange: f"its API gives {failure}"}
    return evidence(*steps, steps=steps)


def _subject(tool: str, failures: list[str]) -> str:
    """The page alone is the lesser fault, and a baseline that accepts it must not hide the others."""
    return f"{tool} with an HTML page" if failures == [_PAGE] else tool


def _described(working: _Working, hidden: dict[str, Sent]) -> Problem:
    tool, (failure, seen) = working.control.tool, next(iter(hidden.items()))
    what, meaning = ("succeeds with an empty result", "there is nothing") if _is_empty(seen) else ("succeeds", "it is done")
    return Problem(
        check=REPORTED,
        subject=_subject(tool, [*hidden]),
        message=f"{tool} {what} when its API gives {' or '.join(hidden)}",
        expected="a result with isError: true",
        actual=seen.reply.shown,
        hint=f"A model takes this to mean that {meaning}. Say that the request failed.",
        evidence=_with_and_without(working, failure, seen),
        despite_the_sandbox=True,
    )


def _is_passed_off(working: _Working, failure: str, outcome: Sent) -> bool:
    # After a reset, the write may have been made.
    is_refused = working.only_writes_there and failure.startswith("HTTP")
    if is_refused and outcome.succeeded and not _TELLS_OF_A_SETBACK.search(outcome.reply.text):
        return True
    is_a_scraper = any(request.reply.body.lstrip().startswith(b"<") for request in working.requests)
    if not _is_empty(outcome) or (failure == _PAGE and is_a_scraper):
        return False
    if not _is_empty(working.control):
        return True
    # It has nothing to say either way. Its request may then be an optional report of usage, or it may never read the reply.
    return failure != _PAGE and all(request.method != "POST" for request in working.requests)


def _is_empty(sent: Sent) -> bool:
    reply: Reply = sent.reply
    if reply.is_error or reply.binary or sent.exchange.failure:
        return False
    if reply.parsed is not NOT_JSON:
        return _holds_nothing(reply.parsed, "", sent.request.arguments)
    if not reply.text.strip():
        return _holds_nothing(reply.structured, "", sent.request.arguments)
    return bool(_SAYS_NOTHING_WAS_FOUND.fullmatch(reply.text.strip())) and not _TELLS_OF_A_FAILURE.search(reply.text)


def _holds_nothing(value: Any, name: str, arguments: dict[str, Any]) -> bool:
    if isinstance(value, dict):
        return all(_holds_nothing(inner, key, arguments) for key, inner in value.items())
    if _ABOUT_THE_ANSWER.search(name) and not isinstance(value, list):
        return value is not False and not _TELLS_OF_A_FAILURE.search(str(value) if isinstance(value, str) else "")
    # As in {"connected": false}, it is an answer.
    if value is False and not _ABOUT_THE_REST.search(name):
        return False
    return not value or value in arguments.values()

"""What fails only because of our sandbox, or of a reply that we made up, is never the server's fault."""

import json
import time
from dataclasses import dataclass, replace
from math import inf

from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.registry import Rule, rule
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, clip
from mcp_layers.model.result import ExchangeRecord, Rank, Section
from mcp_layers.model.settings import matches_any
from mcp_layers.runtime.upstream.messages import UpstreamRequest
from mcp_layers.runtime.upstream.routes import route_for

ANSWERED = rule(
    "upstream.answered",
    "A route or the recording answers each request that the server needs.",
    rank=Rank.CONNECTION,
    blames_server=False,
)
FITS = rule("sandbox.fits", "The server can work in the sandbox.", rank=Rank.CONNECTION, blames_server=False)

Window = tuple[float, float]
"""Two moments of `time.monotonic`."""

# Besides deaths and failed calls, these say that the server did not work, which something long before may have brought about.
_OF_NOT_WORKING = ["start.*", "handshake.completes", "lists.*", "tools.*-offered", "resources.declared", "test.passes"]
_MOST_SHOWN = 20


@dataclass(frozen=True)
class _Excuse:
    reason: str
    unanswered: UpstreamRequest | None = None


class Blame:
    """Every problem of a target passes through it."""

    def __init__(self, judged: TargetRun) -> None:
        self._judged = judged
        self.item_began = 0.0
        self._sent_to_the_copy: set[float] = set()
        judged.copy_taps.append(lambda copy: copy.traffic.taps.append(self._note_sent_to_the_copy))

    def _note_sent_to_the_copy(self, exchange: Exchange) -> None:
        self._sent_to_the_copy.add(round(exchange.started, 6))

    def reconsidered(self, problem: Problem, broken: Rule, run: TargetRun, *, is_probe: bool) -> Problem | None:
        """Return the problem with the server's own requests as evidence, or what is reported in its place, or None.

        `is_probe` says that it came of a request of our own devising, which does not have to be judged.
        """
        shown = problem.evidence.exchanges
        if run.copy and shown and shown[-1].started in self._sent_to_the_copy:
            run = run.copy
        if not (run.stand_in and run.stand_in.is_serving) or broken.layer == "layer1" or broken.id.startswith("harness."):
            return problem
        windows = list(map(_window_of, shown)) if shown and broken.id != "test.passes" else [(self.item_began, inf)]
        requests = _requests_in(run, windows)
        upstream = [request.record() for request in requests[-_MOST_SHOWN:]]
        problem = replace(problem, evidence=problem.evidence.model_copy(update={"upstream": upstream}))
        excuse = None if problem.despite_the_sandbox else self._excuse(problem, broken, run, windows)
        if run.target.is_copy:
            return self._from_the_copy(problem, excuse)
        if not excuse or not broken.blames_server:
            return problem
        severity = problem.severity or broken.severity
        unanswered = excuse.unanswered
        if is_probe or severity != "error":
            # A request at the start would excuse every failure, and so must not do that in silence.
            if unanswered and unanswered.started < run.stand_in.first_use and run.settings.upstream and severity != "note":
                return _unanswered_at_the_start(unanswered)
            return None
        if unanswered:
            return _for_want_of_a_route(unanswered, problem)
        hint = "If it needs something outside the sandbox, set `sandbox = false`. An API can then be stood in for at {upstream}."
        return replace(problem, check=FITS, severity=None, message=f"{problem.message}, and {excuse.reason}", hint=hint)

    def _from_the_copy(self, problem: Problem, excuse: _Excuse | None) -> Problem | None:
        if excuse is None:
            return replace(problem, hint=f"This was seen on a second copy, in the sandbox. {problem.hint}".rstrip())
        if problem.check in (diagnosis.STAYS_UP, diagnosis.ANSWERS):
            line = clip(f"on the copy, {problem.message}. That is no fault, since {excuse.reason}", 500)
            self._judged.facts.sections["sandbox"] = Section(line=line)
        return None

    def _excuse(self, problem: Problem, broken: Rule, run: TargetRun, windows: list[Window]) -> _Excuse | None:
        shown, sandbox = problem.evidence.exchanges, run.sandbox
        if run.target.is_copy and not (broken.blames_server and any(map(_is_a_call, shown))):
            return _Excuse("only its tools are judged there")
        did_not_work = broken.rank in (Rank.SURVIVAL, Rank.CALL) or matches_any(broken.id, _OF_NOT_WORKING)
        if shown and _is_a_failed_call(shown[-1]):
            did_not_work = True
        # The server may have kept what it was told earlier, such as a token. On the judged one, later probes must not excuse all.
        earlier: list[Window] = []
        if did_not_work and sandbox and run.target.is_copy:
            earlier = [sandbox.between_resets(windows[-1][0])]
        elif did_not_work and run.stand_in:
            earlier = [(0, run.stand_in.first_use)]
        for request in _requests_in(run, [*windows, *earlier]):
            if request.got_a_made_up_reply:
                return _Excuse(f"we made up the reply to {clip(str(request), 100)}", request)
        if sandbox is None:
            return None
        if did_not_work:
            # A cap is noticed only when we ask.
            windows = [*earlier, (windows[0][0], sandbox.between_resets(windows[-1][0])[1])]
        obstacles = [obstacle for window in windows for obstacle in sandbox.obstacles(*window)]
        if obstacles:
            return _Excuse(obstacles[-1])
        refusal = sandbox.refusal_in(f"{problem.actual}\n{problem.evidence.log}") if did_not_work else ""
        return _Excuse(refusal) if refusal else None


def is_our_doing(exchange: Exchange, run: TargetRun) -> bool:
    """Whether what this exchange shows is to be passed over. `Blame` decides on what the user has asked of the judged server."""
    if run.stand_in is None:
        return False
    sources = {request.reply.source for request in _requests_in(run, [_window_of(exchange)])}
    return "condition" in sources or (run.target.is_copy and ("made up" in sources or exchange.method != "tools/call"))


def lacks_a_route(target: TargetView, exchange: Exchange, subject: str) -> Problem | None:
    """On a target with `upstream`, a declared result that rests on a reply which we made up proves nothing."""
    requests = _requests_in(target.run, [_window_of(exchange)]) if target.settings.upstream and target.stand_in else []
    for request in requests:
        if request.got_a_made_up_reply:
            message = f"{exchange.title.removeprefix('tools/call ')} calls its API"
            return _for_want_of_a_route(request, Problem(subject=subject, message=message, evidence=evidence(exchange)))
    return None


def _for_want_of_a_route(request: UpstreamRequest, problem: Problem) -> Problem:
    message = f"{problem.message}, and neither a route nor the recording answers {clip(str(request), 200)}"
    hint = f"Add this to `routes` under `upstream`, with the API's reply in it: {route_for(request)}"
    return replace(problem, check=ANSWERED, severity=None, message=message, hint=hint)


def _unanswered_at_the_start(request: UpstreamRequest) -> Problem:
    unjudged = Problem(
        subject="the start", message="some failures of its tools are not judged, since it calls its API as it starts"
    )
    return replace(_for_want_of_a_route(request, unjudged), severity="warning")


def _requests_in(run: TargetRun, windows: list[Window]) -> list[UpstreamRequest]:
    assert run.stand_in
    return list(dict.fromkeys(request for window in windows for request in run.stand_in.since(*window)))


def _window_of(exchange: Exchange | ExchangeRecord) -> Window:
    # One that is still waiting has no duration, and a record has a rounded one.
    return exchange.started, exchange.started + exchange.seconds + 0.0001 if exchange.seconds else time.monotonic()


def _is_a_call(record: ExchangeRecord) -> bool:
    return '"tools/call"' in record.sent[:300]


def _is_a_failed_call(record: ExchangeRecord) -> bool:
    try:
        reply = as_object(json.loads(record.received[-1])) if record.received else {}
    except ValueError:
        reply = {"result": {}}  # It was long, and has been cut.
    return _is_a_call(record) and ("result" not in reply or as_object(reply["result"]).get("isError") is True)

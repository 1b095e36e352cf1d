"""Puts an incident into words: the condition, what changed, and both exchanges."""

from collections.abc import Iterator

from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.calls.experiment import Proof
from mcp_layers.engine.conditions.experiments import Incident
from mcp_layers.engine.conditions.trial import Doubt
from mcp_layers.engine.connect.diagnosis import how_it_ended, named, with_log
from mcp_layers.engine.turned_away import sounds_busy
from mcp_layers.model.problem import Problem, clip
from mcp_layers.model.result import Evidence
from mcp_layers.model.settings import Severity
from mcp_layers.runtime.log import error_line

_MOST_SHOWN = 3
_UNPROVED = {
    Proof.SHOWN: "",
    Proof.NOT_AGAIN: ". It did not happen again",
    Proof.BY_ITSELF: ". That also happens without this condition",
    Proof.NO_CONTROL: ". No new server could show whether the condition is the cause",
}


def problems(incident: Incident) -> Iterator[tuple[Doubt, Problem]]:
    """Yield a problem for each doubt of the gravest kind. A result that changes by itself gives none."""
    change = incident.doubt.change
    if incident.proof in (Proof.SHOWN, Proof.NO_CONTROL) or change != "differs":
        yield from ((doubt, _problem(incident, doubt)) for doubt in incident.trial.doubts if doubt.change == change)


def _problem(incident: Incident, doubt: Doubt) -> Problem:
    trial, request, exchange = incident.trial, doubt.made.request, doubt.made.exchange
    cause = incident.diagnosis
    expected, actual = request.reply(request.control).shown, request.reply(exchange).shown
    if cause:
        actual = cause.actual
    elif doubt.change == "fails":
        actual = with_log(exchange.summary if doubt.said or exchange.error else actual, error_line(exchange.log))
    elif request.method in LISTS:
        alone, now = (set(request.reply(one).text.splitlines()) for one in (request.control, exchange))
        expected, actual = (clip(" ".join(sorted(only))) or "no such entry" for only in (alone - now, now - alone))
    proof = _evidence(incident, doubt)
    hints = [trial.episode.condition.hint, cause.hint if cause and "stderr" in cause.hint else ""]
    return Problem(
        subject=trial.subject,
        message=f"{trial.words}, {_what_happens(incident, doubt)}{_UNPROVED[incident.proof]}",
        severity=_severity(incident, doubt),
        expected="" if doubt.said else f"as alone: {expected}",
        actual=actual,
        hint=" ".join(filter(None, hints)),
        evidence=proof.model_copy(update={"log": cause.evidence.log}) if cause else proof,
        whole_log=cause.whole_log if cause else "",
    )


def _evidence(incident: Incident, doubt: Doubt) -> Evidence:
    """Show the control, what the condition did, and the request that went wrong, each as a named step."""
    trial, doubted = incident.trial, doubt.made
    beside = [made.exchange for made in trial.made if made.session is not doubted.session and not made.afterwards]
    if doubted.exchange in trial.shown:
        steps = {exchange: _step_name(exchange, doubted.exchange) for exchange in trial.shown[-_MOST_SHOWN:]}
    else:
        steps = {doubted.request.control: "alone"}
        steps |= {exchange: _step_name(exchange, doubted.exchange) for exchange in [*beside, *trial.shown][-_MOST_SHOWN:]}
    steps[doubted.exchange] = "gives another result" if doubt.change == "differs" else "fails"
    return evidence(*steps, steps=steps)


def _step_name(exchange: Exchange, doubted: Exchange) -> str:
    if exchange.cut_off:
        return "the client hangs up"
    if exchange.conversation is not doubted.conversation:
        return "another client"
    if exchange.is_request and not exchange.response:
        return "the client gives up on it"
    return "the same client"


def _what_happens(incident: Incident, doubt: Doubt) -> str:
    made = doubt.made
    if incident.is_death:
        return f"the server {how_it_ended(incident.trial.client.server.status or 0)}"
    if doubt.said:
        return doubt.said
    if incident.diagnosis:
        return incident.diagnosis.message
    if incident.trial.whose(made):
        return f"{named(made.exchange)} gets the result of another call"
    what = "fails" if doubt.change == "fails" else "gives another result"
    return f"{named(made.exchange)} {what}{' even alone afterwards' if made.afterwards else ', although it is right alone'}"


def _severity(incident: Incident, doubt: Doubt) -> Severity | None:
    """None leaves it to the rule."""
    trial, request = incident.trial, doubt.made.request
    reply = request.reply(doubt.made.exchange)
    if incident.is_death:
        return None
    if incident.proof is not Proof.SHOWN:
        return "note" if incident.proof is Proof.BY_ITSELF or sounds_busy(reply) else "warning"
    if doubt.change == "differs" and not trial.whose(doubt.made):
        # One error in the place of another may be a limit, and a tool may well tell how many clients or calls there are.
        promised = request.is_promised or not (trial.others or trial.episode.condition.overlaps)
        if reply.is_error or not promised:
            return "warning"
    return trial.episode.condition.severity


def problem(incident: Incident) -> Problem | None:
    """Return the problem of the gravest doubt."""
    return next((found for _, found in problems(incident)), None)

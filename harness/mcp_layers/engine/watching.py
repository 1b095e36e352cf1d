"""Shows all traffic to the rules that watch it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.engine.internal_errors import own_bug
from mcp_layers.engine.registry import Rule
from mcp_layers.engine.sandbox.blame import is_our_doing
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL

_MOST_SIGHTINGS = 1000
# They judge what a tool returns and not the message that carries it, so they are also shown the outcome of each task.
_OF_RESULTS = ("tools.", "content.", "results.", "typescript.output-", "typescript.dates-")


@dataclass
class Sighting:
    problem: Problem
    item: str
    """The item whose traffic showed it."""


class Watchers:
    def __init__(self, run: TargetRun, rules: Iterable[Rule]) -> None:
        self.rules = list(rules)
        self.applied: dict[str, set[str]] = {}
        """The rules that have had something to look at, each with the revisions of that."""
        self._known: dict[tuple[str, str, str | None], Problem] = {}
        self._unreported: dict[str, list[Sighting]] = {rule.id: [] for rule in self.rules}
        self.follow(run)

    def follow(self, run: TargetRun) -> None:
        """From now on, look at this run's traffic."""
        self._run, run.traffic.when_full = run, self.look

    def take(self, rule: Rule) -> list[Sighting]:
        self.look()
        taken, self._unreported[rule.id] = self._unreported[rule.id], []
        return taken

    def look(self) -> None:
        self._look_at(TargetView(self._run))
        if self._run.copy:
            self._look_at(TargetView(self._run.copy))

    def _look_at(self, target: TargetView) -> None:
        for exchange in target.run.traffic.take():
            for rule in self._rules_for(exchange):
                self._show(rule, exchange, target)
                if exchange.outcome and rule.id.startswith(_OF_RESULTS):
                    self._show(rule, exchange.outcome, target)

    def _rules_for(self, exchange: Exchange) -> list[Rule]:
        # We have a witness's messages only as its SDK has parsed them.
        if exchange.is_unheard or exchange.conversation.client == "witness":
            return []
        rules = [rule for rule in self.rules if exchange.conversation.transport in rule.transports]
        if exchange.revision in self._run.sessions.spoken:
            return [rule for rule in rules if exchange.revision in (rule.revisions or ALL)]
        # To a revision that it does not speak, a server owes only well-formed messages.
        return [rule for rule in rules if rule.rank <= Rank.ENVELOPE and set(rule.revisions or ALL) == set(ALL)]

    def _show(self, rule: Rule, exchange: Exchange, target: TargetView) -> None:
        try:
            problems = rule.problems_in(exchange, target)
        except NotApplicable:
            return
        except Exception as error:
            problems = [own_bug(rule.id, error)]
        # Here and not when it is reported, or it would pass for a later sighting that does count.
        if problems and is_our_doing(exchange, target.run):
            problems = [problem for problem in problems if problem.despite_the_sandbox]
        self.applied.setdefault(rule.id, set()).add(exchange.revision)
        for problem in problems:
            check = problem.check or rule.id
            if not exchange.legal and (problem.severity or rule.severity) == "error" and not problem.check:
                problem = replace(problem, severity="warning")
            key = check, problem.subject, problem.severity
            if key not in self._known and len(self._unreported[rule.id]) < _MOST_SIGHTINGS:
                proof = problem.evidence if problem.evidence.exchanges or problem.evidence.detail else evidence(exchange)
                self._known[key] = replace(problem, check=check, evidence=proof)
                self._unreported[rule.id].append(Sighting(self._known[key], exchange.item))
            if key in self._known and exchange.revision in ALL and exchange.revision not in self._known[key].evidence.revisions:
                self._known[key].evidence.revisions.append(exchange.revision)

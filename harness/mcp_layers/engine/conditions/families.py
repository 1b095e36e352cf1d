"""How conditions are declared. A family of them is one check, and each is a subject of its findings."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from mcp_layers.clients.http import is_loopback
from mcp_layers.engine.conditions.experiments import Lab
from mcp_layers.engine.conditions.findings import problem
from mcp_layers.engine.conditions.trial import Condition, Episode, Trial
from mcp_layers.engine.conditions.working import QUICK_SECONDS, Working, harmless
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import rule
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank

Play = Callable[[Trial], Awaitable[None]]

CONDITIONS: list[Condition] = []
"""Those of all families."""

_MOST_FAULTS = 3
_CATCHABLE_SECONDS = 0.02


class Family:
    def __init__(
        self, id: str, requirement: str, *, pick: Callable[[list[Working]], Working] = lambda found: found[0], **details: Any
    ) -> None:
        """`pick` chooses among the harmless requests, and `details` are Rule's."""
        self._id, self._pick = id, pick
        self._conditions: list[Condition] = []
        self._transports = details.get("transports", ("stdio", "http", "sse"))

        async def check(server: Probe) -> AsyncIterator[Problem]:
            async for found in self._problems(server):
                yield found

        self._check = check
        # The last rank, since a fault that shows without any condition is the plainer one.
        rule(id, requirement, kind="check", function=check, phase=Phase.CONDITIONS, rank=Rank.CONSEQUENCE, **details)

    def condition(self, words: str, **details: Any) -> Callable[[Play], Play]:
        """Declare one. Its docstring is the hint, its name the subject, and `details` are Condition's."""

        def register(play: Play) -> Play:
            name, hint = play.__name__.replace("_", " "), " ".join((play.__doc__ or "").split())
            declared = Condition(
                name=name, words=words, play=play, check=self._id, hint=hint, **{"transports": self._transports, **details}
            )
            self._conditions.append(declared)
            # Checks run in the order of their files.
            self._check.__module__ = play.__module__
            CONDITIONS.append(declared)
            return play

        return register

    def _request_for(self, condition: Condition, requests: list[Working]) -> Working:
        """A slow call is dear, so it is taken only where a quick one would show nothing."""
        chosen = self._pick(requests)
        # What even the quickest request takes is spent on the way, where nothing of it can be caught running.
        running = chosen.seconds - min(one.seconds for one in requests)
        is_too_quick = condition.needs_time and running < _CATCHABLE_SECONDS
        return next((one for one in requests if is_too_quick and one.seconds >= QUICK_SECONDS), chosen)

    async def _problems(self, server: Probe) -> AsyncIterator[Problem]:
        server.once_for_each_era()
        if not (server.settings.launched or is_loopback(server.settings.url or "")):
            raise NotApplicable("conditions are tried only on servers that we start, or that are on this machine")
        lab, played, faults = Lab(server, await harmless(server)), 0, 0
        for condition in self._conditions:
            if fits(server, condition) and faults < _MOST_FAULTS and not server.run.traffic.throttle.waited:
                with suppress(NotApplicable):
                    incident = await lab.test(Episode(condition, self._request_for(condition, lab.requests)), harmless=True)
                    played += 1
                    if incident and (found := problem(incident)):
                        reported(server).add(incident.trial.episode.condition.name)
                        faults += 1
                        yield found
        if not played:
            raise NotApplicable("no condition fits this server, or it limits the rate of requests")


def fits(server: Probe, condition: Condition) -> bool:
    """Whether it can be played, and could show something new."""
    known = condition.overlaps and any(map(server.has_failed, ("overlap.all-answered", "overlap.results-right")))
    possible = server.transport in condition.transports and server.revision in condition.revisions
    is_ignored = bool(condition.check) and server.ignores(condition.check)
    return possible and not (known or is_ignored or condition.name in reported(server))


@per_target
def reported(target: TargetView) -> set[str]:
    """Return the names of the conditions that have a finding."""
    return set()

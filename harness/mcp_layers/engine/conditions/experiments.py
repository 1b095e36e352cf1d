"""Finds out whether a condition is to blame for a doubt: by repeating it, and by making the same requests without it."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mcp_layers.clients.http import EXPIRY_SECONDS, has_expired
from mcp_layers.clients.raw.session import Session
from mcp_layers.engine.calls.experiment import Proof, experiment
from mcp_layers.engine.conditions.trial import Condition, Doubt, Episode, Trial
from mcp_layers.engine.conditions.working import Change, Working
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import Blocked, NotApplicable, Problem
from mcp_layers.model.revisions import MODERN

_POOL = 10
_REPEATS = 5
_CONTROLS = 20
"""Requests that must all go well alone, before a failure that comes and goes is put down to a condition."""
_CONTROL_SECONDS = 2
_LINGER_SECONDS = 0.3
"""For a death or a stall that comes a moment after its cause."""


@dataclass
class Incident:
    """A run of a condition that raised doubts."""

    trial: Trial
    diagnosis: Problem | None
    """Why an answer was lost."""
    proof: Proof = Proof.NOT_AGAIN
    after: Sequence[Episode] = ()
    """The episodes that must come before it."""

    @property
    def doubt(self) -> Doubt:
        return self.trial.doubts[0]

    @property
    def is_death(self) -> bool:
        return bool(self.diagnosis and self.diagnosis.check == diagnosis.STAYS_UP)


class Lab:
    """Runs episodes on one server. It keeps its own hold of the first client, so that no death is blamed behind its back."""

    def __init__(self, server: Probe, requests: list[Working]) -> None:
        self.server, self.requests = server, requests
        self.sessions = self.calls = 0
        """How many other clients its episodes have connected, and how many requests they have made."""
        self._client: Session | None = None
        self._previous: Episode | None = None

    async def client(self) -> Session:
        if not (self._client and self.server.run.sessions.is_live(self._client)):
            self._client = client = await self.server.session()
            if client.idle > EXPIRY_SECONDS and has_expired(await client.ping()):
                await self.server.close(client)
                self._client = await self.server.session()
        return self._client

    async def play(self, episode: Episode, confirming: Doubt | None = None, linger: float = 0) -> Incident | None:
        """Raise NotApplicable."""
        trial = Trial(self.server, await self.client(), episode, self.requests, confirming)
        try:
            return await self.examine(trial) if await trial.run(linger) else None
        finally:
            self.sessions += len(trial.others) * (self.server.revision != MODERN)
            self.calls += len(trial.made)

    def forget_traffic(self) -> None:
        """The rules that watch traffic have seen the like of it, and thousands of repeats would only fill our memory."""
        self.server.run.traffic.take()
        if self._client and self.server.transport == "http":
            # Their responses could only have come on the connections that we closed.
            self._client.conversation.forget_abandoned()

    async def examine(self, trial: Trial) -> Incident:
        doubt = trial.doubts[0]
        if doubt.change != "lost":
            return Incident(trial, None)
        # The request is harmless alone, so later checks need not avoid it.
        with self.server.on_purpose():
            return Incident(trial, await diagnosis.examine(self.server.run, trial.client, doubt.made.exchange))

    async def test(self, episode: Episode, *, harmless: bool = False) -> Incident | None:
        """Play an episode, and look into any doubt. A `harmless` one may be repeated at will. Raise NotApplicable."""
        previous, self._previous = self._previous, episode
        if not (incident := await self.play(episode)):
            return None
        self._previous = None
        if await self.is_right_alone(incident):
            return await self.repeat(incident)
        # What a condition takes from a pool is missed only when the pool is empty.
        times = min(_POOL, math.ceil(_CONTROL_SECONDS / max(*(one.seconds for one in self.requests), 0.001))) if harmless else 1
        return await self._on_new_servers(incident, [episode, *filter(None, [previous])], times)

    async def repeat(self, incident: Incident) -> Incident:
        """Look into a doubt that went away with the condition, by taking turns with and without it."""
        doubt = incident.doubt
        # A time-out is dear, and a client that cannot connect leaves little doubt.
        needed = 1 if doubt.made.exchange.failure == "timeout" or doubt.said else 2
        shown: list[Incident] = []

        def has_died() -> bool:
            return bool(shown) and shown[-1].is_death

        async def with_the_condition() -> bool:
            again = shown[-1] if has_died() else await self.play(incident.trial.episode, doubt)
            if again and (again.is_death or any(one.change == doubt.change for one in again.trial.doubts)):
                shown.append(again)
                return True
            return False

        async def alone() -> bool:
            return not has_died() and not await self.is_right_alone(incident, at_least=_CONTROLS if len(shown) >= needed else 1)

        proof = await experiment(treatment=with_the_condition, control=alone, confirmations=needed, tries=_REPEATS)
        if has_died():
            return replace(shown[-1], proof=Proof.SHOWN)
        return self.by_itself(incident) if proof is Proof.BY_ITSELF else replace(incident, proof=proof)

    async def _on_new_servers(self, incident: Incident, suspects: list[Episode], times: int) -> Incident:
        """Look into a doubt that outlasts the condition. A quota or the clock would also stop a new server that is spared it."""
        doubt = incident.doubt
        telling = (one.made.request.is_promised or incident.trial.whose(one.made) for one in incident.trial.doubts)
        if doubt.change == "differs" and not any(telling):
            return self.by_itself(incident)
        seconds = min(time.monotonic() - incident.trial.began, _CONTROL_SECONDS) + _LINGER_SECONDS
        if not await self.renew():
            return replace(incident, proof=Proof.SHOWN if doubt.made.exchange.failure else Proof.NOT_AGAIN)
        if changes := await self._changes_alone(incident, rounds=2 * times, pause=seconds):
            await self.renew()
            if self.server.settings.launched and doubt.change in changes:
                return self.by_itself(incident)
            # It is still the same process, or a new one that lacks what the request needs.
            return replace(self.by_itself(incident), proof=Proof.SHOWN if doubt.made.exchange.failure else Proof.NO_CONTROL)
        for episode in suspects:
            await self.renew()
            with suppress(NotApplicable):
                for count in range(1, times + 1):
                    if again := await self.play(episode, doubt if episode is suspects[0] else None, _LINGER_SECONDS / count):
                        again.trial.words += f" ({count} times)" if count > 1 else ""
                        break
                if again:
                    # Calls that build on each other need one round to get back in step.
                    lasts = not await self.is_right_alone(again) and not await self.is_right_alone(again)
                    if lasts or doubt.change == "lost":
                        await self.renew()
                        return replace(again, proof=Proof.SHOWN)
        return incident

    def by_itself(self, incident: Incident) -> Incident:
        request = incident.doubt.made.request
        request.wavers.add(incident.doubt.change)
        request.errors_in_a_row = 0
        return replace(incident, proof=Proof.BY_ITSELF)

    async def is_right_alone(self, incident: Incident, *, at_least: int = 1) -> bool:
        return not await self._changes_alone(incident, at_least=at_least)

    async def _changes_alone(self, incident: Incident, *, rounds: int = 1, at_least: int = 1, pause: float = 0) -> set[Change]:
        """Play the control: the same requests one at a time, by the first client or a new one, as the doubted one was."""
        doubt, first = incident.doubt, incident.trial
        if incident.is_death and not (self._client and self.server.run.sessions.is_live(self._client)):
            return {doubt.change}
        requests = [made.request for made in first.made] or [first.request]
        affordable = _CONTROL_SECONDS / max(sum(request.seconds for request in requests), 0.001)
        rounds = max(rounds, min(math.ceil(at_least / max(requests.count(doubt.made.request), 1)), int(affordable)))

        async def plainly(trial: Trial) -> None:
            by = trial.client if doubt.made.session is first.client else await trial.another_client()
            for request in requests * rounds:
                await trial.ask(request, by)
            await asyncio.sleep(pause)

        assert self._client
        if not self.server.run.sessions.is_live(self._client):
            return {doubt.change}
        episode = Episode(Condition(name="alone", words="alone", play=plainly), doubt.made.request)
        try:
            doubts = await Trial(self.server, self._client, episode, self.requests).run()
        except NotApplicable:
            return {doubt.change}
        return {one.change for one in doubts if one.change != "differs" or doubt.change == "differs"}

    async def renew(self) -> bool:
        """Get a new first client, of a new server if we start it. False if one that we did not start takes no client."""
        server, old = self.server, self._client
        assert old
        if server.run.sessions.is_gone:
            return False
        if server.settings.launched:
            await server.retire(old)
            await server.restart()
        else:
            await server.close(old)
            episode = Episode(Condition(name="connect", words="", play=_connect), self.requests[0])
            trial = Trial(server, old, episode, self.requests)
            trial.afterwards = []
            with suppress(NotApplicable):
                if any(doubt.made.exchange.failure or doubt.said for doubt in await trial.run()):
                    return False
        try:
            await self.client()
        except Blocked:
            return False
        return True


async def _connect(trial: Trial) -> None:
    await trial.ask(by=await trial.another_client())

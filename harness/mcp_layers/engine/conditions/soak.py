"""Long use: plain calls, plain sessions and random conditions in turn, with a look at the server's process after each."""

import asyncio
import gc
import itertools
import random
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.calls.experiment import Proof
from mcp_layers.engine.conditions.experiments import Incident, Lab
from mcp_layers.engine.conditions.families import CONDITIONS, fits, reported
from mcp_layers.engine.conditions.growth import LEAST_SAMPLES
from mcp_layers.engine.conditions.shrinking import shrink
from mcp_layers.engine.conditions.trial import Condition, Episode, Trial
from mcp_layers.engine.conditions.working import Working, find_harmless
from mcp_layers.engine.probe import Probe
from mcp_layers.model.problem import NotApplicable, counted
from mcp_layers.model.result import Activity, Sample, Soaked
from mcp_layers.model.revisions import MODERN

_SAMPLES = 36
_SESSIONS = 200
_CALLS = 1000
_LONGEST_TURN = 1.5
_SHRINKING_SECONDS = 45


async def _call(trial: Trial) -> None:
    """The first client asks, as it does after every condition."""


async def _session(trial: Trial) -> None:
    trial.afterwards = []
    await trial.ask(by=await trial.another_client(fail_if_overloaded=True))


CALL = Condition(name="call", words="in a plain request", play=_call)
SESSION = Condition(name="session", words="in a new session", play=_session)


def eras(server: Probe) -> list[Probe]:
    """Return the newest revision with sessions, and then the one without.

    On stdio, where each has its own process, one of them.
    """
    revisions = [*[one for one in server.spoken if one != MODERN][:1], *[one for one in server.spoken if one == MODERN]]
    return [server.on(revision) for revision in revisions[: 1 if server.transport == "stdio" or server.takes_one_client else 2]]


class Soak:
    def __init__(self, server: Probe) -> None:
        self._server, self._run = server, server.run
        self.record = Soaked(seed=server.options.seed)
        self.programs: set[str] = set()
        """The names of the server's processes."""
        self.passing: list[Incident] = []
        """Those after which the server was right again."""
        self.lasting: Incident | None = None
        """The one that ended the soak."""
        self.drifted: dict[str, tuple[Working, Exchange, int]] = {}
        """By label, each declared request that has stopped giving what is declared: how, and after how many requests."""
        self.is_limited = False
        self._labs: dict[str, Lab] = {}
        self._history: list[Episode] = []

    async def prepare(self) -> Lab:
        """Return the first era's lab."""
        # The other checks' clients would be quiet all the while, and their end would be put down to something else.
        await self._run.sessions.close_all()
        for era in eras(self._server):
            self._labs[era.revision] = Lab(era, await find_harmless(era))
        self._note_earlier_drift()
        requests = [request.control for lab in self._labs.values() for request in lab.requests]
        self.record.tools = sorted({request.subject for request in requests if request.method == "tools/call"})
        return next(iter(self._labs.values()))

    def _note_earlier_drift(self) -> None:
        """The checks before the soak may have worn a result out already. If none has changed anything, that counts too."""
        if not all(map(self._server.permissions.only_reads, self._server.facts.tools.get("called", []))):
            return
        for request in (request for lab in self._labs.values() for request in lab.requests):
            first = declared_calls(self._server).first_sending(request.label) if request.alone.request.is_call else None
            if first and request.alone.mismatch and first.exchange.revision == request.control.revision:
                self.drifted.setdefault(request.label, (request, request.control, 0))

    async def go(self) -> None:
        seconds, began, throttle = self._server.options.soak, time.monotonic(), self._run.traffic.throttle
        waited = throttle.waited
        for lab in self._labs.values():
            await lab.client()
        self._run.traffic.when_full()
        activities = self._activities()
        for activity, episodes in itertools.cycle(activities.items()):
            turn_ends = time.monotonic() + min(seconds / _SAMPLES, _LONGEST_TURN)
            while time.monotonic() < turn_ends and not (self.lasting or self.is_limited):
                await self._take(next(episodes))
                self.is_limited = throttle.waited > waited or throttle.has_given_up
            self.record.seconds = round(time.monotonic() - began, 1)
            if self.lasting:
                return
            await self._sample(activity)
            if activity == "conditions":
                # Closed sessions are cycles, and the command line makes collections rare for the sake of short runs.
                gc.collect()
            done = f"{counted(self.record.sessions, 'session')} and {counted(self.record.calls, 'request')}"
            self._server.progress(f"soaking for {seconds:g} s\n{done} in {self.record.seconds:.0f} s")
            # On a slow machine it takes up to twice the time, since wear needs numbers.
            enough = self.record.sessions >= _SESSIONS if "sessions" in activities else self.record.calls >= _CALLS
            is_over = time.monotonic() >= began + seconds * (1 if enough else 2)
            # With fewer samples no growth would show, and a leak would pass.
            if self.is_limited or (is_over and not 0 < len(self.record.samples) < LEAST_SAMPLES):
                await asyncio.sleep(began + seconds - time.monotonic())
                return

    def _activities(self) -> dict[Activity, Iterator[Episode]]:
        """Each has its own dice, so that a seed gives the same episodes however many of them a turn has time for."""

        def episodes(conditions: list[Condition], labs: list[Lab]) -> Iterator[Episode]:
            dice = random.Random(self.record.seed)
            fitting = [(lab, one) for lab in labs for one in conditions if fits(lab.server, one)]
            choices = [Episode(one, request) for lab, one in fitting for request in lab.requests]
            # A slow request gets as much of the time as a quick one.
            weights = [1 / max(round(episode.request.seconds, 1), 0.1) for episode in choices]
            while True:
                yield from dice.choices(choices, weights)

        labs = list(self._labs.values())
        activities: dict[Activity, Iterator[Episode]] = {"calls": episodes([CALL], labs)}
        if self._server.transport != "stdio" and labs[0].server.revision != MODERN and not self._server.takes_one_client:
            activities["sessions"] = episodes([SESSION], labs[:1])
        return activities | {"conditions": episodes([CALL, *(one for one in CONDITIONS if one.in_soak)], labs)}

    async def _take(self, episode: Episode) -> None:
        lab = self._labs[episode.request.control.revision]
        if episode.condition.name in reported(self._server) - {CALL.name, SESSION.name}:
            return
        self._history.append(episode)
        with suppress(NotApplicable):
            if incident := await lab.play(episode):
                await self._look_into(lab, incident)
        self.record.sessions, self.record.calls = (
            sum(one.sessions for one in self._labs.values()),
            sum(one.calls for one in self._labs.values()),
        )
        lab.forget_traffic()

    async def _look_into(self, lab: Lab, incident: Incident) -> None:
        name = incident.trial.episode.condition.name
        if not await lab.is_right_alone(incident):
            if incident.doubt.change == "differs":
                lab.by_itself(incident)
                request = incident.doubt.made.request
                is_alone_in_writing = all(one.read_only or one is request for one in lab.requests)
                if request.declared and request.is_promised and is_alone_in_writing:
                    self.drifted.setdefault(request.label, (request, incident.doubt.made.exchange, self.record.calls))
            else:
                self.lasting = incident
        elif name in (CALL.name, SESSION.name) and incident.doubt.change != "lost":
            self.passing.append(lab.by_itself(incident))
        elif name not in reported(self._server):
            self.passing.append(repeated := await lab.repeat(incident))
            if repeated.proof is not Proof.BY_ITSELF:
                reported(self._server).add(name)

    async def _sample(self, after: Activity) -> None:
        process = (await next(iter(self._labs.values())).client()).server
        # In a container we would only see our relay.
        if not self._server.settings.container and (usage := process.usage()):
            self.programs |= usage.programs
            done = self.record.model_dump(include={"seconds", "sessions", "calls"})
            megabytes = round(usage.memory / 2**20, 2)
            self.record.samples.append(Sample(after=after, megabytes=megabytes, threads=usage.threads, files=usage.files, **done))

    async def shrunk(self) -> Incident:
        """Return the lasting incident, with the fewest steps that we find to bring it about.

        The next client gets a new server.
        """
        assert self.lasting
        incident = replace(self.lasting, after=self._history[:-1])
        if self._server.settings.launched:
            self._server.progress("looking for the fewest steps that break the server")
            request = incident.trial.request
            plain = [Episode(CALL, request), *[episode for episode in self._history if episode.condition is SESSION][:1]]
            incident = await shrink(self._labs, self._history, plain, _SHRINKING_SECONDS + self.record.seconds) or incident
        await next(iter(self._labs.values())).renew()
        return incident

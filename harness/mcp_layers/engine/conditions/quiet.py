"""A client that says nothing for a long time, and then goes on."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.http import has_expired
from mcp_layers.clients.raw.session import Session
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.engine.calls.experiment import Proof
from mcp_layers.engine.conditions.experiments import Incident, Lab
from mcp_layers.engine.conditions.trial import Condition, Episode, Trial
from mcp_layers.model.problem import counted
from mcp_layers.model.revisions import MODERN

_CROWDING_SECONDS = 5
_HINT = "Set no write or idle time-out on a stream, check a pooled connection before its use, and give an expired session 404."


class Quiet:
    def __init__(self, lab: Lab, client: Session) -> None:
        self._lab, self.client = lab, client
        self.heard: set[str] = set()
        """The methods of the server's notifications."""
        self._stream: Exchange | None = None

    async def warm_up(self) -> None:
        """Make each request once, so that whatever the server opens on first use has the time to go stale."""
        await self._asks_all("").run()

    def _asks_all(self, words: str) -> Trial:
        async def ask_all(trial: Trial) -> None:
            for request in trial.requests:
                await trial.ask(request)

        episode = Episode(Condition(name="quiet", words=words, play=ask_all, hint=_HINT), self._lab.requests[0])
        return Trial(self._lab.server, self.client, episode, self._lab.requests)

    @contextmanager
    def listening(self) -> Iterator[None]:
        connection = self.client.connection
        listens = self.client.revision != MODERN and not self._lab.server.has_failed("http.served-while-listening")
        with self.client.hearing(lambda frame: self.heard.add(str(frame.message.get("method")))):
            if isinstance(connection, StreamableConnection) and listens:
                self._stream = connection.listen()
            yield

    @property
    def may_have_missed_news(self) -> bool:
        """The newest revision tells only subscribers, and a GET stream may have ended."""
        http = self._stream.http if self._stream else None
        return self.client.revision == MODERN or bool(http and http.is_stream and http.ended.is_set())

    async def goes_on(self, sessions_meanwhile: int) -> Incident | None:
        lab, trial = self._lab, self._asks_all(f"after a session has been quiet for {self.client.idle:.0f} s")
        doubts = await trial.run()
        if any(has_expired(made.exchange) for made in trial.made):
            return await self._crowded_out(sessions_meanwhile)
        if not doubts or doubts[0].change == "differs":
            return None
        incident = await lab.examine(trial)
        # The control is the client that has been busy all the while.
        return incident if await lab.play(trial.episode) else replace(incident, proof=Proof.SHOWN)

    async def _crowded_out(self, sessions: int) -> Incident | None:
        """A session may expire with time, but not because others have come and gone."""
        lab, seconds = self._lab, 0.0

        async def crowd(trial: Trial) -> None:
            nonlocal seconds
            waiting, count = await trial.another_client(), 0
            while count < sessions and waiting.idle < _CROWDING_SECONDS:
                await lab.server.close(await trial.another_client())
                count += 1
            seconds, trial.afterwards = waiting.idle, []
            trial.words = f"when a session is quiet while {counted(count, 'other session')} come and go"
            trial.send(by=waiting)

        async def wait(trial: Trial) -> None:
            waiting, trial.afterwards = await trial.another_client(), []
            await asyncio.sleep(seconds + 0.5)
            trial.send(by=waiting)

        hint = "Remove a session from the table when it ends, and never drop a live one to make room."
        crowding = Condition(name="crowded out", words="", play=crowd, hint=hint)
        incident = await lab.play(Episode(crowding, lab.requests[0]))
        if incident and not await lab.play(Episode(replace(crowding, play=wait), lab.requests[0])):
            return replace(incident, proof=Proof.SHOWN)
        return None

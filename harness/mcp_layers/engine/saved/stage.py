"""Plays a sequence of saved calls from a clean state, and leaves out each call that is not safe to make there."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mcp_layers.engine.calls.replay import replay
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, Sent
from mcp_layers.engine.running import NotRunning, running
from mcp_layers.engine.sandbox.second_copy import SecondCopy, second_copy
from mcp_layers.engine.saved.file import SavedCall, Sequence
from mcp_layers.engine.saved.outcomes import Outcome, Places, outcome_of
from mcp_layers.engine.saved.surroundings import Surroundings
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import Blocked, Found, NotApplicable, Problem, clip
from mcp_layers.model.redaction import MASK, Redactor
from mcp_layers.model.reply import written
from mcp_layers.runtime.sandbox.instrument import Sandbox
from mcp_layers.runtime.upstream.messages import UpstreamRequest


@dataclass(frozen=True)
class Played:
    sent: Sent
    outcome: Outcome
    made_up: UpstreamRequest | None
    """The first of its requests to which we had to make up the reply."""
    obstacle: str
    """What the sandbox may have kept it from."""


@dataclass
class Play:
    """What came of a sequence. Calls go by their positions in it."""

    played: dict[int, Played] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    """Each call that was not made, with the reason."""
    faults: dict[int, Problem] = field(default_factory=dict)
    """The call that got no response, or whose tool is gone. It ends the play."""
    has_started: bool = False
    cut_short: str = ""
    """Why it could not go on, if no call is to blame."""
    changed_files: set[Path] = field(default_factory=set)


class Stage:
    """It is the copy in the sandbox. Without one it is a new process of the server, or else the server that is running."""

    def __init__(self, judged: Probe, copy: SecondCopy | None, revision: str) -> None:
        self._judged, self.copy, self.revision = judged, copy, revision

    @property
    def server(self) -> Probe:
        """It has the tools, the settings and the safety rules, whichever process a play gets."""
        return (self.copy.server if self.copy else self._judged).on(self.revision)

    async def play(self, sequence: Sequence, surroundings: Surroundings | None = None) -> Play:
        play, surroundings = Play(), surroundings or Surroundings()
        try:
            chosen = await self._chosen(sequence, play)
            if chosen:
                async with self._clean_server(surroundings) as server:
                    await server.session()
                    play.has_started = True
                    await self._make(server, chosen, Places(server, surroundings.env.get("HOME", "")), play)
        except (Found, NotRunning) as failure:
            if not play.has_started:
                play.cut_short = f"a server for them did not start: {failure.problem.message}"
        except (Blocked, NotApplicable) as refusal:
            play.cut_short = str(refusal)
        reason = play.cut_short or f"an earlier call has not given {'a result' if play.faults else 'a value that is needed'}"
        for at in range(len(sequence.calls)):
            if at not in play.played and at not in play.faults:
                play.left_out.setdefault(at, reason)
        return play

    async def play_to_its_end(self, sequence: Sequence, surroundings: Surroundings | None = None) -> Play:
        """Raise NotApplicable if the play is cut short, since it then shows nothing about the remaining calls."""
        play = await self.play(sequence, surroundings)
        if play.cut_short:
            raise NotApplicable(play.cut_short)
        return play

    async def _chosen(self, sequence: Sequence, play: Play) -> dict[int, SavedCall]:
        """Return the calls that may be made, with their secrets. A later call could depend on a write that is left out."""
        chosen, tools = {}, await self._judged.tools()
        for at, saved in enumerate(sequence.calls):
            if saved.tool not in tools:
                play.faults[at] = Problem(message="the tool is no longer offered")
                break
            call = self._with_its_secrets(saved)
            reason = await self._why_not(call, sequence)
            if not reason:
                chosen[at] = call
            elif self.server.permissions.may_leave_traces(call.tool):
                play.left_out |= dict.fromkeys(range(at, len(sequence.calls)), reason)
                break
            else:
                play.left_out[at] = reason
        return chosen

    def _with_its_secrets(self, call: SavedCall) -> SavedCall:
        """A secret or a variable's value is never saved. It comes from the declared call that looks the same when masked."""
        if MASK not in written(call.arguments):
            return call
        for declared in self._judged.run.target.settings.calls:
            if declared.tool == call.tool and self._judged.redactor.data(declared.arguments) == call.arguments:
                return call.model_copy(update={"arguments": declared.arguments})
        return call

    async def _why_not(self, call: SavedCall, sequence: Sequence) -> str:
        server, tool = self.server, clip(call.tool, 100)
        permissions, stand_in = server.permissions, server.run.stand_in
        if call.tool not in await server.tools():
            return f"the copy in the sandbox does not offer {tool}"
        if MASK in written([call.arguments, call.arguments_from]):
            return f"{tool} needs a secret that no declared call has"
        if permissions.denies(call.tool):
            return f"`deny` names {tool}"
        # What was chosen in the sandbox may name the user's own things, which `allow` does not hand over.
        if not (permissions.may_feed(call.tool) if sequence.sandboxed else permissions.may_invent(call.tool)):
            return f"{tool} is not safe to call without the sandbox"
        if not (call.arguments_from or permissions.permits(call.tool, call.arguments)):
            return f"a declared call of {tool} is made only once"
        if "upstream" in call.result and not (server.run.sandbox or (stand_in and stand_in.placeholders())):
            return f"{tool} would reach its real API without the sandbox"
        return ""

    @asynccontextmanager
    async def _clean_server(self, surroundings: Surroundings) -> AsyncIterator[Probe]:
        run = self._judged.run
        env = {name: value for name, value in surroundings.env.items() if name not in run.settings.env}
        if self.copy:
            await (self.copy.reset() if surroundings == Surroundings() else self.copy.reset_with(env, surroundings.commands))
            yield self.server
        elif not run.settings.launched:
            yield self.server
        elif run.cannot_run_twice:
            raise NotApplicable("they need a clean server, and a second one cannot run beside the first")
        else:
            settings = run.target.settings
            settings = settings.model_copy(update={"env": settings.env | env})
            async with running(replace(run.target, settings=settings, only_client="raw")) as fresh:
                server = Probe(fresh, fresh.sessions.spoken[0]).on(self.revision)
                await server.tools()
                yield server

    async def _make(self, server: Probe, calls: dict[int, SavedCall], places: Places, play: Play) -> None:
        # A request keeps its label when it is given its arguments.
        positions = {f"saved call {at + 1}": at for at in calls}
        requests = [_request(label, calls[at], places) for label, at in positions.items()]
        sandbox, stand_in = server.run.sandbox, server.run.stand_in
        if stand_in and self._judged.may_call_an_api:
            await stand_in.await_quiet()  # Or what it asks as it starts would be taken for a part of the first call.
        files = sandbox.snapshot() if sandbox else None

        async def send(request: Request) -> Sent:
            at, began = positions[request.label], time.monotonic()
            try:
                with unasked(), server.on_purpose():
                    sent = await server.play(request)
            except Found as found:
                play.faults[at] = found.problem
                raise
            asked = stand_in.since(began) if stand_in else []
            obstacle = _obstacle(sandbox, sent, began) if sandbox else ""
            made_up = next((one for one in asked if one.got_a_made_up_reply), None)
            secrets = Redactor()
            outcome = places.hidden(outcome_of(sent, asked, secrets))
            play.played[at] = Played(sent, secrets.data(outcome), made_up, obstacle)
            return sent

        async for _ in replay(server, requests, send):
            pass
        if sandbox and files is not None:
            changes = sandbox.changes(files, sandbox.snapshot())
            play.changed_files = {path for path, change in changes.items() if change == "changed"}


def _obstacle(sandbox: Sandbox, sent: Sent, began: float) -> str:
    seen = sandbox.obstacles(began)
    if seen:
        return seen[0]
    return "" if sent.succeeded else sandbox.refusal_in(sent.reply.text)


def _request(label: str, call: SavedCall, places: Places) -> Request:
    params: dict[str, Any] = {"name": call.tool, "arguments": places.filled(call.arguments)}
    return Request(label, "tools/call", params, name=call.name or None, arguments_from=places.filled(call.arguments_from))


@asynccontextmanager
async def stage_for(server: Probe, revision: str) -> AsyncIterator[Stage]:
    """Give the block a stage, and leave the copy clean for the next check."""
    copy = await second_copy(server)
    try:
        yield Stage(server, copy, revision)
    finally:
        if copy:
            await copy.reset()

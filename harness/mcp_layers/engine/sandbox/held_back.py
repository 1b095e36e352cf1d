"""Declared calls that are made only once on the judged server are repeated on the copy, by the checks that ask for that."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.calls.replay import replay
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sandbox.second_copy import SecondCopy, second_copy
from mcp_layers.engine.view import per_target
from mcp_layers.model.problem import Blocked, Found, NotApplicable

_MOST_REHEARSALS = 3


class _Stage:
    """The copy, with the declared calls that are known to give their results there. The others count as failed."""

    def __init__(self, copy: SecondCopy) -> None:
        self.copy, self.declared = copy, declared_calls(copy.server)
        self._calls_when_left = -1

    async def rehearse(self) -> None:
        """Make the calls, and find out whether they hold again at once, or only from a clean state."""
        server, declared = self.copy.server, self.declared
        await self.copy.reset()
        for request in await declared.repeatable(server, with_flows=True):
            with self.copy.observing() as effects, suppress(Found, Blocked):
                if (await declared.make(server, request.label)).mismatch:
                    declared.failed.add(request.label)
            if effects.met_a_made_up_reply:
                declared.failed.add(request.label)
        if await self._misses():
            declared.hold_only_from_a_clean_state = True
            await self._keep_those_that_hold_from_a_clean_state()
        self.leave()

    async def _keep_those_that_hold_from_a_clean_state(self) -> None:
        for _ in range(_MOST_REHEARSALS):
            await self.copy.reset()
            misses = await self._misses()
            if not misses:
                return
            # The later calls then meet another state, so they are tried again.
            self.declared.failed |= misses
        self.declared.failed |= self.declared.calls.keys()

    async def _misses(self) -> set[str]:
        sequence = await self.declared.repeatable(self.copy.server, with_flows=True)
        misses = {request.label for request in sequence}
        with suppress(Found):
            async for sent in replay(self.copy.server, sequence):
                if not sent.mismatch:
                    misses.remove(sent.request.label)
        return misses

    async def enter(self) -> None:
        if self.declared.hold_only_from_a_clean_state or self.copy.calls != self._calls_when_left:
            await self.copy.reset()

    def leave(self) -> None:
        self._calls_when_left = self.copy.calls


@per_target
async def _stage(server: Probe) -> _Stage | None:
    """Return None unless a call that was held back works on the copy."""
    declared, permissions = declared_calls(server), server.permissions
    repeatable = {request.label for request in await declared.repeatable(server, with_flows=True)}
    held_back = {
        label
        for label, call in declared.calls.items()
        if label not in repeatable and label not in declared.failed and not call.once and not permissions.denies(call.tool)
    }
    copy = await second_copy(server) if held_back else None
    if copy is None:
        return None
    stage = _Stage(copy)
    stage.declared.failed |= declared.failed
    stage.declared.tried_without_credentials |= declared.tried_without_credentials
    try:
        await stage.rehearse()
        working = {request.label for request in await stage.declared.repeatable(copy.server, with_flows=True)}
    except (Found, Blocked, NotApplicable):
        return None
    repeated = {declared.calls[label].tool for label in held_back & working}
    server.facts.not_repeated = [tool for tool in server.facts.not_repeated if tool not in repeated]
    return stage if repeated else None


@asynccontextmanager
async def where_held_back_calls_repeat(server: Probe) -> AsyncIterator[Probe]:
    """Give the block the copy on this probe's revision, ready for the declared calls. Raise NotApplicable if it adds none."""
    stage = await _stage(server.newest)
    if stage is None:
        raise NotApplicable("no call that was held back can be repeated in the sandbox")
    await stage.enter()
    there = stage.copy.server.on(server.revision)
    try:
        yield there
    except Found as found:
        # It may turn out not to count, and must then not take away what the judged server has shown.
        server.report(found.problem)
        raise NotApplicable(found.problem.message) from None
    except Blocked as reason:
        raise NotApplicable(str(reason)) from None
    finally:
        stage.leave()
        if through_the_adapter := there.facts.tools.get("adapter"):
            server.facts.used("adapter", *through_the_adapter)

"""Finds the fewest steps that break a new server as a soak has broken one."""

import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace

from mcp_layers.engine.conditions.experiments import Incident, Lab
from mcp_layers.engine.conditions.trial import Step
from mcp_layers.model.problem import NotApplicable

_LINGER_SECONDS = 0.3
_ENOUGH_TO_WEAR = 300
"""The server had also been used before the soak, so a new one may need more steps than the soak made."""


class Shrinker:
    def __init__(self, labs: dict[str, Lab], seconds: float) -> None:
        """There is a lab for each revision."""
        self._labs, self._deadline = labs, time.monotonic() + seconds
        self._best: Incident | None = None

    async def shrink(self, history: list[Step], plain: list[Step]) -> Incident | None:
        """`plain` are steps without any condition, which are the likeliest to do it by repetition alone."""
        if not (await self._breaks(history[-2:]) or await self._breaks(history * (2 + _ENOUGH_TO_WEAR // len(history)))):
            return None
        for step in plain if len(self._steps) > 2 else ():
            if await self._breaks([step] * 2 * len(self._steps)):
                return self._best
        await self._leave_out(lambda at, step: step.condition.name)
        if len({step.condition.name for step in self._steps}) > 1:
            await self._leave_out(lambda at, step: at)
        return self._best

    @property
    def _steps(self) -> list[Step]:
        return [*self._best.after, self._best.trial.step] if self._best else []

    async def _leave_out(self, key: Callable[[int, Step], Hashable]) -> None:
        """Halves of the steps' keys, then quarters, down to single ones."""
        keyed = [(key(at, step), step) for at, step in enumerate(self._steps)]
        size = len(dict(keyed))
        while size > 1:
            size, keys = (size + 1) // 2, list(dict(keyed))
            for start in range(0, len(keys), size):
                rest = [pair for pair in keyed if pair[0] not in keys[start : start + size]]
                if len(rest) < len(keyed) and await self._breaks([step for _, step in rest]):
                    keyed = rest[: len(self._steps)]

    async def _breaks(self, steps: list[Step]) -> bool:
        """Whether they do lasting harm to a new server. If so, they are the best so far, up to the step that showed it."""
        if not steps or time.monotonic() > self._deadline:
            return False
        await self._labs[steps[0].request.control.revision].renew()
        for at, step in enumerate(steps):
            lab = self._labs[step.request.control.revision]
            with suppress(NotApplicable):
                incident = await lab.play(step, linger=_LINGER_SECONDS * (len(steps) < 4 or at == len(steps) - 1))
                if incident and incident.doubt.change != "differs" and not await lab.is_right_alone(incident):
                    self._best = replace(incident, proof="shown", after=steps[:at])
                    return True
            lab.forget_traffic()
            if time.monotonic() > self._deadline:
                break
        return False

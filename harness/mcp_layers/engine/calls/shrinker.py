"""Finds the fewest steps of a sequence that still show a fault."""

import time
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

Step = TypeVar("Step")


class Shrinker(Generic[Step]):
    def __init__(
        self, play: Callable[[list[Step]], Awaitable[int | None]], seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        """`play` tries some steps from a clean state. It returns how many of them it took to show the fault, or None."""
        self._play, self._clock, self._deadline = play, clock, clock() + seconds
        self.best: list[Step] = []
        """The last steps that have shown the fault. Empty until some have."""

    @property
    def is_out_of_time(self) -> bool:
        return self._clock() > self._deadline

    async def shows(self, steps: list[Step]) -> bool:
        """Try these steps. If they show the fault, they become the best, up to the one that showed it."""
        if not steps or self.is_out_of_time:
            return False
        needed = await self._play(steps)
        if needed is not None:
            self.best = steps[:needed]
        return needed is not None

    async def leave_out_steps(self) -> None:
        """Leave out half of the best steps, then each quarter, and so on down to single steps."""
        await self._leave_out(list(range(len(self.best))))

    async def leave_out_kinds(self, kind_of: Callable[[Step], Hashable]) -> None:
        """Leave out all steps of a kind together, which is much quicker for a long sequence of few kinds."""
        await self._leave_out([kind_of(step) for step in self.best])

    async def _leave_out(self, groups: list[Hashable]) -> None:
        """`groups` has the group of each of the best steps."""
        size = len(set(groups))
        while size > 1:
            size = (size + 1) // 2
            distinct = list(dict.fromkeys(groups))
            for start in range(0, len(distinct), size):
                dropped = set(distinct[start : start + size])
                kept = [at for at, group in enumerate(groups) if group not in dropped]
                if len(kept) < len(groups) and await self.shows([self.best[at] for at in kept]):
                    groups = [groups[at] for at in kept[: len(self.best)]]

"""Decides whether something that we did is the cause of a fault: by doing it again, and by leaving it out."""

from collections.abc import Awaitable, Callable
from enum import Enum, auto

from mcp_layers.model.problem import NotApplicable

ShowsTheFault = Callable[[], Awaitable[bool]]
"""Plays something once, and returns whether the fault showed. It raises NotApplicable if it cannot be played."""


class Proof(Enum):
    SHOWN = auto()
    """The fault comes with the treatment, and stays away without it."""
    NOT_AGAIN = auto()
    """The treatment did not bring the fault back often enough."""
    BY_ITSELF = auto()
    """The fault also shows without the treatment."""
    NO_CONTROL = auto()
    """Nothing could be played without the treatment, so nothing can tell."""


async def experiment(
    *,
    control: ShowsTheFault,
    treatment: ShowsTheFault | None = None,
    controls: int = 1,
    confirmations: int = 1,
    tries: int | None = None,
) -> Proof:
    """A fault has been seen under some treatment, such as another client, another revision or a condition. Find out why.

    The treatment and the control take turns, so that a fault which comes with time shows in both. The treatment gets `tries`
    turns to show the fault `confirmations` times, and by default must show it on every turn. After each of its turns the
    control is played `controls` times, and must never show the fault. Without a treatment, only the control is played.
    """
    missing = confirmations
    for turns_left in reversed(range(tries or confirmations)):
        if treatment is None or await _shows(treatment):
            missing -= 1
        try:
            for _ in range(controls):
                if await control():
                    return Proof.BY_ITSELF
        except NotApplicable:
            return Proof.NO_CONTROL
        if missing == 0:
            return Proof.SHOWN
        if missing > turns_left:
            break
    return Proof.NOT_AGAIN


async def _shows(treatment: ShowsTheFault) -> bool:
    try:
        return await treatment()
    except NotApplicable:
        return False

"""Finds the fewest episodes that break a new server as a soak has broken one."""

from contextlib import suppress
from dataclasses import replace

from mcp_layers.engine.calls.experiment import Proof
from mcp_layers.engine.calls.shrinker import Shrinker
from mcp_layers.engine.conditions.experiments import Incident, Lab
from mcp_layers.engine.conditions.trial import Episode
from mcp_layers.model.problem import NotApplicable

_LINGER_SECONDS = 0.3
_ENOUGH_TO_WEAR = 300
"""The server had also been used before the soak, so a new one may need more episodes than the soak made."""


async def shrink(labs: dict[str, Lab], history: list[Episode], plain: list[Episode], seconds: float) -> Incident | None:
    """There is a lab for each revision. The `plain` episodes have no condition, and may do it by repetition alone."""
    best: Incident | None = None

    async def does_lasting_harm(episodes: list[Episode]) -> int | None:
        nonlocal best
        await labs[episodes[0].request.control.revision].renew()
        for played, episode in enumerate(episodes, 1):
            lab = labs[episode.request.control.revision]
            lingers = len(episodes) < 4 or played == len(episodes)
            with suppress(NotApplicable):
                incident = await lab.play(episode, linger=_LINGER_SECONDS if lingers else 0)
                if incident and incident.doubt.change != "differs" and not await lab.is_right_alone(incident):
                    best = replace(incident, proof=Proof.SHOWN, after=episodes[: played - 1])
                    return played
            lab.forget_traffic()
            if shrinker.is_out_of_time:
                break
        return None

    shrinker: Shrinker[Episode] = Shrinker(does_lasting_harm, seconds)
    if not (await shrinker.shows(history[-2:]) or await shrinker.shows(history * (2 + _ENOUGH_TO_WEAR // len(history)))):
        return None
    for episode in plain if len(shrinker.best) > 2 else ():
        if await shrinker.shows([episode] * 2 * len(shrinker.best)):
            return best
    await shrinker.leave_out_kinds(lambda episode: episode.condition.name)
    if len({episode.condition.name for episode in shrinker.best}) > 1:
        await shrinker.leave_out_steps()
    return best

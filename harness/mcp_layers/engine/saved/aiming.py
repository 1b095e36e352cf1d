"""Points a call that has worked at something that another call has written."""

import re
from dataclasses import replace

from mcp_layers.engine.explore.paths import takes_a_path
from mcp_layers.engine.explore.steps import Step, Value
from mcp_layers.engine.explore.tools import Place, Slot


def aimed_at(write: Step, step: Step, place: Place) -> Value | None:
    """Return the value with which this argument of the step would name what the write has written, if there is one."""
    value = step.values[place]
    source = value.source
    if source and source.tool is write.tool and value.path:
        return replace(value, source=write, path=re.sub(rf"\b{source.name}\b", write.name, value.path))
    theirs, own = {slot.place: slot for slot in write.slots}, next((slot for slot in step.slots if slot.place == place), None)
    names = [at for at, given in write.values.items() if (given.is_real or given.word) and at in theirs]
    # Of two paths, the later one is where a thing has been moved to.
    fitting = [at for at in reversed(names) if own and _mean_the_same(theirs[at], own)]
    if source and source.tool is write.tool:
        fitting += [at for at in names if at in source.values and source.values[at].value == value.value]
    if not fitting:
        return None
    given = write.values[fitting[0]]
    return given if given.path else Value(given.value, write, is_real=True)


def _mean_the_same(one: Slot, other: Slot) -> bool:
    return one.form.type == other.form.type and (one.words == other.words or (takes_a_path(one) and takes_a_path(other)))

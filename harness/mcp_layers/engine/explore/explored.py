"""What a relation is given: a tool with a call that works, which it can make again with some of its arguments changed."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from mcp_layers.engine.explore.confirm import Doubt
from mcp_layers.engine.explore.exploration import Exploration
from mcp_layers.engine.explore.paths import takes_a_folder, takes_a_path
from mcp_layers.engine.explore.pool import Pool
from mcp_layers.engine.explore.steps import A_NEW_WORD, Step, Value, example_arguments
from mcp_layers.engine.explore.tools import Place, Slot
from mcp_layers.engine.explore.words import IDS, Role
from mcp_layers.model.problem import Problem, require
from mcp_layers.runtime.sandbox.changes import Change

Changes = Mapping[Slot, Any]
"""For some arguments, a plain value or a Value. None leaves an optional one out."""

_LIMITS = {"limit", "pagesize", "perpage", "topk", "topn", "pagelimit", "first", "take"}
_OTHER_MEASURES = {
    "length",
    "char",
    "character",
    "byte",
    "token",
    "depth",
    "size",
    "width",
    "second",
    "age",
    "retry",
    "day",
    "line",
}
_WHOLE_LIST = 100
_MOST_READERS = 3


class Explored:
    def __init__(self, exploration: Exploration, working: Step) -> None:
        self.exploration, self.working, self.tool = exploration, working, working.tool
        self.name, self.role, self.slots = working.tool.name, working.tool.role, working.slots
        self.copy = exploration.explorer.copy
        """The copy in the sandbox, if that is what is being explored."""

    # Its arguments

    @cached_property
    def limit(self) -> Slot | None:
        """The argument that says how many entries to return at most."""
        return next((slot for slot in self.slots if self.role is Role.READS and slot.is_number and _is_a_limit(slot)), None)

    @cached_property
    def free_texts(self) -> list[Slot]:
        """The arguments that have worked with a word of ours, and so seem to take any text."""
        worked = [step for step in self.exploration.steps_of(self.tool) if step.worked]
        free = {place for step in worked for place, value in step.values.items() if value.word and value.value == value.word}
        return [slot for slot in self.slots if slot.place in free and not takes_a_path(slot)]

    def value_that_worked(self, slot: Slot) -> Value | None:
        given = (step.values.get(slot.place) for step in self.exploration.steps_of(self.tool) if step.worked)
        return next((value for value in given if value), None)

    def has_worked_with(self, slot: Slot, choice: Any) -> bool:
        worked = (step.values.get(slot.place) for step in self.exploration.steps_of(self.tool) if step.worked)
        return any(value and value.value == choice for value in worked)

    def slot_like(self, other: Slot) -> Slot | None:
        """Return its argument that means what another tool's does."""
        alike = [slot for slot in self.slots if slot.meaning == other.meaning and slot.form.type == other.form.type]
        return alike[0] if alike else None

    # The tools that belong with it

    @cached_property
    def creator(self) -> "Explored | None":
        """The tool that creates the things which this one reads, changes or deletes."""
        by_name, by_sight = self.exploration.creators_for(self.tool), self.exploration.creators_shown_by(self.tool)
        by_need = [step for step in self.working.needs if step.tool.role is Role.CREATES]
        same = [step for step in by_name if step.tool.nouns == self.tool.nouns]
        found = [step.tool.name for step in [*same, *by_need, *by_sight] if step.tool.name in self.exploration.working]
        return Explored(self.exploration, self.exploration.working[found[0]]) if found else None

    @cached_property
    def readers(self) -> list["Explored"]:
        """The tools that show what this one creates."""
        return [Explored(self.exploration, step) for step in self.exploration.readers_for(self.tool)[:_MOST_READERS]]

    # Calls

    async def attempt(self, changes: Changes | None = None) -> Step:
        """Make its working call with these changes. The relation ends if there is no response."""
        values = dict(self.working.values)
        for slot, value in (changes or {}).items():
            self._put(values, slot, value)
        require(self.tool.admits(example_arguments(values)), "the schema does not allow that call")
        step = await self.exploration.explorer.call(self.tool, values, self.slots)
        require(step.sent and not step.timed_out, "a call got no response")
        return step

    async def call_with(self, changes: Changes | None = None) -> Step:
        """As `attempt`, but the relation also ends if the call fails."""
        step = await self.attempt(changes)
        require(step.worked, "a call has failed")
        return step

    async def call_and_see_the_files(self, changes: Changes | None) -> tuple[Step, dict[Path, Change]]:
        """As `attempt`, with the files that the call has changed. Outside the sandbox we cannot see any."""
        if not self.copy:
            return await self.attempt(changes), {}
        # Neither the start of the server nor the calls that this one needs are its doing.
        await self.copy.server.session()
        await self.exploration.explorer.play_all(self.working.needs)
        with self.copy.observing() as effects:
            step = await self.attempt(changes)
        return step, effects.files

    def _put(self, values: dict[Place, Value], slot: Slot, value: Any) -> None:
        if value is None:
            values.pop(slot.place, None)
            return
        # A declared call has an object or an array as one value.
        values.pop(slot.place[:1], None)
        values[slot.place] = value if isinstance(value, Value) else Value(value)
        for sibling in self.slots:
            if sibling.options and sibling.options <= slot.options and sibling.place not in values:
                values[sibling.place] = self.value_that_worked(sibling) or Value(sibling.sample)

    @property
    def whole(self) -> Changes:
        """The changes with which it lists as much as it can."""
        most = min(self.limit.form.bound("maximum")[0], _WHOLE_LIST) if self.limit else 0
        return {self.limit: int(most)} if self.limit else {}

    @property
    def fixed(self) -> Changes:
        """The changes with which each call is the same one, and does not get new words."""
        values = self.working.values
        return {slot: Value(values[slot.place].value) for slot in self.slots if slot.place in values and values[slot.place].word}

    def pointed_at(self, made: Step) -> Changes:
        """Return the changes with which it is about the thing that this call has created. Empty if it takes no such argument."""
        pool, changes = Pool(), {}
        pool.learn(made)
        only_our_own = not self.exploration.explorer.server.permissions.may_feed(self.name)
        for slot in self.slots:
            usual = self.working.values.get(slot.place)
            is_a_folder_of_its_own = usual and not usual.source and takes_a_path(slot) and takes_a_folder(self.tool, slot)
            if usual and (usual.is_real or slot.words[-1] in IDS) and not slot.choices and not is_a_folder_of_its_own:
                for score, value in pool.suiting(self.tool, slot, only_our_own=only_our_own)[:1]:
                    if score >= 4 and (value.path or slot.words[-1] != "id" or made.word_for(slot)):
                        changes[slot] = value
        return changes if any(value.source is made for value in changes.values()) else {}

    async def create(self, changes: Changes | None = None) -> Step:
        """Create a thing. The relation ends if that is stored by an API, since the stand-in keeps nothing."""
        made = await self.call_with(changes)
        require(made.new_words and not made.upstream, "what the tool creates cannot be told from other things")
        return made

    async def create_in_full(self) -> Step:
        return await self.create(dict.fromkeys(self.free_texts, A_NEW_WORD))

    async def read(self, made: Step) -> Step:
        """Ask for this thing, or for the whole list if the tool cannot be asked for one."""
        return await self.attempt({**self.fixed, **self.whole, **self.pointed_at(made)})

    def doubt(
        self,
        message: str,
        *steps: Step,
        about: Slot | None = None,
        expect: dict[str, Any] | None = None,
        hint: str = "",
        despite_the_sandbox: bool = False,
    ) -> Doubt:
        """`steps` are the calls that show it, and `expect` is what a test would expect of the last of them."""
        is_made_up = steps[-1].met_a_made_up_reply
        problem = Problem(
            subject=f"{self.name} {about.label}" if about else self.name,
            message=message,
            actual="" if is_made_up else steps[-1].reply.shown,
            hint=hint,
            despite_the_sandbox=despite_the_sandbox,
        )
        return Doubt(problem, list(steps), expect)


def _is_a_limit(slot: Slot) -> bool:
    if "".join(slot.words) in _LIMITS:
        return not _OTHER_MEASURES & {word.rstrip("s.") for word in slot.description.lower().split()[:8]}
    if _OTHER_MEASURES & {*slot.words} and slot.words != ("size",):
        return False
    if slot.words[0] in ("max", "maximum", "num") or slot.words[-1] == "limit":
        return True
    return slot.words in (("count",), ("n",), ("k",), ("top",), ("size",), ("last",), ("most",)) and any(
        phrase in slot.description.lower() for phrase in ("most", "max", "number of", "how many")
    )

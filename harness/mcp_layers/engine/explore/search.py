"""Looks for arguments with which one tool works, and lets each error say what to try next."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from mcp_layers.engine.explore.explorer import Explorer
from mcp_layers.engine.explore.guesses import examples_in, repaired
from mcp_layers.engine.explore.paths import takes_a_path
from mcp_layers.engine.explore.steps import Step, Value, Values, example_arguments
from mcp_layers.engine.explore.tools import Place, Slot, Tool
from mcp_layers.engine.explore.words import IDS, NAMES, has_word
from mcp_layers.schema.forms import key_of

_ASKS_FOR_MORE = re.compile(r"(?i)required|missing|must|need|provide|specify|give|at least one|either|without")
_ASKS_FOR_LESS = re.compile(
    r"(?i)not use|only (?:for|with|when|valid)|not both|not (?:allowed|supported|valid) (?:for|with|when)"
)
_FINDS_NOTHING = re.compile(r"(?i)not found|not exist|no such|there is no|unknown|invalid")
_SAME_ERROR_LIMIT = 3


class Search:
    def __init__(self, explorer: Explorer, tool: Tool, slots: list[Slot], start: Values | None = None) -> None:
        """`start` has values that are kept until an error speaks against them."""
        self._explorer, self._tool, self._slots = explorer, tool, slots
        self._values = dict(start or {})
        self._options = {option for slot in slots if slot.place in self._values for option in slot.options}
        self._pinned: set[Place] = set()
        self._tried: set[str] = set()
        self._refusals: dict[Place, Counter[str]] = defaultdict(Counter)
        """For each argument, how much has spoken against each of its values."""
        self._errors: dict[Place, str] = {}
        """For each argument, the last error that was about it."""
        self._repairs: dict[Place, Value] = {}
        self._asked_for: set[Place] = set()

    def give(self, slot: Slot, value: Value | None = None) -> None:
        """Have this argument in every call, with this very value if there is one."""
        self._options |= slot.options
        self._asked_for |= slot.options
        if value:
            self._values[slot.place] = value
            self._pinned.add(slot.place)

    def start_afresh(self) -> None:
        """Choose every value again, because more is known now. A real one may suit the state that the server has now."""
        self._values = {place: value for place, value in self._values.items() if place in self._pinned}
        self._options = set(self._asked_for)
        # A tool that has failed without an optional id may need it as others did.
        for slot in self._slots if self._tried else ():
            if len(slot.options) == 1 and self._explorer.pool.is_used(slot):
                self._options |= slot.options
        self._tried.clear()
        for refusals in self._refusals.values():
            for key in [key for key in refusals if key.startswith("real ")]:
                refusals[key] //= 4

    async def run(self, tries: int, *, accept_hollow: bool = True) -> Step | None:
        """Return the call that has worked, or else the last one. None if there was nothing to try."""
        best = None
        errors: Counter[str] = Counter()
        for _ in range(tries):
            values = self._untried()
            if values is None:
                break
            step = await self._explorer.call(self._tool, values, self._slots)
            if not (best and best.worked) or (step.worked and not step.is_hollow):
                best = step
            if step.worked:
                self._explorer.pool.learn(step)
            errors[step.text] += 1
            # Other arguments would get the same reply of ours, or the same error.
            is_futile = step.met_a_made_up_reply or (errors[step.text] >= _SAME_ERROR_LIMIT and not self._has_a_guess())
            if step.fault or step.timed_out or is_futile or (step.worked and (accept_hollow or not step.is_hollow)):
                break
            if step.worked:
                # More arguments would only narrow an empty result further.
                self._draw_again([slot for slot in self._doubtful() if slot.is_text][-1:], weight=2)
                if len(self._values) == len(values):
                    break
            else:
                self._learn_from(step)
        return best

    @property
    def _given(self) -> list[Slot]:
        return [slot for slot in self._slots if slot.options <= self._options]

    def _untried(self) -> Values | None:
        for _ in range(6):
            missing = [slot for slot in self._given if slot.place not in self._values]
            for slot in missing:
                self._values[slot.place] = self._repairs.pop(slot.place) if slot.place in self._repairs else self._choose(slot)
            for slot in missing:
                self._keep_together(self._values[slot.place])
            self._values = values = {slot.place: self._values[slot.place] for slot in self._given}
            key = repr([(place, _key(value)) for place, value in values.items()])
            if key not in self._tried and self._tool.admits(example_arguments(values)):
                self._tried.add(key)
                return dict(values)
            self._change_something()
        return None

    def _choose(self, slot: Slot) -> Value:
        """Return the likeliest value among those that have failed least often."""
        candidates = self._explorer.candidates.of(self._tool, slot, self._errors.get(slot.place, ""))
        refusals = self._refusals[slot.place]
        # A source that is also the destination would make the success a hollow one.
        taken = {_key(value) for value in self._values.values() if value.is_real and isinstance(value.value, str)}
        doubts = [rank / 2 + refusals[_key(value)] + (_key(value) in taken) for rank, value in enumerate(candidates)]
        return candidates[doubts.index(min(doubts))]

    def _keep_together(self, chosen: Value) -> None:
        """A thing is looked for where it was made: an item in its own order, and a sheet in its own file."""
        for slot in self._free() if chosen.source else ():
            assert chosen.source
            theirs = chosen.source.values.get(slot.place)
            if theirs and theirs.word and self._values[slot.place].is_real:
                theirs = Value(theirs.value, chosen.source, is_real=True)
            is_unrefused = theirs and theirs.is_real and not self._refusals[slot.place][_key(theirs)]
            if theirs and is_unrefused and self._values[slot.place] is not chosen and slot.admits(theirs.value):
                self._values[slot.place] = theirs

    def _learn_from(self, step: Step) -> None:
        error = step.text[:1000].replace(self._tool.name, "")
        free = self._free()
        quoted = [slot for slot in free if _quotes(error, step.values[slot.place])]
        named = [slot for slot in free if _names(error, slot)]
        if self._repair(step, error, free) or self._change_the_options(error, named, is_about_a_value=bool(quoted or named)):
            return
        # An error that names what is missing often names where it has looked, too.
        doubtful = self._doubtful()
        blamed = [slot for slot in quoted if slot in named] or quoted or named
        may_be_stale = [slot for slot in blamed if quoted or _FINDS_NOTHING.search(error) or slot.words[-1] in IDS]
        blamed = [slot for slot in blamed if slot in doubtful] or may_be_stale
        if not blamed:
            self._change_something()
            return
        slot = self._explorer.random.choice(blamed)
        self._errors[slot.place] = error.replace(str(step.values[slot.place].value), "…")
        self._draw_again([slot], weight=5 if quoted else 2)

    def _repair(self, step: Step, error: str, free: list[Slot]) -> bool:
        """If the error is about a part of a value, and lists what that part can be, put one of those in its place."""
        for slot in free if self._explorer.server.permissions.may_feed(self._tool.name) else ():
            value = step.values[slot.place]
            mended = repaired(value.value, examples_in(error)) if isinstance(value.value, str) and not value.word else None
            if mended and not value.is_real and not self._refusals[slot.place][_key(Value(mended))]:
                self._repairs[slot.place] = Value(mended)
                self._draw_again([slot], weight=3)
                return True
        return False

    def _change_the_options(self, error: str, named: list[Slot], *, is_about_a_value: bool) -> bool:
        unwanted = [slot for slot in named if slot.options - self._asked_for] if _ASKS_FOR_LESS.search(error) else []
        if unwanted:
            self._options -= unwanted[0].options - self._asked_for
            return True
        left_out = [slot for slot in self._slots if not slot.options <= self._options]
        # "No paragraph has that index" is about `paragraph_index`.
        spelt_out = [slot for slot in left_out if len(slot.words) > 1 and all(has_word(error, word) for word in slot.words)]
        if has_word(error, "path") and not any(map(takes_a_path, self._given)):
            spelt_out += filter(takes_a_path, left_out)
        absent = [slot for slot in left_out if has_word(error, slot.name)] or spelt_out
        if not absent or (is_about_a_value and not _ASKS_FOR_MORE.search(error) and absent is not spelt_out):
            return False
        nearest = min(len(slot.options - self._options) for slot in absent)
        absent = [slot for slot in absent if len(slot.options - self._options) == nearest]
        absent.sort(key=lambda slot: error.lower().find(slot.name.lower()))
        for slot in absent[: 1 if re.search(r"\bor\b|one of", error) else 3]:
            self._options |= slot.options
            self._errors[slot.place] = error
        return True

    def _free(self) -> list[Slot]:
        return [slot for slot in self._given if slot.place not in self._pinned and slot.place in self._values]

    def _doubtful(self) -> list[Slot]:
        """Return the arguments whose value has not yet worked under that name, in this tool or in another."""
        return [slot for slot in self._free() if not self._explorer.pool.has_worked(slot, self._values[slot.place])]

    def _has_a_guess(self) -> bool:
        """Whether some text is a guess at what exists, as opposed to a new word or a value that has worked."""
        return any(slot.is_text and not self._values[slot.place].template for slot in self._doubtful())

    def _change_something(self) -> None:
        random = self._explorer.random
        changeable = self._doubtful() or self._free()
        unused = [slot for slot in self._slots if len(slot.options - self._options) == 1]
        if unused and random.random() < (0.3 if self._doubtful() else 0.7):
            self._options |= random.choice(unused).options
        elif changeable:
            weights = [3 if slot.is_text else 1 for slot in changeable]
            self._draw_again(random.choices(changeable, weights, k=1 + (len(changeable) > 3)), weight=2)

    def _draw_again(self, slots: Iterable[Slot], weight: int) -> None:
        for slot in dict.fromkeys(slots):
            self._refusals[slot.place][_key(self._values.pop(slot.place))] += weight


def _key(value: Value) -> str:
    return ("real " if value.source else "") + key_of(value.template or value.value)


def _quotes(error: str, value: Value) -> bool:
    text = value.word or str(value.value)
    return has_word(error, text) and (len(text) > 2 or isinstance(value.value, str))


def _names(error: str, slot: Slot) -> bool:
    """An error such as "Order not found" is about `order_id` too."""
    kind = [word for word in slot.words if word not in IDS | NAMES]
    return has_word(error, slot.name) or has_word(error, " ".join(slot.words)) or has_word(error, " ".join(kind))

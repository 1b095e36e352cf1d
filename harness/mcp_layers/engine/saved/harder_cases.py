"""Calls that nearly are those of an exploration. Its plain values pass over the lines that tell like things apart."""

from contextlib import suppress
from dataclasses import replace
from unicodedata import normalize

from mcp_layers.engine.explore.exploration import Exploration
from mcp_layers.engine.explore.explorer import OutOfReach, passing_over_refusals
from mcp_layers.engine.explore.paths import takes_a_path
from mcp_layers.engine.explore.steps import A_NEW_WORD, NEW, NEW_WORDS, Step, Value, Values, example_arguments
from mcp_layers.engine.explore.tools import Place, Slot
from mcp_layers.engine.explore.words import IDS, NAMES, PROSE, SEARCHES, Role, Words
from mcp_layers.engine.saved.aiming import aimed_at

_MOST_NEAR_MISSES = 3
_MOST_SEARCHES = 4
_SEVERAL = 7
_MANY = 100
_ENDS_OF_A_LINK = {"from", "to", "source", "target", "parent", "child"}


class HarderCases:
    """Things are written with capitals and several lines. Each write is made twice, and with each value alone changed."""

    def __init__(self, explored: Exploration, plain: list[Step]) -> None:
        """`plain` has, for each tool, its plainest call and then those with other arguments."""
        self._explorer = explored.explorer
        self._plain: dict[str, list[Step]] = {}
        self._to_an_api = [step for step in plain if step.upstream]
        for step in plain:
            if not step.upstream:
                self._plain.setdefault(step.tool.name, []).append(step)
        self._made: list[Step] = []
        """The calls that have created something here."""
        self._ids: dict[Words, Value] = {}
        """For each name of an argument, the id that has last worked for it here."""
        self._kept: list[Step] = []

    async def steps(self) -> list[Step]:
        """Make the calls from a clean state, and return them. It needs the sandbox."""
        await self._explorer.reset()
        self._explorer.deadline = float("inf")
        with suppress(OutOfReach):
            for plain in self._fullest(Role.CREATES):
                await self._create(plain)
            for first, *others in (steps for steps in self._plain.values() if steps[0].tool.role is Role.READS):
                for plain in (first, *others):
                    await self._read(plain, searched=first.values if plain is not first else {})
            refused = [plain for plain in self._fullest(Role.UNKNOWN, Role.UPDATES) if not await self._change(plain)]
            # Another tool's change may have been what they were waiting for.
            for plain in [*refused, *refused]:
                await self._call(plain, self._harder(plain))
            # The parts of a thing go before the thing, and take more arguments to name.
            for plain in sorted(self._fullest(Role.MOVES, Role.DELETES), key=lambda step: -len(step.values)):
                await self._change(plain)
            for plain in self._to_an_api:
                telling = {place: _telling(plain, place, value) for place, value in plain.values.items()}
                await self._call(plain, telling)
                await self._call_with_empty_texts(plain, telling)
        return self._kept

    def _fullest(self, *roles: Role) -> list[Step]:
        """Return, for each tool with one of these roles, the call that writes the most."""
        of_a_role = [steps for steps in self._plain.values() if steps[0].tool.role in roles]
        return [max(steps, key=lambda step: len(step.new_words)) for steps in of_a_role]

    async def _create(self, plain: Step) -> None:
        first = await self._call(plain, self._harder(plain))
        if first and first.worked:
            self._made.append(first)
            same = {
                place: Value(value.value, first, is_real=True) if value.word else value for place, value in first.values.items()
            }
            # The same call comes last, so that a tool which overwrites leaves the first values.
            for values in [*_near_misses(plain, same), same]:
                await self._call(plain, values)
            await self._call_with_empty_texts(plain, self._harder(plain))
            await self._call_with_spaces(plain)
            await self._create_with_an_odd_name(plain)

    async def _call_with_empty_texts(self, plain: Step, values: Values) -> None:
        """Empty the prose, and the texts in a list, since an empty one is easily filtered out."""
        texts = (slot for slot in _written_texts(plain, values) if isinstance(slot.place[-1], int))
        prose = (slot for slot in plain.slots if slot.place in values and slot.is_text and _is_prose(slot))
        empty = {slot.place: Value("") for slot in (*texts, *prose)}
        if empty:
            await self._call(plain, {**values, **empty})

    async def _call_with_spaces(self, plain: Step) -> None:
        """Write each text with a space at both ends, which shows whether it is trimmed."""
        values, spaced = self._harder(plain), Value(f" {NEW} ", template=f" {NEW} ")
        changes = {slot.place: spaced for slot in _written_texts(plain, values) if slot.admits(spaced.example)}
        if changes:
            await self._call(plain, {**values, **changes})

    async def _create_with_an_odd_name(self, plain: Step) -> None:
        """The name is a hidden file's and has an accent. It is then given again, with that accent as a letter of its own."""
        values = self._harder(plain)
        naming = (slot.place for slot in plain.slots if takes_a_path(slot) or slot.words[-1] in NAMES)
        place = next((place for place in naming if place in values and values[place].template), None)
        if place is None:
            return
        folder, slash, name = values[place].template.rpartition("/")
        odd = f"{folder}{slash}.\N{LATIN SMALL LETTER E WITH ACUTE}{name}"
        first = await self._call(plain, {**values, place: Value(odd, template=odd)})
        if first and first.worked:
            await self._call(plain, {**values, place: Value(normalize("NFD", first.values[place].value), first, is_real=True)})

    async def _change(self, plain: Step) -> bool:
        values = self._harder(plain)
        for miss in _near_misses(plain, values):
            await self._call(plain, miss)
        first = await self._call(plain, values)
        if first and first.worked:
            await self._call(plain, values)
            if plain.tool.role is Role.UPDATES:
                await self._call_with_spaces(plain)
        return bool(first and first.worked)

    async def _read(self, plain: Step, searched: Values) -> None:
        values = self._harder(plain)
        await self._call(plain, values)
        for slot in (slot for slot in plain.slots if slot.place in values and slot.place not in searched):
            if slot.is_text and SEARCHES & {*slot.words}:
                await self._search(plain, values, slot.place)
            elif slot.is_number and not values[slot.place].is_real:
                await self._call(plain, {**values, slot.place: Value(_MANY)})

    async def _search(self, plain: Step, values: Values, place: Place) -> None:
        """Look for everything, and for a few of the things that were written."""
        terms = [Value(_term_for(str(value.value)), step) for step in self._made for value in step.values.values() if value.word]
        room = _MOST_SEARCHES
        await self._call(plain, {**values, place: Value("*")})
        for term in terms:
            step = await self._call(plain, {**values, place: term}) if room else None
            if step and step.worked and not step.is_hollow and step.text != plain.text:
                room -= 1
            elif step:
                self._kept.remove(step)

    def _harder(self, plain: Step) -> Values:
        values = dict(plain.values)
        things = [step for step in self._made if step.tool is not plain.tool]
        names = [Value(value.value, step, is_real=True) for step in things for value in _names_given(step)]
        for slot in (slot for slot in plain.slots if slot.place in values):
            value = values[slot.place]
            if value.path and plain.tool.uses_things_up and slot.words in self._ids:
                value = self._ids[slot.words]
            elif value.source:
                value = next(filter(None, (aimed_at(thing, plain, slot.place) for thing in reversed(things))), value)
            elif value.template == NEW and names and slot.words[-1] in _ENDS_OF_A_LINK:
                value, names = names[0], names[1:]
            elif value.template == NEW and plain.tool.role is not Role.READS:
                value = _richer(slot, value)
            elif slot.is_number and value.value == 1 and not value.is_real and slot.admits(2):
                value = Value(2)
            values[slot.place] = value
        return values

    async def _call(self, plain: Step, values: Values) -> Step | None:
        step = None
        if plain.tool.admits(example_arguments(values)):
            with passing_over_refusals():
                step = await self._explorer.call(plain.tool, values, plain.slots)
                self._kept.append(step)
        if step and step.worked:
            self._ids |= {
                slot.words: values[slot.place] for slot in plain.slots if slot.place in values and values[slot.place].path
            }
        return step


def _names_given(step: Step) -> list[Value]:
    return [step.values[slot.place] for slot in step.slots if slot.place in step.values and slot.words[-1] in NAMES]


def _written_texts(plain: Step, values: Values) -> list[Slot]:
    """Return the arguments that hold a word of ours, and do not say which thing is meant."""
    texts = (slot for slot in plain.slots if slot.place in values and slot.is_text and not takes_a_path(slot))
    ours = (slot for slot in texts if NEW_WORDS.search(str(values[slot.place].example)))
    return [slot for slot in ours if values[slot.place].template or slot.words[-1] not in IDS | NAMES | _ENDS_OF_A_LINK]


def _is_prose(slot: Slot) -> bool:
    return slot.words[-1] in PROSE - NAMES


def _richer(slot: Slot, value: Value, ending: str = "") -> Value:
    template = (f"One {NEW}\n  Two {NEW}\nThree" if _is_prose(slot) else f"A{NEW}") + ending
    richer = Value(template, template=template)
    return richer if slot.admits(richer.example) else value


def _richer_with_a_space(slot: Slot, value: Value) -> Value:
    """Where the schema allows no space at the end, the text is still made richer."""
    return _richer(slot, _richer(slot, value), " ")


def _telling(plain: Step, place: Place, value: Value) -> Value:
    """Return a value that shows in a request whether it is capped, trimmed, put in small letters or dropped as empty."""
    slot = next((slot for slot in plain.slots if slot.place == place), None)
    if slot is None or slot.words[-1] in IDS or takes_a_path(slot):
        return value
    if slot.is_text and slot.words[-1] in PROSE | SEARCHES:
        return _richer_with_a_space(slot, value)
    if value.source or value.is_real:
        return value
    if isinstance(value.value, dict):
        return Value({**value.value, "Zero": 0, "Off": False, "Empty": "", "Spaced": " One  Two "})
    if slot.is_number and slot.admits(_SEVERAL):
        return Value(_SEVERAL)
    return _richer_with_a_space(slot, value) if slot.is_text and value.word else value


def _term_for(written: str) -> str:
    """Return the name of a file, or else the first line in other letters than it was written in."""
    return written.rpartition("/")[2] if "/" in written else written.partition("\n")[0].swapcase()


def _near_misses(plain: Step, values: Values) -> list[Values]:
    """Return the values with a new word or other spaces in one place each, so that they nearly name the same."""
    misses: list[Values] = []
    for slot in (slot for slot in plain.slots if slot.is_text and slot.place in values and values[slot.place].is_real):
        folder, slash, name = str(values[slot.place].value).rpartition("/")
        in_a_new_folder = f"{folder}{slash}{NEW}/{name}"
        misses.append(
            {**values, slot.place: Value(in_a_new_folder, template=in_a_new_folder) if takes_a_path(slot) else A_NEW_WORD}
        )
        if "\n " in name and plain.tool.role is not Role.CREATES:
            misses.append({**values, slot.place: replace(values[slot.place], value=name.replace("\n ", "\n   "))})
    return misses[:_MOST_NEAR_MISSES]

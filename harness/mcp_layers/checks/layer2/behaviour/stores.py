"""What was created can be read with its values, an update shows, and what was deleted is gone."""

import re
from collections.abc import Iterable

from mcp_layers.engine.explore.confirm import Doubt
from mcp_layers.engine.explore.explored import Changes, Explored
from mcp_layers.engine.explore.relation import relation
from mcp_layers.engine.explore.sighting import Sighting, sightings
from mcp_layers.engine.explore.steps import A_NEW_WORD, NEW_WORDS, Step, Value
from mcp_layers.engine.explore.tools import Slot
from mcp_layers.engine.explore.words import Role, has_word
from mcp_layers.model.problem import require, show

_SHORT_LIST = 10
_FINISHES = ("complete", "finish", "resolve", "close", "mark", "toggle")
_IS_OPEN = re.compile(r"(?i)\b(?:todo|open|pending|not done)\b|(?:done|completed?|finished)\W{1,4}(?:false|no)\b|\[ \]")
_NOT_FOUND = re.compile(r"(?i)not found|not exist|no such|there is no|unknown|^no \w+ (?:with|has)")


def _own_readers(tool: Explored) -> list[Explored]:
    """Return the readers whose names say that they are about just what this tool creates."""
    return [reader for reader in tool.readers if reader.tool.nouns == tool.tool.nouns] if tool.role is Role.CREATES else []


def _word_choices(tool: Explored, slot: Slot) -> list[str]:
    return [choice for choice in slot.choices if isinstance(choice, str) and tool.has_worked_with(slot, choice)]


@relation("behaviour.created-readable", each=_own_readers)
async def created_readable(tool: Explored, reader: Explored) -> Doubt | None:
    """What a tool has created can be read, with the values that it was given."""
    # The last value of an enum is the least likely to be its default.
    choices = {slot: _word_choices(tool, slot)[-1] for slot in tool.slots if _word_choices(tool, slot)}
    before = await reader.call_with(reader.whole)
    made = await tool.create({**dict.fromkeys(tool.free_texts, A_NEW_WORD), **choices})
    seen = await Sighting.of(made, reader)
    if seen.is_asked_for and not seen.read.worked and _NOT_FOUND.search(seen.read.text):
        return tool.doubt(f"{reader.name} does not find what {tool.name} has just created", made, seen.read, expect={})
    # A list may leave out a draft, or what lies on its next page. But then another tool would have to show it.
    if not seen.shows_it and seen.read.text == before.text and _is_the_one_whole_list(tool, seen) and not choices:
        message = f"{reader.name} does not list what {tool.name} has just created"
        return tool.doubt(message, made, seen.read, expect={"contains": made.new_words[0]})
    require(seen.read.worked and (seen.shows_it or seen.is_asked_for), "the read does not show the thing")
    for slot in [*tool.free_texts, *choices]:
        given, stored = made.values[slot.place].value, seen.field(slot)
        if stored is not None and not has_word(stored, given):
            message = f"{tool.name} was given {slot.name} = {show(given)}, but {reader.name} then shows {show(stored, 80)} for it"
            return tool.doubt(message, made, seen.read, about=slot, expect={"contains": given})
    return None


def _is_the_one_whole_list(creator: Explored, seen: Sighting) -> bool:
    reader, read = seen.reader, seen.read
    is_unfiltered = reader.tool.verb == "list" and read.values.keys() <= {slot.place for slot in reader.whole}
    return is_unfiltered and len(_own_readers(creator)) == 1 and len(read.entries) < _SHORT_LIST and len(read.text) < 1000


def _only_pretends(tool: Explored) -> bool:
    """Whether it has a switch such as `dry_run` or `confirm`, with which the plain call may well do nothing."""
    is_dry = any("dry" in slot.words and slot.form.each("default") == [True] for slot in tool.slots)
    return is_dry or any({"confirm", "apply"} & {*slot.words} for slot in tool.slots)


def _changeable(tool: Explored) -> list[Slot | None]:
    """Return the arguments that an update can change. None stands for a tool without any, such as `complete_task`."""
    if tool.role not in (Role.UPDATES, Role.MOVES) or not tool.creator or _only_pretends(tool):
        return []
    found: list[Slot | None] = [slot for slot in tool.slots if slot in tool.free_texts or _word_choices(tool, slot)]
    return [*found, None] if tool.tool.verb in _FINISHES else found


@relation("behaviour.update-shows", each=_changeable)
async def update_shows(tool: Explored, slot: Slot | None) -> Doubt | None:
    """After an update, a read shows the new value, and the other fields as they were."""
    assert tool.creator
    made = await tool.creator.create_in_full()
    target = tool.pointed_at(made)
    require(target and slot not in target, "the tool cannot be pointed at a thing of ours")
    before = await sightings(made, tool.creator)
    other_choices = [choice for choice in _word_choices(tool, slot) if not before[0].says(choice)] if slot else []
    require(not slot or not slot.choices or other_choices, "there is no other value to give it")
    update = await tool.call_with({**target, slot: next(iter(other_choices), A_NEW_WORD)} if slot else target)
    value = update.values[slot.place].value if slot else None
    for old in before:
        new = await Sighting.of(made, old.reader)
        if new.read.worked and _is_lost(old, new, slot, value):
            what = f"the {slot.name} that it was given" if slot else "any change"
            message = f"{tool.name} succeeds, but {old.reader.name} does not show {what} afterwards"
            return tool.doubt(message, made, update, new.read, about=slot, expect={"contains": value} if slot else None)
        for word in _left_alone(tool, update, made) if new.read.worked and (new.shows_it or new.is_asked_for) else ():
            if old.read.shows(word) and not new.read.shows(word):
                message = f"{tool.name} loses a field that it was not given: {old.reader.name} no longer shows {word}"
                return tool.doubt(message, made, update, new.read, expect={"contains": word})
    return None


def _is_lost(old: Sighting, new: Sighting, slot: Slot | None, value: str | None) -> bool:
    """A read that has never shown a field cannot tell whether it has changed."""
    is_unchanged = new.read.text == old.read.text
    if slot is None:
        return is_unchanged and bool(_IS_OPEN.search(old.text))
    if slot.choices:
        earlier = [choice for choice in slot.choices if old.says(choice)]
        return len(earlier) == 1 and new.says(earlier[0]) and not new.says(value)
    given = old.made.word_for(slot)
    if given and old.read.shows(given):
        return new.read.shows(given) and not new.read.shows(value)
    return is_unchanged and old.field(slot) is not None


def _left_alone(tool: Explored, update: Step, made: Step) -> Iterable[str]:
    """Return the words that the thing was created with, in the fields that the update could have had and did not."""
    if re.search(r"(?i)replac|overwrit", tool.tool.description):
        return []
    return filter(None, (made.word_for(slot) for slot in tool.slots if slot.place not in update.values))


def _creator_of_what_it_deletes(tool: Explored) -> list[Explored]:
    if tool.role is not Role.DELETES or not tool.creator or _only_pretends(tool):
        return []
    return [tool.creator] if tool.creator.tool.nouns == tool.tool.nouns else []


def _with_the_words_of(made: Step, tool: Explored) -> Changes:
    """A thing without an id, such as a link, is named by all of its values together."""
    given = {tool.slot_like(slot): made.values[slot.place].value for slot in made.slots if slot.place in made.values}
    ours = {slot: value for slot, value in given.items() if slot and NEW_WORDS.fullmatch(str(value))}
    return {slot: Value(value, made) for slot, value in ours.items() if slot.place in tool.working.values}


@relation("behaviour.deleted-gone", each=_creator_of_what_it_deletes)
async def deleted_gone(tool: Explored, creator: Explored) -> Doubt | None:
    """What a tool has deleted is gone or shown as deleted, and nothing else is."""
    bystander, made = await creator.create(), await creator.create()
    target = tool.pointed_at(made)
    require(target, "the tool cannot be pointed at a thing of ours")
    before, bystander_before = await sightings(made, creator), await sightings(bystander, creator)
    deletion = await tool.call_with({**_with_the_words_of(made, tool), **target})
    for old in before:
        new = await Sighting.of(made, old.reader)
        if new.read.text == old.read.text:
            message = f"{tool.name} succeeds, but {old.reader.name} still shows what it has deleted, just as before"
            expect = {"error": True} if old.is_asked_for and not old.read.entries else {"not_contains": made.new_words[0]}
            return tool.doubt(message, made, deletion, new.read, expect=expect)
    for old in bystander_before:
        new = await Sighting.of(bystander, old.reader)
        if not new.shows_it:
            message = f"{tool.name} deletes more than it is asked to: {old.reader.name} no longer shows another thing"
            return tool.doubt(message, bystander, made, deletion, new.read, expect={"contains": bystander.new_words[0]})
    return None

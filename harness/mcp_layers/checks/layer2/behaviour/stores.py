"""What was created can be read with its values, an update shows, and what was deleted is gone."""

import re
from typing import Any

from mcp_layers.engine.explore.confirm import Doubt
from mcp_layers.engine.explore.entries import data_of
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.relation import relation
from mcp_layers.engine.explore.steps import A_NEW_WORD, Step
from mcp_layers.engine.explore.tools import Slot
from mcp_layers.engine.explore.words import Role, has_word, words
from mcp_layers.model.problem import require, show

_SHORT_LIST = 10
_FINISHES = ("complete", "finish", "resolve", "close", "mark", "toggle")
_IS_OPEN = re.compile(r"""(?i)\b(?:todo|open|pending|active)\b|(?:done|completed?|finished)["']?\W{1,3}(?:false|no)\b|\[ \]""")


def _own_readers(tool: Explored) -> list[Explored]:
    """Return the readers whose names say that they are about just what this tool creates."""
    return [reader for reader in tool.readers if reader.tool.nouns == tool.tool.nouns] if tool.role is Role.CREATES else []


@relation("behaviour.created-readable", each=_own_readers)
async def created_readable(tool: Explored, reader: Explored) -> Doubt | None:
    """What a tool has created can be read, with the values that it was given."""
    choices = {slot: slot.choices[-1] for slot in tool.slots if slot.choices and tool.has_worked_with(slot, slot.choices[-1])}
    named_choices = {slot: value for slot, value in choices.items() if isinstance(value, str)}
    before = await reader.call_with(reader.whole)
    made = await tool.create({**dict.fromkeys(tool.free_texts, A_NEW_WORD), **named_choices})
    read, is_asked_for = await reader.read(made), bool(reader.pointed_at(made))
    if is_asked_for and not read.worked and re.search(r"(?i)not found|not exist|no such|there is no|unknown", read.text):
        return tool.doubt(f"{reader.name} does not find what {tool.name} has just created", made, read, expect={})
    require(read.worked, "the read has failed")
    if not any(map(read.shows, made.new_words)):
        is_plain_list = reader.tool.verb == "list" and not read.values.keys() - {slot.place for slot in reader.whole}
        # A draft may be kept out of a list. Without a tool that reads one thing, nothing could ever show it.
        if is_plain_list and len(_own_readers(tool)) == 1 and read.text == before.text and len(read.entries) < _SHORT_LIST:
            require(not named_choices and len(read.text) < 1000, "the list may leave it out on purpose")
            return tool.doubt(f"{reader.name} does not list what {tool.name} has just created", made, read, expect=_with(made))
        require(is_asked_for, "the list does not show our words")
    for slot in tool.slots:
        given = made.values[slot.place].value if slot.place in made.values else None
        is_ours = given in made.new_words or slot in named_choices
        stored = _shown_for(slot, read, made, is_asked_for) if is_ours else None
        if stored is not None and not has_word(stored, str(given)):
            message = f"{tool.name} was given {slot.name} = {show(given)}, but {reader.name} then shows {show(stored, 80)} for it"
            return tool.doubt(message, made, read, about=slot, expect={"contains": given})
    return None


def _with(made: Step) -> dict[str, Any]:
    return {"contains": made.new_words[0]}


def _shown_for(slot: Slot, read: Step, made: Step, is_asked_for: bool) -> str | None:
    """Return what a read shows under an argument's name for the thing that was made, or None if it has no such field."""
    own = [entry for entry in read.entries if any(has_word(entry.text, word) for word in made.new_words)]
    data = data_of(read.reply)
    records = [entry.fields for entry in own] or ([data] if is_asked_for and isinstance(data, dict) else [])
    for name, value in (field for record in records[:1] for field in record.items()):
        if words(str(name)) == slot.words and not isinstance(value, dict):
            return value if isinstance(value, str) else show(value)
    if data is not None or not (own or is_asked_for):
        return None
    text = own[0].text if own else read.text
    labelled = re.search(rf"(?i)\b{'[ _]'.join(slot.words)}s?\W{{0,2}}(?::|=| is\b)[ \t*]*(.*)", text)
    others = [choice for choice in slot.choices if isinstance(choice, str) and has_word(text, choice)]
    return labelled[1] if labelled and labelled[1] else others[0] if len(others) == 1 else None


def _changeable(tool: Explored) -> list[Slot | None]:
    """Return the arguments of an update that its creator has too. None stands for a tool such as `complete_task`."""
    if tool.role not in (Role.UPDATES, Role.MOVES) or not tool.creator or _only_pretends(tool):
        return []
    texts = tool.free_texts
    found: list[Slot | None] = [slot for slot in tool.slots if slot in texts or (slot.choices and slot.form.type == "string")]
    return found or ([None] if tool.tool.verb in _FINISHES else [])


def _only_pretends(tool: Explored) -> bool:
    """Whether it has a switch such as `dry_run` or `confirm`, with which the plain call may well do nothing."""
    return any(
        {"dry", "confirm", "preview", "apply"} & {*slot.words} and slot.sample is not ("dry" not in slot.words)
        for slot in tool.slots
    )


@relation("behaviour.update-shows", each=_changeable)
async def update_shows(tool: Explored, slot: Slot | None) -> Doubt | None:
    """After an update, a read shows the new value and the other fields as they were."""
    creator = tool.creator
    assert creator
    given = creator.slot_like(slot) if slot else None
    made = await creator.create_in_full()
    target = tool.pointed_at(made)
    require(target and slot not in target, "the tool cannot be pointed at a thing of ours")
    before = [(reader, step) for reader in creator.readers if (step := await reader.read(made)).worked]
    before = [(reader, step) for reader, step in before if any(map(step.shows, made.new_words))]
    require(before, "no tool shows the thing")
    shown = [choice for choice in slot.choices if _about(made, before[0][1], choice)] if slot else []
    new = (
        next((one for one in slot.choices if one not in shown and tool.has_worked_with(slot, one)), A_NEW_WORD) if slot else None
    )
    update = await tool.call_with({**target, slot: new} if slot else target)
    value = update.values[slot.place].value if slot else None
    for reader, old in before:
        read = await reader.read(made)
        require(read.worked, "the read has failed")
        if slot is None:
            is_lost = (
                read.text == old.text and bool(reader.pointed_at(made) or len(before) == 1) and bool(_IS_OPEN.search(old.text))
            )
        elif slot.choices:
            is_lost = len(shown) == 1 and _about(made, read, shown[0]) and not _about(made, read, value)
        else:
            was = made.values[given.place].word if given and given.place in made.values else ""
            is_shown = old.shows(was) or _shown_for(slot, old, made, bool(reader.pointed_at(made))) is not None
            is_lost = is_shown and not read.shows(value) and (read.shows(was) or read.text == old.text)
        if is_lost:
            what = f"the {slot.name} that it was given" if slot else "any change"
            message = f"{tool.name} succeeds, but {reader.name} does not show {what} afterwards"
            return tool.doubt(message, made, update, read, about=slot, expect={"contains": value} if slot else None)
        wiped = [other for other in _left_out(tool, update, made) if old.shows(other) and not read.shows(other)]
        if (
            wiped
            and not re.search(r"(?i)replac|overwrit", tool.tool.description)
            and any(map(read.shows, [value, *made.new_words]))
        ):
            message = f"{tool.name} loses a field that it was not given: {reader.name} no longer shows {wiped[0]}"
            return tool.doubt(message, made, update, read, expect={"contains": wiped[0]})
    return None


def _about(made: Step, read: Step, word: Any) -> bool:
    """Whether a read has this word in what it says of the thing that was made."""
    own = [entry.text for entry in read.entries if any(has_word(entry.text, new) for new in made.new_words)]
    lines = [line for line in re.split(r"[\n;]|(?<=\.) ", read.text) if any(has_word(line, new) for new in made.new_words)]
    is_about_one = not read.entries and any(value.source is made for value in read.values.values())
    return has_word(read.text if is_about_one else " ".join(own or lines), str(word))


def _left_out(tool: Explored, update: Step, made: Step) -> list[str]:
    """Return the words that the thing was created with, in the fields that the update could have had and did not."""
    absent = [slot for slot in tool.slots if slot.place not in update.values]
    names = {slot.name for slot in absent}
    return [value.word for place, value in made.values.items() if value.word and place[-1] in names]


def _deleters(tool: Explored) -> list[Explored]:
    is_its_own = tool.creator and tool.creator.tool.nouns == tool.tool.nouns
    return [tool.creator] if tool.role is Role.DELETES and tool.creator and is_its_own and not _only_pretends(tool) else []


@relation("behaviour.deleted-gone", each=_deleters)
async def deleted_gone(tool: Explored, creator: Explored) -> Doubt | None:
    """What a tool has deleted is gone or shown as deleted, and nothing else is."""
    bystander, made = await creator.create(), await creator.create()
    target = tool.pointed_at(made)
    require(target, "the tool cannot be pointed at a thing of ours")
    before = [(reader, await reader.read(made), await reader.read(bystander)) for reader in creator.readers]
    deletion = await tool.call_with(target)
    judged = False
    for reader, old, old_bystander in before:
        word = next((word for word in made.new_words if old.worked and old.shows(word)), None)
        if word is None or old.is_hollow:
            continue
        judged = True
        read = await reader.read(made)
        if read.worked and read.text == old.text and not read.is_hollow:
            message = f"{tool.name} succeeds, but {reader.name} still shows what it has deleted, just as before"
            expect = {"error": True} if reader.pointed_at(made) and not old.entries else {"not_contains": word}
            return tool.doubt(message, made, deletion, read, expect=expect)
        kept = next((word for word in bystander.new_words if old_bystander.worked and old_bystander.shows(word)), None)
        other = await reader.read(bystander)
        if kept and not (other.worked and other.shows(kept)):
            message = f"{tool.name} deletes more than it is asked to: {reader.name} no longer shows {kept}"
            return tool.doubt(message, bystander, made, deletion, other, expect={"contains": kept})
    require(judged, "no tool shows the thing")
    return None

"""A limit is kept, pages add up to the whole, and a filter filters."""

import re
from typing import Any

from mcp_layers.engine.explore.confirm import Doubt
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.listed import Listed, Thing, list_of
from mcp_layers.engine.explore.mining import mine
from mcp_layers.engine.explore.relation import relation
from mcp_layers.engine.explore.steps import A_NEW_WORD, Step, Value
from mcp_layers.engine.explore.tools import Slot
from mcp_layers.engine.explore.words import Role, has_word, words
from mcp_layers.model.problem import require, show

_MOST_PAGES = 40
_CURSORS = {"cursor", "pagetoken", "nextpagetoken", "nexttoken", "nextcursor", "continuation", "continuationtoken", "after"}
_OFFSETS = {"offset", "skip", "startindex", "startat", "start"}
_PAGES = {"page", "pagenumber", "pagenum", "pageindex"}


@relation("behaviour.limit-kept", each=lambda tool: [tool.limit] if tool.limit else [])
async def limit_kept(tool: Explored, limit: Slot) -> Doubt | None:
    """A tool returns as many entries as its limit allows, and no more."""
    listed = await list_of(tool, 2)
    two = listed.held_by(await tool.call_with({limit: 2}))
    narrowed = await tool.call_with({limit: 1})
    one = listed.held_by(narrowed)
    require(narrowed.upstream_texts == listed.whole.upstream_texts, "the API keeps the limit")
    # If the count goes up in twos, what we take for an entry is half of one.
    are_whole = len(two) - len(one) <= 1 and (len(listed.things) > 2 or len({thing.made_by for thing in one} - {None}) > 1)
    if len(one) > 1 and are_whole:
        message = f"{tool.name} returns {len(one)} entries with {limit.name} = 1, which is over that limit"
        return tool.doubt(message, narrowed, about=limit, expect={"not_contains": one[1].word})
    if not one and len(two) == 1 and len(listed.things) == len(listed.whole.entries or listed.things):
        message = f"{tool.name} returns no entry with {limit.name} = 1 and one with {limit.name} = 2, which is under each limit"
        return tool.doubt(message, narrowed, about=limit, expect={"contains": two[0].word})
    return None


def _pagings(tool: Explored) -> list[tuple[Slot, int]]:
    """Return the argument that turns the page, with each size of page to try."""
    for slot in tool.slots if tool.limit else ():
        name = "".join(slot.words)
        if (name in _CURSORS and slot.is_text) or (name in _CURSORS | _OFFSETS | _PAGES and slot.is_number):
            return [(slot, 1), (slot, 2)]
    return []


@relation("behaviour.pages-add-up", each=_pagings)
async def pages_add_up(tool: Explored, paging: tuple[Slot, int]) -> Doubt | None:
    """The pages of a list hold each of its entries once."""
    (turner, size), limit = paging, tool.limit
    assert limit
    listed = await list_of(tool, 2 * size + 1)
    require(len(listed.things) == len(listed.whole.entries or listed.things), "some entries cannot be told apart")
    require(not listed.whole.upstream, "the API turns the pages")
    wanted = listed.things[: _MOST_PAGES - 1]
    pages = [await tool.call_with({limit: size, turner: None})]
    require(listed.held_by(pages[0]) == wanted[:size], "the first page is not the start of the list")
    while len(pages) * size < len(wanted):
        following = _next_page(turner, pages, size)
        if following is None:
            require(len(pages) > 1, "we cannot tell how to ask for the next page")
            break
        pages.append(await tool.call_with({limit: size, turner: following}))
        if listed.held_by(pages[-1]) != listed.things[(len(pages) - 1) * size :][:size]:
            break
    seen = [thing for page in pages for thing in listed.held_by(page)]
    if seen[: len(wanted)] == wanted:
        return None
    require(Listed(tool, await tool.call_with(tool.whole)).order == listed.order, "the list changes by itself")
    how = f"the pages of {tool.name}, by {turner.name} with {limit.name} = {size},"
    twice = [thing for thing in seen if seen.count(thing) > 1]
    if twice:
        return tool.doubt(f"{how} hold {show(twice[0].word)} twice", *pages, about=turner, expect={"not_contains": twice[0].word})
    lost = [thing.word for thing in wanted[: len(pages) * size + 1] if thing not in seen]
    return tool.doubt(f"{how} leave out {show(lost[0])}", *pages, about=turner, expect={"contains": lost[0]}) if lost else None


def _next_page(turner: Slot, pages: list[Step], size: int) -> Value | None:
    name, last = "".join(turner.words), pages[-1]
    if name in _CURSORS:
        for found in mine(last.reply, last.name):
            is_onward = {"cursor", "next", "token", "continuation"} & {*found.key} and not {"prev", "previous"} & {*found.key}
            if is_onward and (found.text or not found.is_listed) and turner.admits(found.value) and found.path:
                return Value(found.value, last, found.path, is_real=True)
        return None
    counts_from_one = re.search(r"(?i)1-(?:based|indexed)|(?:from|at|is) 1\b", turner.description)
    counts_from_zero = re.search(r"(?i)(?:0|zero)-(?:based|indexed)|(?:from|at|is) 0\b", turner.description)
    stated = [*turner.form.each("default", int), *turner.form.each("minimum", int), *([1] if counts_from_one else [])]
    first = next(iter(stated), 0 if counts_from_zero or name in _OFFSETS else 1)
    return Value(first + len(pages) * (1 if name in _PAGES else size))


def _filters(tool: Explored) -> list[Slot]:
    """Return the arguments that are named after a field of the entries, or after an argument of the tool that creates them."""
    if tool.role is not Role.READS:
        return []
    fields = {words(name) for entry in tool.working.entries[:3] for name in entry.fields}
    found = []
    for slot in tool.slots:
        is_given_at_creation = tool.creator and tool.creator.slot_like(slot) and bool(slot.options or slot.choices)
        is_in_the_text = len(tool.working.entries) > 1 and slot.form.type == "string" and bool(slot.choices)
        if (slot.words in fields or is_given_at_creation or is_in_the_text) and (slot.choices or slot.is_text):
            found.append(slot)
    return found


@relation("behaviour.filter-filters", each=_filters)
async def filter_filters(tool: Explored, slot: Slot) -> Doubt | None:
    """An argument that is named after a field returns the entries that have that value, and not the same ones for any."""
    given = tool.creator.slot_like(slot) if tool.creator else None
    if tool.creator and given and (given.choices or given in tool.creator.free_texts):
        values = [choice for choice in given.choices if choice in slot.choices or slot.is_text][:2]
        for value in values or [A_NEW_WORD, A_NEW_WORD]:
            await tool.creator.create({given: value})
    usual = await tool.call_with(tool.whole)
    listed = Listed(tool, usual)
    by_value = {value: thing for thing in listed.things if (value := _value_of(thing, slot, given)) is not None}
    require(len(by_value) > 1 and all(map(slot.admits, by_value)), "the entries do not differ in that field")
    (first, of_first), (second, of_second) = list(by_value.items())[-2:]
    with_second = await tool.call_with({**tool.whole, slot: second})
    with_first = await tool.call_with({**tool.whole, slot: first})
    require(with_first.upstream_texts == usual.upstream_texts, "the API does the filtering")
    for value, own, other, result in ((first, of_first, of_second, with_first), (second, of_second, of_first, with_second)):
        if own not in listed.held_by(result) and other in listed.held_by(result):
            asked = f"{tool.name} with {slot.name} = {show(value)}"
            message = f"{asked} leaves out {show(own.word)}, which has that value, and keeps another"
            return tool.doubt(message, result, about=slot, expect={"contains": own.word})
    # One way round is not enough: a level may include the higher ones.
    if of_second in listed.held_by(with_first) and of_first in listed.held_by(with_second):
        message = f"{tool.name} does not filter by {slot.name}: with {show(first)} it returns an entry that has {show(second)}"
        return tool.doubt(message, with_first, about=slot, expect={"not_contains": of_second.word})
    return None


def _value_of(thing: Thing, slot: Slot, given: Slot | None) -> Any:
    """Return what a thing has for this argument: in its fields, in its words, or by the call that created it."""
    for name, value in thing.entry.fields.items():
        if words(name) == slot.words:
            return value if isinstance(value, str | bool) else None
    named = [choice for choice in slot.choices if isinstance(choice, str) and has_word(thing.entry.text, choice)]
    if len(named) == 1 and (given or not thing.entry.fields):
        return named[0]
    made = thing.made_by
    return made.values[given.place].value if made and given and given in made.slots and given.place in made.values else None

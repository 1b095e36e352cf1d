"""Tells which of the things in a whole list another result holds, whatever form the two have."""

from dataclasses import dataclass

from mcp_layers.engine.explore.entries import Entry, telling_tokens, tokens_of
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.steps import NEW_WORDS, Step
from mcp_layers.model.problem import require


@dataclass(frozen=True, eq=False)
class Thing:
    entry: Entry
    tokens: frozenset[str]
    """The words that only this thing has."""
    made_by: Step | None
    """The call of ours that created it."""

    @property
    def word(self) -> str:
        """Names it in a message."""
        return min(self.tokens, key=lambda token: (not NEW_WORDS.fullmatch(token), not token.isalpha(), -len(token), token))


class Listed:
    def __init__(self, tool: Explored, whole: Step) -> None:
        self.whole = whole
        made_by = tool.exploration.explorer.made_by
        entries = whole.entries if len(whole.entries) > 1 else _one_for_each_of_our_things(tool, whole)
        self.things: list[Thing] = []
        for entry, tokens in zip(entries, telling_tokens(entries), strict=True):
            # Our own words do not change with time, as an age or a score may.
            ours = sorted(tokens & made_by.keys())
            if tokens:
                self.things.append(Thing(entry, frozenset(ours or tokens), made_by[ours[0]] if ours else None))

    @property
    def order(self) -> list[frozenset[str]]:
        return [thing.tokens for thing in self.things]

    def held_by(self, step: Step) -> list[Thing]:
        """A word that the call was given does not count unless the result lists it, since results repeat their question."""
        tokens = tokens_of(step.text)
        asked = tokens_of(" ".join(map(str, step.arguments.values())))
        if not any(asked & tokens_of(entry.text) for entry in step.entries):
            tokens -= {token for token in asked if step.text.lower().count(token) == 1}
        return [thing for thing in self.things if thing.tokens <= tokens or (thing.made_by and thing.tokens & tokens)]


def _one_for_each_of_our_things(tool: Explored, whole: Step) -> list[Entry]:
    """Where a result cannot be cut into entries, the things that we have created still stand out by their words."""
    made_by = tool.exploration.explorer.made_by
    words: dict[Step, list[str]] = {}
    for word in NEW_WORDS.findall(whole.text.lower()):
        if word in made_by and tool.creator and made_by[word].tool is tool.creator.tool:
            words.setdefault(made_by[word], []).append(word)
    return [Entry(" ".join(own)) for own in words.values()]


async def list_of(tool: Explored, least: int) -> Listed:
    """Return all that a tool lists, after creating things until there are enough. The relation ends if there are under two."""
    listed = Listed(tool, await tool.call_with(tool.whole))
    if len(listed.things) < least and tool.creator:
        for _ in range(least - len(listed.things)):
            await tool.creator.create()
        listed = Listed(tool, await tool.call_with(tool.whole))
    require(len(listed.things) > 1 and not listed.whole.met_a_made_up_reply, "the tool lists too little")
    require(listed.held_by(listed.whole) == listed.things, "the list is too long to follow")
    return listed

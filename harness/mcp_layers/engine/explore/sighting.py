"""What a tool that reads shows of one thing that we have created."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from mcp_layers.engine.explore.entries import Entry, data_of
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.steps import Step
from mcp_layers.engine.explore.tools import Slot
from mcp_layers.engine.explore.words import has_word, words
from mcp_layers.model.problem import require, show


@dataclass
class Sighting:
    made: Step
    reader: Explored
    read: Step

    @classmethod
    async def of(cls, made: Step, reader: Explored) -> Self:
        return cls(made, reader, await reader.read(made))

    @cached_property
    def is_asked_for(self) -> bool:
        """Whether the read named the thing, as opposed to listing all."""
        return any(value.source is self.made for value in self.read.values.values())

    @property
    def shows_it(self) -> bool:
        """A result that only repeats its question does not count."""
        asked = {value.value for value in self.read.values.values() if isinstance(value.value, str)}
        shown = [word for word in self.made.new_words if self.read.shows(word)]
        is_more_than_an_echo = any(word not in asked for word in shown) or data_of(self.read.reply) is not None
        return self.read.worked and not self.read.is_hollow and bool(shown) and (is_more_than_an_echo or bool(self._entry))

    @cached_property
    def _entry(self) -> Entry | None:
        return next((entry for entry in self.read.entries if self._has_its_words(entry.text)), None)

    def _has_its_words(self, text: str) -> bool:
        return any(has_word(text, word) for word in self.made.new_words)

    @cached_property
    def text(self) -> str:
        """The part of the result that is about the thing."""
        if self._entry:
            return f"{self._entry.text} {show(self._entry.fields, 2000) if self._entry.fields else ''}"
        if self.is_asked_for:
            return self.read.text
        return " ".join(filter(self._has_its_words, re.split(r"[\n;]|(?<=\.) ", self.read.text)))

    def says(self, word: object) -> bool:
        """Whether it has this value. The name of a field in JSON is none."""
        return has_word(re.sub(r'"[\w-]+":', "", self.text), str(word))

    def field(self, slot: Slot) -> str | None:
        """Return what it shows under an argument's name, or None if it has no such field."""
        data = data_of(self.read.reply)
        fields = self._entry.fields if self._entry else data if self.is_asked_for and isinstance(data, dict) else {}
        for name, value in fields.items():
            if words(str(name)) == slot.words and not isinstance(value, dict):
                return value if isinstance(value, str) else show(value)
        if data is not None:
            return None
        labelled = re.search(rf"(?i)\b{'[ _]'.join(slot.words)}s?\W{{0,2}}(?::|=| is\b)[ \t*]*(\S.*)", self.text)
        choices = [choice for choice in slot.choices if isinstance(choice, str) and self.says(choice)]
        if labelled:
            return labelled[1]
        return choices[0] if len(choices) == 1 else None


async def sightings(made: Step, creator: Explored) -> list[Sighting]:
    """Read a thing with each tool that shows it. The relation ends if none does."""
    found = [await Sighting.of(made, reader) for reader in creator.readers]
    showing = [one for one in found if one.shows_it]
    require(showing, "no tool shows the thing")
    return showing

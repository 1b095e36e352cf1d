"""Makes anyone's text harmless, before a format's own escaping."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Controls other than tab and newline, what reorders text, and what XML or UTF-8 cannot hold.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub obeys `::name` at the start of a line. It, Azure and TeamCity obey `##[`, `##vso[` and `##teamcity[` anywhere.
_COLONS = re.compile(r"^::|(?<=\s)::(?=[A-Za-z])")
_HASHES = re.compile(r"##(?=[A-Za-z]*\[)")


def visible(text: str) -> str:
    """The text without colours, and with other control characters spelt out."""
    return UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], _COLOUR.sub("", text.replace("\r\n", "\n")))


def inert(line: str) -> str:
    """A line that no CI runner takes for a command."""
    body = line.lstrip()
    return line[: len(line) - len(body)] + _HASHES.sub("## ", _COLONS.sub(": :", body))


def plain(text: str) -> str:
    """One line that is safe in a terminal and in a CI log."""
    return inert(" ".join(filter(None, (line.strip() for line in visible(text).split("\n")))))


def lines(text: str) -> list[str]:
    """The same for text whose lines and indentation matter."""
    return [inert(line.rstrip()) for line in visible(text).strip("\n").split("\n")]


def tamed(text: str) -> str:
    """The same for pytest's own output, which keeps its colours while there is nothing else in it to act on."""
    safe = "\n".join(map(inert, visible(text).split("\n")))
    return text if safe == _COLOUR.sub("", text) else safe

"""The line at which each key stands, which neither tomllib nor tomlkit tells.

tomllib has accepted the text by now, so this only has to follow the brackets.
"""

import re
import tomllib
from collections import Counter, deque
from functools import lru_cache

KeyPath = tuple[str | int, ...]
Lines = dict[KeyPath, int]

_TOKEN = re.compile(
    r"#[^\n]*"
    r'|"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*+"'
    r"|'''.*?'{3,5}|'[^']*'"
    r"|[\[\]{},=\n]"
    r"|[^\s\[\]{},=#\"']+",
    re.DOTALL,
)


def lines_of(text: str) -> Lines:
    """Return the line of each table, key and entry of a list. The text must be valid TOML that ends with a newline."""
    return _Scanner(text).lines


class _Scanner:
    def __init__(self, text: str) -> None:
        self.lines: Lines = {}
        self._tokens: deque[str] = deque(token for token in _TOKEN.findall(text) if not token.startswith("#"))
        self._line = 1
        self._lengths: Counter[KeyPath] = Counter()
        """How many tables each [[header]] has begun so far."""
        table: KeyPath = ()
        while self._skip("\n"):
            if self._tokens[0] == "[":
                table = self._header()
            else:
                self._pair(table)

    def _header(self) -> KeyPath:
        written = self._take_until("\n")
        *outer, last = _names_in(written.strip("[]"))
        table: KeyPath = ()
        for name in outer:
            table = (*table, name)
            if table in self._lengths:
                table = (*table, self._lengths[table] - 1)
        table = (*table, last)
        if written.startswith("[["):
            self._lengths[table] += 1
            table = (*table, self._lengths[table] - 1)
        self._note(table)
        return table

    def _pair(self, table: KeyPath) -> None:
        key = (*table, *_names_in(self._take_until("=")))
        self._take()
        self._value(key)

    def _value(self, key: KeyPath) -> None:
        self._note(key)
        first = self._take()
        if first == "[":
            number = 0
            while self._skip(",", "\n") != "]":
                self._value((*key, number))
                number += 1
            self._take()
        elif first == "{":
            while self._skip(",", "\n") != "}":
                self._pair(key)
            self._take()
        else:
            # A date and its time may be two words.
            self._take_until(",", "]", "}", "\n")

    def _note(self, key: KeyPath) -> None:
        """A table without a header of its own has the line of its first key."""
        self.lines[key] = self._line
        for length in range(1, len(key)):
            self.lines.setdefault(key[:length], self._line)

    def _take(self) -> str:
        token = self._tokens.popleft()
        self._line += token.count("\n")
        return token

    def _take_until(self, *ends: str) -> str:
        taken = []
        while self._tokens[0] not in ends:
            taken.append(self._take())
        return "".join(taken)

    def _skip(self, *unwanted: str) -> str:
        """Return the token that follows them, or "" at the end."""
        while self._tokens and self._tokens[0] in unwanted:
            self._take()
        return self._tokens[0] if self._tokens else ""


@lru_cache(maxsize=1000)
def _names_in(dotted_key: str) -> tuple[str, ...]:
    names = []
    table = tomllib.loads(f"{dotted_key} = 0")
    while table:
        ((name, table),) = table.items()
        names.append(name)
    return tuple(names)

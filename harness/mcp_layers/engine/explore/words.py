"""What the names of tools and arguments suggest. All of it is guesswork, so nothing that rests on it is an error."""

import re
from enum import Enum, auto
from functools import lru_cache

Words = tuple[str, ...]


class Role(Enum):
    READS = auto()
    CREATES = auto()
    UPDATES = auto()
    MOVES = auto()
    """It takes a thing from where the other tools would look for it."""
    DELETES = auto()
    UNKNOWN = auto()


_VERBS = {
    Role.READS: "get read list search find show fetch query describe view lookup look count check browse inspect retrieve"
    " recall filter return display validate load",
    Role.CREATES: "create add new insert write save store post register make remember book put record schedule submit",
    Role.UPDATES: "update edit change modify set patch replace append mark complete finish resolve assign amend revise toggle",
    Role.MOVES: "move rename reset close archive stop restore revert protect lock encrypt disable",
    Role.DELETES: "delete remove drop clear purge forget erase destroy discard cancel trash wipe",
}
_ROLE_OF = {verb: role for role, verbs in _VERBS.items() for verb in verbs.split()}
_FILLERS = {"a", "an", "the", "all", "by", "of", "to", "for", "from", "in", "with", "and", "one", "my", "tool"}
_FILLERS |= {"id", "detail", "info", "new"}
_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|[^\W\d_]+")

IDS = frozenset({"id", "uuid", "guid", "key", "identifier", "ref", "handle", "slug", "number", "code", "sha", "hash", "uid"})
NAMES = frozenset({"name", "title", "label"})
PROSE = frozenset(
    {"text", "content", "body", "message", "description", "comment", "note", "summary", "title", "value", "reason", "detail"}
)
SEARCHES = frozenset({"query", "q", "search", "keyword", "term", "pattern", "find", "old", "filter", "contain", "match"})
PATHS = frozenset({"path", "file", "filename", "filepath", "dir", "directory", "folder", "cwd"})
FOLDERS = frozenset({"dir", "directory", "folder", "repo", "repository", "root", "cwd", "workspace", "vault", "project"})


@lru_cache(maxsize=8192)
def words(name: str) -> Words:
    """Return the words of a name such as `listOpenTasks`, in lower case and in the singular."""
    return tuple(_singular(word.lower()) for word in _WORD.findall(name[:300]))


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "ches", "shes", "xes", "tuses")):
        return word[:-2]
    return word[:-1] if word.endswith("s") and len(word) > 2 and not word.endswith(("ss", "us", "is")) else word


def verb_of(name: str, description: str) -> str:
    """Return the first verb that we know in a tool's name, or else the one that opens its description."""
    return next((word for word in (*words(name), *words(description[:30])[:1]) if word in _ROLE_OF), "")


def role_of(verb: str) -> Role:
    return _ROLE_OF.get(verb, Role.UNKNOWN)


def nouns_of(name: str, verb: str) -> frozenset[str]:
    return frozenset(words(name)) - _FILLERS - {verb}


def is_a_serial(name: str) -> bool:
    """Whether a number under this name picks one thing out, as `note_id`, `issue_number` and `index` do."""
    own = words(name)
    return own[-1:] in (("id",), ("ids",), ("index",)) or (own[-1:] == ("number",) and len(own) > 1)


def has_word(text: str, word: str) -> bool:
    """Whether it stands in the text by itself, in any case."""
    text, word = text.lower(), word.lower()
    return bool(word) and word in text and bool(re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", text))

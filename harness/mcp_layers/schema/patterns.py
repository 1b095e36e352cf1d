"""The regular expressions in servers' schemas, which come in the dialects of JavaScript, Python and Java."""

import importlib
import re
import warnings
from functools import lru_cache
from typing import Any

_BACKTRACK_LIMIT = 100_000
_EXAMPLE_LENGTH = 1000

# What only JavaScript or Java can write, and a stand-in that Python's parser reads the same way.
_FOREIGN = re.compile(
    r"(?P<letter>\\Q.*?(?:\\E|$)|\\[pPux]\{[^}]*\}|\\[pPc]\w|\\k<\w+>|\\[ehzGHRVX]|\[\^?\](?![^\[]*\]))"
    r"|(?P<group>\(\?<[\w$]+>)|(?P<flags>\(\?[a-zA-Z]+\))|(?P<dash>(?<=\\[wdsWDS])-|-(?=\\[wdsWDS]))|\\."
)
_STAND_INS = {"letter": "a", "group": "(", "flags": "", "dash": r"\-"}


def for_python(pattern: str) -> str:
    return _FOREIGN.sub(lambda found: _STAND_INS.get(found.lastgroup or "", found[0]), pattern)


def pattern_fault(pattern: str) -> str | None:
    """Why no common engine reads the pattern, or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(for_python(pattern))
    except (re.error, OverflowError, RecursionError) as error:
        return None if matcher(pattern) else getattr(error, "msg", str(error))
    return None


def javascript_fault(pattern: str, flags: str = "u") -> str | None:
    """Why JavaScript cannot compile the pattern, or None. Validators ask for its strict Unicode mode."""
    import regress

    try:
        regress.Regex(pattern, flags)
    except regress.RegressError as error:
        return str(error)
    bare = re.sub(r"\\.|\[(?:\\.|[^\]\\])*+\]?", "a", pattern)
    return "flags within a group need Node.js 23" if re.search(r"\(\?[ims-]+:", bare) else None


def pattern_options() -> Any:
    import jsonschema_rs

    return jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACK_LIMIT)


@lru_cache(maxsize=64)
def matcher(pattern: str) -> Any:
    """A validator of strings, or None for a pattern that our engine cannot run."""
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=pattern_options(), offline=True)
    except ValueError:
        return None


def backtracks_too_much(pattern: str, text: str) -> bool:
    import jsonschema_rs

    errors = matcher(pattern).iter_errors(text)
    return any(isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded) for error in errors)


def pattern_example(pattern: str, length: int) -> str | None:
    """A short text that probably matches, stretched towards `length`. Lookarounds are not heeded."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = importlib.import_module("re._parser").parse(for_python(pattern))
        shortest = _example(tree, [0])
        return _example(tree, [max(length, 1) - len(shortest)])
    except (re.error, OverflowError, RecursionError):
        return None


def _example(tree: Any, spare: list[int]) -> str:
    """`spare` holds the number of characters still to be gained by repeating."""
    text = ""
    for operation, argument in tree:
        match operation.name:
            case "LITERAL":
                text += chr(argument)
            case "ANY" | "NOT_LITERAL":
                text += "b" if argument == ord("a") else "a"
            case "IN":
                text += _member(argument)
            case "BRANCH":
                text += _example(argument[1][0], spare)
            case "SUBPATTERN":
                text += _example(argument[-1], spare)
            case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
                least, most, inner = argument
                piece = _example(inner, [0])
                extra = max(0, min(most - least, -(-spare[0] // max(len(piece), 1))))
                spare[0] -= extra * len(piece)
                if len(text) + len(piece) * (least + extra) > _EXAMPLE_LENGTH:
                    raise OverflowError
                text += piece * (least + extra)
    return text


def _member(items: Any) -> str:
    operation, argument = items[0]
    if operation.name == "NEGATE":
        return "a"
    if operation.name == "CATEGORY":
        return {"CATEGORY_DIGIT": "1", "CATEGORY_SPACE": " ", "CATEGORY_NOT_WORD": "-"}.get(argument.name, "a")
    return chr(argument[0] if operation.name == "RANGE" else argument)

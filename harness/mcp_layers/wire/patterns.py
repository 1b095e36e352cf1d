"""The regular expressions in servers' schemas, which come in the dialects of JavaScript, Python and Java."""

import re
import warnings
from functools import lru_cache
from typing import Any

_BACKTRACK_LIMIT = 100_000

# What only JavaScript or Java can write, and a stand-in that Python's parser reads the same way.
_FOREIGN = re.compile(
    r"(?P<letter>\\Q.*?(?:\\E|$)|\\[pPux]\{[^}]*\}|\\[pPc]\w|\\k<\w+>|\\[ehzGHRVX]|\[\^?\](?![^\[]*\]))"
    r"|(?P<group>\(\?<[\w$]+>)|(?P<flags>\(\?[a-zA-Z]+\))|(?P<dash>(?<=\\[wdsWDS])-|-(?=\\[wdsWDS]))|\\."
)
_STAND_INS = {"letter": "a", "group": "(", "flags": "", "dash": r"\-"}


def pattern_fault(pattern: str) -> str | None:
    """Why no common engine reads the pattern, or None."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(_FOREIGN.sub(lambda found: _STAND_INS.get(found.lastgroup or "", found[0]), pattern))
    except (re.error, OverflowError, RecursionError) as error:
        return None if matcher(pattern) else getattr(error, "msg", str(error))
    return None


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

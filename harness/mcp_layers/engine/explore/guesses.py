"""Values that an argument's name, its description or an error suggests."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mcp_layers.engine.explore.steps import NEW
from mcp_layers.engine.explore.tools import Slot
from mcp_layers.engine.explore.words import IDS, NAMES, PROSE, words
from mcp_layers.model.reply import Reply
from mcp_layers.schema.sample_values import FORMATS

_MOMENT, _LATER = "2031-01-15T12:00:00", "2031-01-16T13:00:00"
_MOMENTS = [f"{_MOMENT}Z", _MOMENT[:10], _MOMENT, _MOMENT.replace("T", " ")]
_BY_WORD: dict[str, list[Any]] = {
    "timezone tz zone": ["Europe/London", "UTC"],
    "date day deadline due birthday": [_MOMENT[:10], f"{_MOMENT}Z"],
    "time timestamp datetime since until": [*_MOMENTS, "12:00"],
    "email mail recipient": [FORMATS["email"]],
    "url uri link endpoint website": [FORMATS["url"]],
    "host hostname domain": [FORMATS["hostname"]],
    "ip": [FORMATS["ipv4"]],
    "color colour": ["FF0000", "#FF0000", "red"],
    "cell": ["A1", "B2"],
    "range": ["A1:B2"],
    "column col": ["A"],
    "formula": ["=1+1"],
    "expression expr equation": ["1+1"],
    "revision rev commit": ["HEAD"],
    "glob": ["*"],
    "language lang locale": ["en", "python"],
    "country": ["US"],
    "currency": ["USD", "EUR"],
    "city location": ["London"],
    "encoding charset": ["utf-8"],
    "version": ["1.0.0"],
    "base64": ["dGVzdA=="],
    "json": ["{}", "[]"],
    "cron": ["0 0 1 1 *"],
    "phone": ["+12025550100"],
}
_USUAL = {word: values for names, values in _BY_WORD.items() for word in names.split()}
_ENDS = {"end", "until", "to", "before", "stop"}

_DATE_FORMAT = re.compile(r"(?i)\b(?:(?:yyyy|dd|mm)[-/.](?:mm|dd)[-/.](?:yyyy|dd)(?:(?: |'?T'?)hh:mm(?::ss)?Z?)?|hh:mm(?::ss)?)")
_QUOTED = re.compile(r"""(?<!\w)["'`]([^"'`\n]{1,100})["'`](?!\w)""")
_LISTED = re.compile(
    r"(?i)(?:\be\.g\.|\bfor example|\bexamples?\b|\bsuch as|\blike\b|\bone of|\beither|\bmust be|\boptions?\b|\bvalues\b"
    r"|\b(?:available|valid|supported|allowed|known)\b[\w ]{0,20}:|\()(?: are\b)?[:,]?\s*([^\n()]{1,300})"
)


def written_formats(slot: Slot, text: str) -> Iterator[str]:
    """Yield a moment in each format that the text spells out, such as yyyy-MM-dd."""
    is_an_end = bool(_ENDS & {*slot.words})
    for found in _DATE_FORMAT.findall(text):
        parts = {"yyyy": "2031", "hh:mm": "13:00" if is_an_end else "12:00", "mm": "01", "dd": "15", "ss": "00", "'": ""}
        for part, digits in parts.items():
            found = re.sub(f"(?i){part}", digits, found)
        yield found
    if re.search(r"(?i)iso.?(?:8601|format|date)|rfc.?3339", text):
        yield from (_later(moment) if is_an_end else moment for moment in _MOMENTS)


def _later(moment: str) -> str:
    return moment.replace(_MOMENT[:10], _LATER[:10])


def usual_values(slot: Slot) -> list[Any]:
    """Return what arguments of this name usually take. Addresses are those that belong to nobody."""
    names = ["".join(slot.words[-2:]), slot.words[-1], *re.findall("base64", slot.name.lower())]
    found = next((_USUAL[name] for name in names if name in _USUAL), [])
    described = [word for word in words(slot.description)[:6] if word in _USUAL]
    if not found and described and not (IDS | NAMES | PROSE) & {*slot.words}:
        found = _USUAL[described[0]]
    if not found and (slot.words[-1] in ("start", "end") or slot.words[1:] == ("at",)):
        found = _MOMENTS
    if not found and re.search(r"\bJSON\b", slot.description):
        found = [*map(json.dumps, filter(_is_filled, Reply(slot.description).values[:2])), *_USUAL["json"]]
    return [_later(value).replace("A1", "B2", value == "A1") for value in found] if _ENDS & {*slot.words} else found


def _is_filled(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value)


def examples_in(text: str) -> list[str]:
    """Return what a description or an error quotes, or lists as examples or as the allowed values."""
    text = re.sub(r'"\w+":', "", text)  # These are the keys of an error in JSON.
    found = [quoted for quoted in _QUOTED.findall(text) if quoted == quoted.strip() and "…" not in quoted]
    for listed in _LISTED.findall(text):
        parts = (part.strip(" .:'\"`[]") for part in re.split(r",|\||\bor\b|\. ", listed))
        found += [part for part in parts if part and not {" ", "…"} & {*part} and part not in ("e.g", "etc", "optional")]
    return list(dict.fromkeys(found))[:8]


def repaired(value: str, examples: list[str]) -> str | None:
    """Return a value with another part, if an error first quotes a part of it and then something else."""
    others = [example for example in examples if example not in value]
    if examples and others and examples[0] != value and re.search(rf"(?<!\w){re.escape(examples[0])}(?!\w)", value):
        return value.replace(examples[0], others[0])
    return None


def statements(about: str, tables: list[str], *, may_write: bool) -> list[str]:
    """Return SQL for an argument, with the statements first that its tool speaks of."""
    table = tables[0] if tables else NEW
    by_verb = {"select": [f"SELECT * FROM {name}" for name in tables[:2]] + ["SELECT 1"]}
    if may_write:
        by_verb["create"] = [f"CREATE TABLE {NEW} (id INTEGER, name TEXT)"]
        by_verb["insert"] = [f"INSERT INTO {table} (id, name) VALUES (1, '{NEW}')", f"INSERT INTO {table} DEFAULT VALUES"]
    verbs = sorted(by_verb, key=lambda verb: verb not in about.lower())
    return [statement for verb in verbs for statement in by_verb[verb]]

"""Finds what a result says of the clock. Plays that are seconds apart cannot show that a date or a quick duration varies."""

import json
import re
from copy import copy
from datetime import date, timedelta
from typing import Any, Self

from mcp_layers.model.reply import written

DATE, TIMESTAMP, TIME = "{date}", "{timestamp}", "{time}"

_DAY = r"\d{4}-[01]\d-[0-3]\d"
_MOMENT = rf"{_DAY}[T _]\d\d[:-]\d\d(?:[:-]\d\d(?:[.,-]\d{{3,9}})?)?(?:Z|[+-]\d\d:?\d\d)?"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)(?:day|sday|nesday|rsday|urday)?"
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:uary|ruary|ch|il|e|y|ust|tember|ober|ember)?"
_ZONE = r"(?: ?(?:GMT|UTC)(?:[+-]\d{4}(?: \([\w :+-]{1,60}\))?)?| ?[+-]\d\d:?\d\d|Z)?"
_CLOCK = rf"[0-2]?\d:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:\s?[APap][Mm])?{_ZONE}"
_WRITTEN_DAY = (
    rf"(?:{_WEEKDAY},? )?(?:{_MONTH}  ?[0-3]?\d(?:st|nd|rd|th)?(?:,? \d{{4}})?|[0-3]?\d {_MONTH}(?: \d{{4}})?|{_MONTH} \d{{4}})"
    r"|\d{4}/[01]?\d/[0-3]?\d|[0-3]?\d[/.][0-3]?\d[/.]\d{4}|20\d\d[01]\d[0-3]\d(?:[_T-]?\d{6})?"
)
_SPAN = (
    r"\d+(?:\.\d+)? ?(?:[mµun]s|milliseconds?)|\d+\.\d+ ?(?:s|secs?|seconds)"
    r"|(?:\d+|an?) (?:second|minute|hour|day|week|month|year)s? ago|just now"
)
_WRITTEN = rf"(?:{_WRITTEN_DAY})(?:(?:,? | at ){_CLOCK}(?: \d{{4}}{_ZONE})?)?|{_CLOCK}|{_SPAN}"
_BARE = rf"{_WEEKDAY}|{_MONTH}|\d{{10,19}}(?:\.\d+)?|\d{{4}}(?:-[01]\d)?"

SHAPES = {TIMESTAMP: _MOMENT, DATE: _DAY, TIME: f"{_WRITTEN}|{_BARE}"}

_ANY_TIME = re.compile(
    rf"(?<!\d)(?:(?P<timestamp>{_MOMENT})|(?P<date>{_DAY}))(?!\d)"
    rf"|(?<![^\W_])(?<![.:])(?P<time>{_WRITTEN})(?![^\W_])|(?<![\w.-])(?P<bare>{_BARE})(?![\w-])"
)
_OF_THE_RUN = re.compile(r"(?i:elapsed|latency|uptime|\btook|\bpid\b|(?:^|_)(?:ms|dst)$)|[a-z]Ms$|DST$")
_OF_THE_CALENDAR = re.compile(r"(?i)(?:^|_)(?:year|quarter|month|week|weekday|day|hour|minute)$")
_NEAR_DAYS = 400


class Times:
    def __init__(self, arguments: str, routes: str = "") -> None:
        """These are the texts of all that a sequence sends, and of the routes. A time from there is the same on any day."""
        self._arguments, self._today = arguments, date.today()
        self._in_routes = set(re.findall(_MOMENT, routes))
        years = {int(day[:4]) for day in re.findall(_DAY, arguments)}
        self._chosen_years = [str(year) for year in years if abs(year - self._today.year) > 1]
        days = [self._today + timedelta(days=offset) for offset in (-1, 0, 1)]
        self._words_of_today = {day.strftime(form) for day in days for form in ("%A", "%a", "%B", "%b", "%Y", "%Y-%m")}
        self._days_about_today = {f"{self._today + timedelta(days=offset):%m-%d}" for offset in range(-7, 8)}
        self._past: set[str] = set()

    def keeping_the_past_in(self, outcomes: list[Any]) -> Self:
        """An ISO date from before last year that every play has given is data, unless it may be "five years ago today"."""
        seen = [{found[0] for found in _ANY_TIME.finditer(json.dumps(outcome))} for outcome in outcomes]
        dates = {text for text in set.intersection(*seen) if re.match(_DAY, text)}
        times = copy(self)
        times._past = {text for text in dates if self._is_long_past(int(text[:4])) and text[5:10] not in self._days_about_today}
        return times

    def _is_long_past(self, year: Any) -> bool:
        return type(year) is int and year < self._today.year - 1

    def masked(self, value: Any, key: str = "") -> Any:
        """Return the JSON with a placeholder for each time."""
        if isinstance(value, dict):
            return {name: self.masked(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.masked(inner, key) for inner in value]
        if isinstance(value, str):
            return _ANY_TIME.sub(self._placeholder, value)
        is_of_the_past = key.lower().endswith("year") and self._is_long_past(value)
        is_of_today = _OF_THE_CALENDAR.search(key) and not (self._chosen_years or is_of_the_past)
        if value is not None and (_OF_THE_RUN.search(key) or is_of_today):
            return "{boolean}" if isinstance(value, bool) else "{number}"
        return TIME if self._is_a_near_epoch(written(value)) else value

    def _placeholder(self, found: re.Match[str]) -> str:
        text = found[0]
        is_chosen = any(re.search(rf"(?<![\d.]){year}(?!\d)", text) for year in self._chosen_years)
        if is_chosen or text in self._arguments or text in self._past or text in self._in_routes:
            return text
        if found.lastgroup != "bare":
            return f"{{{found.lastgroup}}}"
        return TIME if text in self._words_of_today or self._is_a_near_epoch(text) else text

    def _is_a_near_epoch(self, number: str) -> bool:
        """Whether it counts the seconds from 1970 to about now, or the thousandths, millionths or billionths of one."""
        whole = number.partition(".")[0]
        if not (whole.isdecimal() and len(whole) in (10, 13, 16, 19)):
            return False
        return abs(int(whole[:10]) / 86_400 - (self._today - date(1970, 1, 1)).days) < _NEAR_DAYS

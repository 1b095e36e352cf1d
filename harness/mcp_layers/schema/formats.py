"""The formats that the TypeScript SDK asserts, as its validator reads them. That is not always as their RFCs do."""

import calendar
import ipaddress
import re
from collections.abc import Callable
from typing import Any

from mcp_layers.schema.patterns import javascript_fault

_LETTER = r"(?:[\w.~!$&'()*+,;=:@/-]|%[0-9a-f]{2})"
_LABEL = r"[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_POINTER = r"(?:/(?:[^~]|~[01])*+)?"
_VARIABLE = r"(?:\w|%[0-9a-f]{2})++(?::[1-9]\d{0,3}|\*)?"
_WIDE = r"[a-z0-9\xa1-\uffff]"
_NOT_PUBLIC = re.compile(r"(?:0|10|127|169\.254|192\.168|172\.(?:1[6-9]|2\d|3[01])|22[4-9]|2[3-5]\d)\..*|.*\.(?:0|255)")


def _match(pattern: str, text: str) -> re.Match[str] | None:
    return re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE)


def _like(pattern: str) -> Callable[[str], object]:
    return lambda text: _match(pattern, text)


def is_date(text: str) -> bool:
    if not _match(r"\d{4}-\d\d-\d\d", text):
        return False
    year, month, day = map(int, text.split("-"))
    return 1 <= month <= 12 and 1 <= day <= calendar.monthrange(2000 + year % 400, month)[1]


def _is_time(text: str, *, zoned: bool = True) -> bool:
    found = _match(r"(\d\d):(\d\d):(\d\d)(?:\.\d+)?(z|([+-])([01]\d|2[0-3])(?::?([0-5]\d))?)?", text)
    if not found or (zoned and not found[4]):
        return False
    hour, minute, second, zone_hours, zone_minutes = (int(found[group] or 0) for group in (1, 2, 3, 6, 7))
    utc = 60 * hour + minute + (1 if found[5] == "-" else -1) * (60 * zone_hours + zone_minutes)
    return (hour < 24 and minute < 60 and second < 60) or (second <= 60 and utc in (-1, 24 * 60 - 1))


def _is_moment(text: str, *, zoned: bool = True) -> bool:
    return is_date(text[:10]) and bool(re.fullmatch(r"[Tt\s]", text[10:11])) and _is_time(text[11:], zoned=zoned)


def _is_address(text: str, version: int) -> bool:
    try:
        return ipaddress.ip_address(text).version == version and "%" not in text
    except ValueError:
        return False


def _is_uri(text: str, *, absolute: bool) -> bool:
    # Brackets are allowed only around an IPv6 host.
    if host := _match(r"((?:[a-z][a-z0-9+.-]*+:)?//?(?:[^/?#@\[]*+@)?)\[([^\]]*+)\]((?::\d*+)?(?:[/?#].*)?)", text):
        text = f"{host[1]}host{host[3]}" if _is_address(host[2], 6) else text
    start = rf"[a-z][a-z0-9+.-]*+:{_LETTER}++" if absolute else f"{_LETTER}*+"
    return bool(
        _match(rf"{start}(?:\?(?:{_LETTER}|\?)*+)?(?:#(?:{_LETTER}|\?)*+)?", text if absolute else text.replace('"', "'"))
    )


def _is_public_url(text: str) -> bool:
    def fits(rest: str) -> bool:
        if not (found := _match(r"([^:/]++)(?::\d{2,5})?(?:/.*)?", rest)):
            return False
        if _is_address(found[1], 4):
            return not _NOT_PUBLIC.fullmatch(found[1])
        return bool(_match(rf"(?:{_WIDE}++(?:-{_WIDE}++)*+\.)++[a-z\xa1-\uffff]{{2,}}", found[1]))

    found = _match(r"(?:https?|ftp)://(\S+)", text)
    return found is not None and (fits(found[1]) or any(map(fits, found[1][1:].split("@")[1:])))


_OF_TEXTS: dict[str, Callable[[str], object]] = {
    "date": is_date,
    "time": _is_time,
    "date-time": _is_moment,
    "iso-time": lambda text: _is_time(text, zoned=False),
    "iso-date-time": lambda text: _is_moment(text, zoned=False),
    "duration": lambda text: (
        text.isupper() and _match(r"P(?=.)(?:\d+W|(\d+Y)?(\d+M)?(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+S)?)?)", text)
    ),
    "uri": lambda text: _is_uri(text, absolute=True),
    "uri-reference": lambda text: _is_uri(text, absolute=False),
    "uri-template": _like(rf"""(?:[^\0- "'<>%\\^`{{|}}]|%[0-9a-f]{{2}}|\{{[+#./;?&=,!@|]?{_VARIABLE}(?:,{_VARIABLE})*+\}})*+"""),
    "url": _is_public_url,
    "email": _like(rf"(?!\.)(?:\.?[\w!#$%&'*+/=?^`{{|}}~-]++)++@{_LABEL}(?:\.{_LABEL})++"),
    "hostname": lambda text: len(text.removesuffix(".")) <= 253 and _match(rf"{_LABEL}(?:\.{_LABEL})*+\.?", text),
    "ipv4": lambda text: _is_address(text, 4),
    "ipv6": lambda text: _is_address(text, 6),
    "uuid": _like(r"(?:urn:uuid:)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"),
    "regex": lambda text: not re.search(r"[^\\]\\Z", text) and not javascript_fault(text, flags=""),
    "json-pointer": _like(_POINTER),
    "json-pointer-uri-fragment": _like(r"#(?:/(?:[\w.!$&'()*+,;:=@/-]|%[0-9a-f]{2}|~[01])*+)?"),
    "relative-json-pointer": _like(rf"(?:0|[1-9]\d*)(?:#|{_POINTER})"),
    # One good line is enough.
    "byte": lambda text: any(
        len(line) % 4 == 0 and _match(r"(?:[a-z0-9+/]++={0,2})?", line) for line in re.split("[\r\n]", text)
    ),
}
_OF_NUMBERS: dict[str, Callable[[float], bool]] = {
    "int32": lambda number: number % 1 == 0 and -(2**31) <= number < 2**31,
    "int64": lambda number: number % 1 == 0,
}


def fits_format(name: str, value: Any) -> bool:
    """Any value fits a format that is unknown, or is meant for another type."""
    if isinstance(value, str):
        return name not in _OF_TEXTS or bool(_OF_TEXTS[name](value))
    return type(value) not in (int, float) or name not in _OF_NUMBERS or _OF_NUMBERS[name](value)

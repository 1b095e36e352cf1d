"""Keeps secrets out of everything that a run prints or saves, in whatever form a server echoes them."""

import base64
import html
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from mcp_layers.model.result import Finding, HttpRecord, Record, ToolCallRecord
from mcp_layers.model.secrets import SCHEME, is_secret_argument, names_a_secret, secrets_in, with_options

MASK = "[redacted]"

_ORDINARY = re.compile(
    r"(?s).{0,3}|\d{1,5}|[A-Za-z]{1,5}"
    r"|(?i:enabled|disabled|required|optional|default|bearer|secret|password|unused|localhost|127\.0\.0\.1)"
    r"|(?i:postgres|changeme|example|testing|placeholder)"
    r"|(~|\.\.?|/[a-z]{3,}|/Users)(/[\w .@-]+)+/?"
)
_USER_INFO = re.compile(r"://([^\s/?#]+)@")
_URL_PASSWORD = re.compile(r"(?<=://)[^\s/?#@:\"'\\]*:[^\s/?#\"\\]+(?=@)")

_LONGEST_SEARCHED = 20_000
# Marks where we or a library cut a text, and how much of a secret beside one is taken for the secret.
_CUTS = {"…": 4, "...": 8}
# These fields hold our own words, on which the verdict and the reports depend.
_STRUCTURE = {"check", "layer", "severity", "effect", "item", "role", "outcome", "client", "transport", "method", "model", "spec"}

_ECHOES: tuple[Callable[[str], str], ...] = (
    lambda text: json.dumps(text)[1:-1],
    lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    lambda text: json.dumps(text)[1:-1].replace("/", r"\/"),  # PHP
    lambda text: _unicode_escaped(text, "<>&"),  # Go
    lambda text: _unicode_escaped(text, "<>&='"),  # Gson
    lambda text: repr(text)[1:-1],
    lambda text: repr(f'{text}"')[1:-2],
    lambda text: repr(text.encode())[2:-1],
    lambda text: text.replace("'", "'\"'\"'"),  # shlex
    lambda text: quote(text, safe=""),
    lambda text: quote(text, safe="!*'()"),  # JavaScript
    lambda text: re.sub("%..", lambda match: match[0].lower(), quote(text, safe="")),
    quote,
    quote_plus,
    html.escape,
)

AnyRecord = TypeVar("AnyRecord", bound=Record)


class Redactor:
    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._forms: set[str] = set()
        self._short: set[tuple[str, str]] = set()
        """Names with values that are too ordinary to mask anywhere but after that name."""
        self._of_calls: Redactor | None = None

    @property
    def of_calls(self) -> "Redactor":
        """What this one learns is masked in reports, but not in contracts and recordings.

        Those are compared and replayed, which a city from a variable or a test account's password must not spoil.
        """
        self._of_calls = self._of_calls or Redactor()
        return self._of_calls

    def for_stored_files(self) -> "Redactor":
        stored = copy(self)
        stored._of_calls = None
        return stored

    def add(self, secret: str) -> None:
        """Mask this from now on, unless it is so short or ordinary that masking it would garble the report."""
        secret = secret.strip().encode("utf-8", "replace").decode()
        if secret in self._secrets or secret in MASK or _ORDINARY.fullmatch(secret):
            return
        self._secrets.add(secret)
        if scheme := re.fullmatch(rf"{SCHEME}(\S+)", secret):
            self.add(scheme[1])
            return
        once = {secret, *(echo(secret) for echo in _ECHOES)}
        twice = {echo(form) for form in once for echo in _ECHOES}
        self._forms |= once | twice | {json.dumps(form)[1:-1] for form in twice}
        for line in secret.splitlines():
            if len(line) >= 16:
                self.add(line)
        # A secret in JSON, such as a service account, is laid out anew wherever it is shown.
        with suppress(ValueError, RecursionError):
            if secret.startswith("{"):
                self.of_calls.add_data("", json.loads(secret))

    def add_named(self, name: str, value: str) -> None:
        """Mask this from now on. If it is short or ordinary, mask it only where it follows its name."""
        if value.strip() and _ORDINARY.fullmatch(value.strip()):
            self._short.add((name, value))
        self.add(value)

    def add_data(self, name: str, value: Any) -> None:
        """Mask each text and number in JSON-like data."""
        for path, leaf in _leaves(value, (name,)):
            self.add_named(path[-1], leaf)

    def learn_data(self, value: Any) -> None:
        """Learn from the arguments or the result of a call."""
        self.learn_fields(value, is_secret_argument)
        for _, leaf in _leaves(value, ()):
            self.learn({"": leaf[:_LONGEST_SEARCHED]})

    def learn_fields(self, value: Any, is_secret: Callable[[str, str], bool]) -> None:
        """Learn what JSON-like data holds under a secret's name."""
        for path, leaf in _leaves(value, ()):
            # Such as the `value` in `password = { value = "..." }`.
            if path and is_secret(" ".join(path[-2:]) if path[-1] == "value" else path[-1], leaf):
                self.add_named(path[-1], leaf)

    def learn(self, values: Mapping[str, str]) -> None:
        """Learn from headers or an environment."""
        for name, value in values.items():
            for span in secrets_in(value, name):
                secret = value[span.start : span.end]
                for form in (secret, unquote(secret), unquote_plus(secret)):
                    self.add(form)
                # A server echoes the parts of a login or a cookie, too.
                if value[: span.start].rstrip().lower().endswith("basic"):
                    with suppress(ValueError):
                        self._learn_login(base64.b64decode(secret).decode())
                if "cookie" in span.name.lower():
                    for cookie in value[span.start :].split(";"):
                        self.add(cookie.partition("=")[2].strip('" '))
            for login in _USER_INFO.findall(value):
                self._learn_login(login)
                self._learn_login(unquote(login))

    def learn_url(self, url: str) -> None:
        self.learn({"": url})

    def learn_arguments(self, command: list[str]) -> None:
        for option, word in with_options(command):
            self.learn({option: word})
            if header := re.fullmatch(r"(?s)([\w.-]+):(?!//) *(.+)", word):
                self.learn({header[1]: header[2]})

    def finds(self, text: str) -> bool:
        """Whether the text holds a whole secret that was added."""
        return any(form in text for form in self._forms)

    def text(self, text: str) -> str:
        pieces, done = [], 0
        for start, end in sorted(self._spans(text)):
            if start >= done:
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def data(self, value: Any) -> Any:
        """JSON-like data, with its keys and values masked."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return {self.data(key): MASK if self._is_short(key, inner) else self.data(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.data(inner) for inner in value]
        return MASK if isinstance(value, int) and self.text(str(value)) == MASK else value

    def _is_short(self, name: str, value: Any) -> bool:
        if self._of_calls and self._of_calls._is_short(name, value):
            return True
        return isinstance(value, str | int) and (name, str(value)) in self._short

    def record(self, record: AnyRecord) -> AnyRecord:
        masked = {name: self._field(value) for name, value in record if name not in _STRUCTURE}
        # A baseline stores the subject. It is a name, which may well hold an argument's value, unless it is a URI.
        if isinstance(record, Finding) and "://" not in record.subject:
            masked["subject"] = self.for_stored_files().text(record.subject)
        if isinstance(record, ToolCallRecord):
            masked["arguments"] = self.data(record.arguments)
        if isinstance(record, HttpRecord):
            for name in ("headers", "reply_headers"):
                masked[name] = {self.text(key): MASK if names_a_secret(key) else value for key, value in masked[name].items()}
        return record.model_copy(update=masked)

    def _learn_login(self, login: str) -> None:
        user, _, password = login.partition(":")
        # With no password worth the name, the user is the token.
        self.add(password)
        if not password or len(user) >= 20:
            self.add(user)
        self.add(base64.b64encode(f"{user}:{password}".encode("utf-8", "replace")).decode())

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        yield from (match.span() for match in _URL_PASSWORD.finditer(text))
        cuts = [(at, at + len(mark), least) for mark, least in _CUTS.items() for at in _places(mark, text)]
        if self._of_calls:
            yield from self._of_calls._spans(text)
        # Copies, since the event loop's thread may learn meanwhile.
        for name, value in tuple(self._short):
            if name in text:
                after_name = rf"(?<![\w-]){re.escape(name)}\\*[\"']? *[:=] *\[?\\*[\"']?({re.escape(value)})(?!\w)"
                yield from (match.span(1) for match in re.finditer(after_name, text))
        for form in tuple(self._forms):
            yield from ((at, at + len(form)) for at in _places(form, text))
            for before, after, least in cuts:
                head = text[max(before - len(form), 0) : before]
                yield from ((before - len(head) + at, before) for at in _places(form[:least], head) if form.startswith(head[at:]))
                tail = text[after : after + len(form)]
                ends = (at + len(form[-least:]) for at in _places(form[-least:], tail))
                yield from ((after, after + end) for end in ends if form.endswith(tail[:end]))

    def _field(self, value: Any) -> Any:
        if isinstance(value, Record):
            return self.record(value)
        if isinstance(value, dict):
            return {key: self._field(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._field(inner) for inner in value]
        return self.text(value) if isinstance(value, str) else value


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yield each text and whole number in the data, with the last two keys that lead to it."""
    pending = [(path, value)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, Mapping):
            # In { name = "X-Api-Key", value = "..." }, the name is what leads to the value.
            name = value.get("name", value.get("key"))
            pending += (((*path[-1:], str(key)), inner) for key, inner in value.items())
            if isinstance(name, str) and "value" in value:
                pending.append(((name,), value["value"]))
        elif isinstance(value, list):
            pending += ((path, inner) for inner in value)
        elif isinstance(value, str | int) and not isinstance(value, bool):
            yield path, str(value)


def _places(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


def _unicode_escaped(text: str, characters: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1].translate({ord(c): f"\\u{ord(c):04x}" for c in characters})

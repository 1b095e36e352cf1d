"""Takes the secrets and the cookies out of requests and replies that are to be saved."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from urllib.parse import parse_qsl, quote_plus, unquote_plus, urlsplit

from mcp_layers.model.redaction import MASK, Redactor
from mcp_layers.model.secrets import is_secret_field, looks_random, secrets_in
from mcp_layers.runtime.upstream.messages import UpstreamRequest
from mcp_layers.runtime.upstream.routes import origin

# Each has a name and a value: in JSON, in a query or a form, in XML, and in a multipart form.
_NAMED = [
    re.compile(r'"([\w.-]{1,80})"\s*:\s*"((?:[^"\\]++|\\.)++)"'),
    re.compile(r'(?:^|[?&;])([\w.%-]{1,80})=([^&;\s"<>\\]+)'),
    re.compile(r"<([\w:.-]{1,80})>([^<>]+)</\1>"),
    re.compile(r'; name="([\w.-]{1,80})"\r\n\r\n([^\r]+)'),
]
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')


def without_secrets(requests: list[UpstreamRequest], redactor: Redactor, declared: str = "") -> list[UpstreamRequest]:
    """The redactor learns what has a secret's name, since that may stand elsewhere without it, as a token from a login does.

    `declared` is the text of the target's calls, reads and prompts.
    """
    for request in requests:
        _learn(redactor, request)
    keys = {key for request in requests for key in _unnamed_keys(request, redactor, declared)}
    return [_masked(request, redactor.for_stored_files(), keys) for request in requests]


def _unnamed_keys(request: UpstreamRequest, redactor: Redactor, declared: str) -> Iterator[tuple[str, str]]:
    """A key may have any name, such as `appid`. It is a random value from a variable or a .env file, which no call declares.

    It may also be a mere id, which the replies need. So it is masked only under the name that it was sent with.
    """
    for name, value in [*parse_qsl(urlsplit(request.url).query), *request.headers.items()]:
        if looks_random(value) and value not in declared and redactor.of_calls.text(value) == MASK:
            yield name, value


def _with_secrets_changed(text: str, change: Callable[[str], str]) -> str:
    def changed(match: re.Match[str]) -> str:
        if not is_secret_field(match[1], match[2]):
            return match[0]
        return match.string[match.start() : match.start(2)] + change(match[2]) + match.string[match.end(2) : match.end()]

    for pattern in _NAMED:
        text = pattern.sub(changed, text)
    return text


def _learn(redactor: Redactor, request: UpstreamRequest) -> None:
    def learn(secret: str) -> str:
        redactor.add(secret)
        redactor.add(unquote_plus(secret))
        return secret

    for name, value in [*request.headers.items(), *request.reply.headers]:
        if name.lower() == "set-cookie":
            learn(value.partition(";")[0].partition("=")[2])
        elif is_secret_field(name, value):
            redactor.learn({name: value})
    for text in (request.url, request.text, request.reply.body.decode("utf-8", "replace")):
        _with_secrets_changed(text, learn)
        _learn_from_json(redactor, text)


def _learn_from_json(redactor: Redactor, text: str) -> None:
    """A secret may lie deeper than its name, or in JSON within a string, or be known by its form alone."""
    with suppress(ValueError, RecursionError):
        # Numbers are left out, because a mask in place of one would not be JSON.
        redactor.learn_fields(json.loads(text, parse_int=lambda _: None), _is_a_secret_and_no_label)
        for string in map(json.loads, _JSON_STRING.findall(text)):
            if string.startswith(("{", "[")):
                _learn_from_json(redactor, string)
            elif looks_random(string) and any(span.name == "TOKEN" and span.start == 0 for span in secrets_in(string)):
                redactor.add(string)


def _is_a_secret_and_no_label(name: str, value: str) -> bool:
    """What is learned is masked everywhere, so the words in a list such as `tokens` or `auth_methods` must not be."""
    return is_secret_field(name, value) and (looks_random(value) or "pass" in name.lower())


def _masked(request: UpstreamRequest, redactor: Redactor, keys: set[tuple[str, str]]) -> UpstreamRequest:
    def text(plain: str) -> str:
        for name, key in keys:
            plain = plain.replace(f"{name}={key}", f"{name}={MASK}").replace(f"{name}={quote_plus(key)}", f"{name}={MASK}")
        return redactor.text(_with_secrets_changed(plain, lambda secret: MASK))

    def body(content: bytes) -> bytes:
        try:
            return text(content.decode()).encode("utf-8", "replace")
        except UnicodeDecodeError:
            # Latin-1 gives back every byte, so a body that is no text stays whole.
            return redactor.text(content.decode("latin-1")).encode("latin-1")

    def header(name: str, value: str) -> str:
        if name.lower() == "set-cookie":
            return re.sub(r"=[^;]*", f"={MASK}", value, count=1)
        return MASK if is_secret_field(name, value) or (name, value) in keys else text(value)

    url = urlsplit(request.url)
    reply = replace(request.reply, body=body(request.reply.body))
    reply = replace(reply, headers=[(name, header(name, value)) for name, value in reply.headers])
    return replace(
        request,
        url=origin(url) + text(f"{url.path}?{url.query}" if url.query else url.path),
        headers={name: header(name, value) for name, value in request.headers.items()},
        body=body(request.body),
        reply=reply,
    )

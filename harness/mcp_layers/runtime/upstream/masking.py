"""Takes the secrets and the cookies out of requests and replies that are to be saved."""

import re
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import unquote_plus, urlsplit

from mcp_layers.model.redaction import MASK, Redactor
from mcp_layers.model.secrets import is_secret_field
from mcp_layers.runtime.upstream.messages import UpstreamRequest
from mcp_layers.runtime.upstream.routes import origin

# Each has a name and a value: in JSON, in a query or a form, and in XML.
_NAMED = [
    re.compile(r'"([\w.-]{1,80})"\s*:\s*"((?:[^"\\]++|\\.)++)"'),
    re.compile(r'(?:^|[?&;])([\w.%-]{1,80})=([^&;\s"<>\\]+)'),
    re.compile(r"<([\w:.-]{1,80})>([^<>]+)</\1>"),
]


def without_secrets(requests: list[UpstreamRequest], redactor: Redactor) -> list[UpstreamRequest]:
    """The redactor learns what has a secret's name, since that may stand elsewhere without it, as a token from a login does."""
    for request in requests:
        _learn(redactor, request)
    return [_masked(request, redactor.for_stored_files()) for request in requests]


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


def _masked(request: UpstreamRequest, redactor: Redactor) -> UpstreamRequest:
    def text(plain: str) -> str:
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
        return MASK if is_secret_field(name, value) else text(value)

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

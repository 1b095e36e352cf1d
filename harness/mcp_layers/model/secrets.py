"""What a secret is. Reports mask these, `init` keeps them out of the file, and a header that holds one is a credential."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_layers.model.settings import Target

SCHEME = r"(?i:bearer|basic|token|apikey|api-key|bot|dpop) +"

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_WORD = re.compile(
    r"\w*(token|secrets?|password|passwd|passphrase|credentials?|(api|access|secret|private|app)keys?)"
    r"|keys?|pass|pwd|pat|jwt|o?auth|authorization|authentication|bearer|cookies?|sig|signature|creds"
)
# AUTH_MODE and TOKEN_URL are about a secret, and hold none.
_ABOUT_A_SECRET = re.compile(
    r"path|file|dir|sock|socket|ur[il]|endpoint|host|port|name|user|username|type|mode|method|scheme|provider|enabled|ttl"
)
_OTHER_KEYS = re.compile(r"\b(?:idempotency|partition|routing|cache|sort) keys?\b")
# Among a tool's arguments, a key is mostly what something is looked up by.
_SECRET_KEY = re.compile(
    r"\b(?:api|access|secret|private|app|licen[sc]e|signing|encryption|ssh|master|admin|session|client|service|auth) keys?\b"
)
_SECRET_CODE = re.compile(r"\b(?:pin|t?otp|passcode|cvv|cvc)(?: code)?$")
_OF_A_PAGE = re.compile(r"(?i)(?:page|pagination|next|continuation|cursor|progress|sync|idempotency)[_-]?(?:token|key)")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])\S{16,}")
_NAME = r"(?<![\w.-])([\w.-]+)"
_NAMED = [
    re.compile(rf"{_NAME}=(?![\"'])(?:{SCHEME})?(?=([^\s&;]+))"),
    re.compile(rf"{_NAME}=(?:{SCHEME})?(?=([^\s\"'&;,#]+))"),
    re.compile(rf"{_NAME}[\"']? *[=:] *[\"'](?:{SCHEME})?(?=([^\"']+))"),
    # After a colon, one word is a header's value, and more are a sentence.
    re.compile(rf"{_NAME}[\"']?: *+(?!//)(?:{SCHEME})?(?=([^\s\"';,]+)(?:[\"';,\n]|$))"),
    # In `--password=a&b c`, all the rest is the secret.
    re.compile(rf"(?s)^([\w.-]+)=(?:{SCHEME})?(.+)"),
]
_BY_FORM = {
    "PASSWORD": re.compile(r"://[^\s/?#@:]*:([^\s/?#]+)@"),
    "TOKEN": re.compile(
        rf"^{SCHEME}(\S+)$|(?i:bearer) +([^\s\"']+)(?=[\"';,\n]|$)|https?://([^\s/?#@:]+):?@|://([^\s/?#@:]{{20,}})(?::[^\s/?#]*)?@"
        r"|\b((?:sk[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{16,})"
    ),
    # Some hosted servers have the key in their path.
    "KEY": re.compile(r"^https?://[^?#]*?/((?=[\w=-]*\d)[\w=-]{24,})(?=[/?]|$)"),
}
_SWITCH_OR_FILE = re.compile(r"(?is)|true|false|none|(?:~|\.{0,2}|[a-z]:)[/\\][\w /\\.-]+\.[a-z\d]{2,4}")


class Span(NamedTuple):
    start: int
    end: int
    name: str
    """What the text calls the secret, or else its kind."""


def names_a_secret(name: str) -> bool:
    words = _OTHER_KEYS.sub("", " ".join(_WORDS.findall(name)).lower()).split()
    if not words or name == "PWD" or _ABOUT_A_SECRET.fullmatch(words[-1]):
        return False
    return any(map(_SECRET_WORD.fullmatch, words))


def is_secret_argument(name: str, value: str) -> bool:
    """Whether an argument of a call, or a field of a result, holds a secret by its name."""
    words = " ".join(_WORDS.findall(name)).lower()
    if _SECRET_CODE.search(words):
        return True
    if not names_a_secret(name):
        return False
    return bool(names_a_secret(re.sub(r"\bkeys?\b", "", words)) or _SECRET_KEY.search(words) or looks_random(value))


def looks_random(value: str) -> bool:
    return bool(_RANDOM.fullmatch(value))


def is_secret_field(name: str, value: str) -> bool:
    """Whether a field that a server or its API has named holds a secret. The token of a page is none."""
    return is_secret_argument(name, value) and not _OF_A_PAGE.search(name)


def secrets_in(text: str, name: str = "") -> list[Span]:
    """In the value of a header, a variable or an option of this name, or in a URL or an argument. They may overlap."""
    return [span for span in _suspects(text, name) if not _SWITCH_OR_FILE.fullmatch(text[span.start : span.end])]


def with_options(command: list[str]) -> list[tuple[str, str]]:
    """Each word, after the option that it is the value of, if any."""
    pairs = zip(["", *command], command, strict=False)
    return [(before if re.fullmatch(r"--?[\w.-]+", before) and not word.startswith("--") else "", word) for before, word in pairs]


def _suspects(text: str, name: str) -> Iterator[Span]:
    if names_a_secret(name):
        scheme = re.match(SCHEME, text)
        yield Span(scheme.end() if scheme else 0, len(text), name)
    for pattern in _NAMED:
        yield from (Span(*match.span(2), match[1]) for match in pattern.finditer(text) if names_a_secret(match[1]))
    for kind, pattern in _BY_FORM.items():
        yield from (Span(*match.span(match.lastindex or 0), kind) for match in pattern.finditer(text))


def credential_headers(target: Target) -> list[str]:
    """Return the names of the headers with which a client proves itself to the server."""
    if target.oauth:
        return ["Authorization"]
    return [name for name, value in target.headers.items() if secrets_in(value, name) and name.lower() != "proxy-authorization"]

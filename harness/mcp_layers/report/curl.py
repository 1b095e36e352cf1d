"""A shell script that sends a finding's HTTP requests again, with the URL, the session and secrets as variables."""

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from mcp_layers.model.redaction import MASK
from mcp_layers.model.result import Evidence, ExchangeRecord, HttpRecord
from mcp_layers.report.text import UNPRINTABLE

_SESSION = "mcp-session-id"
_SET_BY_CURL = ("content-length", "connection", "accept-encoding", "user-agent", "transfer-encoding")
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HANDSHAKE = re.compile(r'"method": ?"(initialize|notifications/initialized)"')
_STEPS = ("stream", "initialize", "notifications/initialized")
# A record spells a byte that is not UTF-8 as \xff, which JSON never does.
_ESCAPE = re.compile(r"\\\\|\\x([89a-f][0-9a-f])")
_STREAM_SECONDS = 5
_HANG_UP_SECONDS = 0.05


@dataclass
class Script:
    lines: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    """What the user must set first, and to what."""

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


class NoScript(Exception):
    """A script could not be right. The message tells the user why."""


def script(evidence: Evidence, endpoint: str = "") -> Script:
    """Raise NoScript."""
    evidence = _on_the_last_server(evidence)
    if not any(record.http and record.client != "witness" for record in evidence.exchanges[-1:]):
        raise NoScript("The request was not sent over HTTP by one of our own clients, so its headers are not known.")
    records = [(record, record.http) for record in _in_order(evidence) if record.http]
    if any(record.sent.endswith("…") for record, _ in records):
        raise NoScript("A request was too long to be kept whole.")
    if any(record.cut_off not in ("", "all") for record, _ in records):
        raise NoScript("The client hangs up in the middle of sending a request, which curl cannot do.")
    # A server that was started again has another port than the one that the result names.
    own = [http.url for record, http in records if record.revision]
    endpoint = endpoint or records[0][1].url
    # The script has one address, and must not send the server what a login has sent its issuer.
    if len({_origin(url) for url in (own[-1] if own else endpoint, *(http.url for _, http in records))}) > 1:
        raise NoScript("The requests go to more than one address, such as the server and its issuer, and a script has only one.")
    writer = _Writer(endpoint, {_header(http.headers, _SESSION) for _, http in records})
    try:
        for record, http in records:
            writer.add(record, http, shown=any(record is exchange for exchange in evidence.exchanges))
    except ValueError:
        raise NoScript("A request has an address or a character that no command can carry.") from None
    return writer.finished()


def _on_the_last_server(evidence: Evidence) -> Evidence:
    """Leave out what an earlier process of the server was sent, on another port and in a session that is gone."""
    exchanges = evidence.exchanges
    exchanges = exchanges[max((at for at, record in enumerate(exchanges) if record.on_a_new_server), default=0) :]
    # The requests of a login have no revision.
    origins = [_origin(record.http.url) if record.http and record.revision else None for record in exchanges]
    last = next(filter(None, reversed(origins)), None)
    kept = [record for record, origin in zip(exchanges, origins, strict=True) if origin in (None, last)]
    return evidence.model_copy(update={"exchanges": kept})


def _origin(url: str) -> str:
    return re.sub(r"(?<=//).*@", "", "/".join(url.partition("?")[0].split("/")[:3]))


def _step(record: ExchangeRecord) -> str:
    if record.transport == "sse" and record.http and record.http.method == "GET":
        return "stream"
    return match[1] if (match := _HANDSHAKE.search(record.sent[:200])) else ""


def _in_order(evidence: Evidence) -> list[ExchangeRecord]:
    """A step of the handshake that is itself evidence is missing from the opening, and goes back to its place."""
    if not evidence.opening:
        return evidence.exchanges
    opening = list(evidence.opening)
    rest: list[ExchangeRecord] = []
    for record in evidence.exchanges:
        (opening if _step(record) not in ("", *map(_step, opening)) else rest).append(record)
    return [*sorted(opening, key=lambda record: (*_STEPS, "").index(_step(record))), *rest]


def _header(headers: dict[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")


def _format(text: str, *, raw_bytes: bool = False) -> str:
    """A format for printf that gives this text, and holds no character that a terminal would act on."""

    def octal(data: bytes) -> str:
        return "".join(f"\\{byte:03o}" for byte in data)

    if raw_bytes:
        text = _ESCAPE.sub(lambda match: chr(0xDC00 + int(match[1], 16)) if match[1] else match[0], text)
    text = text.replace("\\", "\\\\").replace("%", "%%").replace("\n", "\\n").replace("\t", "\\t")
    text = UNPRINTABLE.sub(lambda match: octal(match[0].encode("utf-8", "surrogateescape")), text)
    return shlex.quote(octal(b"-") + text[1:] if text.startswith("-") else text)


def _is_plain(text: str) -> bool:
    return not (UNPRINTABLE.search(text) or "\n" in text or "\t" in text)


def _word(text: str) -> str:
    return shlex.quote(text) if _is_plain(text) else f'"$(printf {_format(text)})"'


class _Writer:
    def __init__(self, endpoint: str, sessions_used: set[str]) -> None:
        self._endpoint, self._sessions_used = endpoint, sessions_used - {""}
        self._script = Script(variables={"URL": "the server's MCP endpoint"})
        self._sessions: dict[str, str] = {}
        self._streaming = self._needs_origin = False

    def add(self, record: ExchangeRecord, http: HttpRecord, *, shown: bool) -> None:
        lines = self._script.lines
        session = _header(http.reply_headers, _SESSION)
        if _step(record) == "stream" and not self._streaming:
            lines += [
                "STREAM=$(mktemp)",
                f'{self._curl(record, http, "-i")} > "$STREAM" &',
                "for _ in 1 2 3; do grep -q '^data:' \"$STREAM\" || sleep 1; done",
                # Only its path is taken, so that a server cannot send the secrets elsewhere.
                "ENDPOINT=$(sed -n 's/^data: *//p' \"$STREAM\" | head -n 1 | tr -d '\\r' | sed 's|^[a-z]*://[^/]*||')",
                'case $ENDPOINT in /*) ENDPOINT="$ORIGIN$ENDPOINT" ;; \\?*) ENDPOINT="${URL%%\\?*}$ENDPOINT" ;; '
                '*) ENDPOINT="${URL%/*}/$ENDPOINT" ;; esac',
            ]
            self._streaming = self._needs_origin = True
        elif _step(record) == "initialize" and session in self._sessions_used:
            name = f"SESSION{len(self._sessions) + 1 if self._sessions else ''}"
            lines += [
                f"ANSWER=$({self._curl(record, http, '-i')})",
                *(["printf '%s\\n' \"$ANSWER\""] if shown else []),
                f"{name}=$(printf '%s' \"$ANSWER\" | grep -i '^{_SESSION}:' | sed 's/^[^:]*: *//' | tr -d '\\r')",
            ]
            self._sessions[session] = name
        elif record.cut_off:
            lines.append(f"{self._curl(record, http, '-o /dev/null')} || true")
        else:
            lines.append(self._curl(record, http, "-i -w '\\n'" if shown else "-o /dev/null"))

    def finished(self) -> Script:
        if self._needs_origin:
            self._script.lines.insert(0, "ORIGIN=$(printf '%s' \"$URL\" | cut -d/ -f1-3)")
        if self._streaming:
            self._script.lines.append('wait $!; cat "$STREAM"; rm "$STREAM"')
        return self._script

    def _curl(self, record: ExchangeRecord, http: HttpRecord, output: str) -> str:
        # A stream never ends by itself, so its time limit is no error to show.
        options = f"-sN -m {_STREAM_SECONDS}" if http.method == "GET" else f"-sS -m {math.ceil(record.seconds) + 10}"
        if record.cut_off:
            options = f"-s -m {max(record.seconds, _HANG_UP_SECONDS):g}"
        method = "" if http.method == ("POST" if record.sent else "GET") else f" -X {_word(http.method)}"
        parts = [f"curl {options} {output}{method} {self._url(http)}", *self._headers(record, http)]
        body = record.sent
        if MASK in body:
            self._script.variables["SECRET"] = "the secret in the request's body"
        if _is_plain(body) and not any(_ESCAPE.findall(body)):
            parts += ["--data-raw " + '"$SECRET"'.join(map(shlex.quote, body.split(MASK)))] if body else []
        else:
            printed = _format(body, raw_bytes=True).replace(MASK, "%s") + ' "$SECRET"' * body.count(MASK)
            parts[0] = f"printf {printed} | {parts[0]}"
            parts.append("--data-binary @-")
        return " \\\n  ".join(parts)

    def _url(self, http: HttpRecord) -> str:
        if self._streaming and http.method == "POST":
            return '"$ENDPOINT"'
        # The mask's brackets would be taken for an IPv6 address.
        asked, endpoint = (urlsplit(url.replace(MASK, "")) for url in (http.url, self._endpoint))
        if asked.path == endpoint.path:
            return '"$URL"'
        self._needs_origin = True
        return f'-g "$ORIGIN"{_word("/" + asked.path.removeprefix("/") + (f"?{asked.query}" if asked.query else ""))}'

    def _headers(self, record: ExchangeRecord, http: HttpRecord) -> Iterator[str]:
        # An SDK names the host that it called, while our own client sets Host only to test it.
        automatic = (*_SET_BY_CURL, "host") if record.client == "sdk" else _SET_BY_CURL
        for name, value in http.headers.items():
            if name.lower() in automatic or not _TOKEN.fullmatch(name):
                continue
            if name.lower() == _SESSION and value in self._sessions:
                yield f'-H "{name}: ${self._sessions[value]}"'
            elif MASK in value:
                variable = "SECRET_" + re.sub(r"\W", "_", name).upper()
                self._script.variables[variable] = f"the whole value of the {name} header"
                yield f'-H {_word(f"{name}: ")}"${variable}"'
            else:
                yield f"-H {_word(f'{name}: {value}' if value else f'{name};')}"
        if record.sent and not any(name.lower() == "content-type" for name in http.headers):
            yield "-H Content-Type:"

"""A tool may read anything of the user's, so what its results show of that is masked in every report."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice
from pathlib import Path

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.real_data import BRING_DATA
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.reply import Reply
from mcp_layers.model.secrets import is_secret_field, secrets_in
from mcp_layers.model.settings import Target
from mcp_layers.runtime.upstream.stand_in import StandIn

_ENV_FILE = re.compile(r"\.env(?:rc|\.(?!.*(?:example|sample|template|dist)).+)?|.+\.env")
_NOT_THE_PROJECTS = {"node_modules", "venv", "target", "build", "dist", "vendor", "__pycache__", "site-packages"}
_MOST_FOLDERS = 200
_LARGEST_FILE = 1 << 20
_READABLE = re.compile(
    r"(?s).{0,7}|[A-Za-z][a-z]{0,10}|[\d.:]{1,15}"  # Short values, a word, and versions.
    r"|(?:(?:~|\.{0,2}|[A-Za-z]:)[/\\][\w .@-]*[a-z][\w .@/\\-]*[:;]*)++"  # Paths, and lists of them.
    r"|(?:[a-z]{2,3}[_-][A-Z]{2}|C|POSIX)(?:\.[\w-]+)?(?:@\w+)?|[A-Z][a-z]+/[A-Za-z_/]+"  # Locales and time zones.
    r"|https?://[\w.-]+(?::\d+)?(?:/[a-z]{0,12}\d?){0,3}"  # An address with no room for a secret.
)
_MAY_NAME_A_SECRET = re.compile(rb"(?i)token|secret|pass|pwd|key|auth|cred|cookie|jwt|bearer")
_PRIVATE_KEY = re.compile(r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.*?)(?:-----END|$)")
_MOST_SEARCHED = 200_000


class PrivateValues:
    """Learns from each result at the moment that it comes, since a finding may quote it at once."""

    def __init__(self, redactor: Redactor, settings: Target, folder: Path, stand_in: Callable[[], StandIn | None]) -> None:
        self._redactor, self._stand_in = redactor, stand_in
        in_files = list(_in_env_files({folder, (folder / settings.cwd).resolve()}))
        for name, value in in_files:
            redactor.learn({name: value})
        # What the configuration says in the open, such as a tool's name, is not private for also being in a variable.
        written = settings.model_dump_json(include={"tools", "calls", "reads", "prompts", "scenarios"})
        private = {value for _, value in in_files if not _READABLE.fullmatch(value) and value not in written}
        for value in private:
            redactor.of_calls.add(value)
        inherited = {value for value in os.environ.values() if not _READABLE.fullmatch(value) and value not in written}
        # These are masked at once, since a log may show them too.
        for name, value in os.environ.items():
            if value in inherited and is_secret_field(name, value):
                redactor.of_calls.add(value)
        self._not_yet_echoed = {_telling_part(value): value for value in inherited}

    def note(self, exchange: Exchange) -> None:
        if exchange.method not in BRING_DATA or not exchange.response:
            return
        raw = exchange.response.raw
        self._learn_echoed(raw)
        # The reports also show what the server has asked of its API.
        stand_in = self._stand_in()
        for request in stand_in.since(exchange.started) if stand_in else []:
            self._learn_echoed(request.url.encode(errors="replace") + b" " + request.body[:_MOST_SEARCHED])
        if _MAY_NAME_A_SECRET.search(raw, 0, _MOST_SEARCHED):
            self._learn_named(Reply.of(exchange.reply))

    def _learn_echoed(self, said: bytes) -> None:
        for part in [part for part in self._not_yet_echoed if part in said]:
            self._redactor.of_calls.add(self._not_yet_echoed.pop(part))

    def _learn_named(self, reply: Reply) -> None:
        self._redactor.of_calls.learn_fields([reply.structured, *reply.values], is_secret_field)
        text = reply.text[:_MOST_SEARCHED]
        for key in _PRIVATE_KEY.findall(text):
            for line in re.findall(r"[A-Za-z\d+/=]{16,}", key.replace("\\n", "\n")):
                self._redactor.of_calls.add(line)
        for span in secrets_in(text):
            value = text[span.start : span.end]
            # "Invalid token: expired" is a sentence.
            is_a_word = value.isalpha() and value[1:].islower() and len(value) < 16 and "pass" not in span.name.lower()
            if is_secret_field(span.name, value) and not is_a_word:
                self._redactor.of_calls.add_named(span.name, value)


def _telling_part(value: str) -> bytes:
    """Return the longest part of a value that looks the same however a result escapes it."""
    plain = max(re.findall(r"[\w.-]+", value, re.ASCII), key=len, default="")
    return (plain if len(plain) >= 4 else json.dumps(value)[1:-1]).encode()


def _in_env_files(folders: set[Path]) -> Iterator[tuple[str, str]]:
    """Libraries look for such a file above the working folder, and a tool that reads files may find one below it."""
    files = {parent / ".env" for folder in folders for parent in folder.parents} | {Path(os.path.expanduser("~/.env"))}
    for folder in folders:
        files.update(_env_files_below(folder))
    for file in files:
        with suppress(OSError):
            if file.is_file() and file.stat().st_size <= _LARGEST_FILE:
                yield from _values_in(file)


def _env_files_below(top: Path) -> Iterator[Path]:
    """The nearest folders come first, since only so many are searched."""
    folders = [top]
    for folder in islice(folders, _MOST_FOLDERS):
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    if _ENV_FILE.fullmatch(entry.name):
                        yield Path(entry.path)
                elif entry.name not in _NOT_THE_PROJECTS and not entry.name.startswith("."):
                    folders.append(Path(entry.path))


def _values_in(file: Path) -> Iterator[tuple[str, str]]:
    from dotenv.parser import parse_stream

    content = file.read_bytes()
    text = content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
    for binding in parse_stream(StringIO(text, newline=None)):
        if binding.key and binding.value:
            yield binding.key, binding.value
        elif binding.error:
            # A line that one library refuses, another may read.
            name, _, value = binding.original.string.partition("=")
            yield name.strip(), value.strip().strip("\"'")

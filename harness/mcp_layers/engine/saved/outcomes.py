"""What came of a call, as plain JSON that is the same in any folder."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from mcp_layers.clients.exchange import as_objects
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Sent
from mcp_layers.engine.saved.patterns import Place, digest
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.reply import parse
from mcp_layers.runtime.upstream.masking import without_secrets
from mcp_layers.runtime.upstream.messages import UpstreamRequest
from mcp_layers.runtime.upstream.routes import origin, plain_path

Outcome = dict[str, Any]
SAME_AS_CONTENT = "{content}"
"""In structured content, it stands for what the text says too."""
_DEEPEST = 40


def named_paths(server: Probe) -> list[Path]:
    """Return what the words of the command and the values of `env` name, where they are paths."""
    settings = server.run.target.settings
    cwd = server.options.folder / settings.cwd
    words = [word.rpartition("=")[2] for word in settings.launch_words[1 if settings.command else 0 :]]
    words = [os.path.expanduser(word) for word in words if word and not re.search(r"[{\0]|://", word)]
    return [Path(os.path.realpath(cwd / word)) for word in words if os.sep in word or os.path.exists(cwd / word)]


class Places:
    """The paths and addresses that differ from one machine or run to the next, each with its placeholder."""

    def __init__(self, server: Probe, home: str = "") -> None:
        run, project = server.run, server.options.folder.resolve()
        named = [(project / server.settings.cwd).resolve(), *named_paths(server)]
        outside = dict.fromkeys(path for path in named if not path.is_relative_to(project))
        places = {
            "{tmp}": run.backend.servers_tmp(),
            "{linked}": run.backend.linked_copies() if server.settings.tmp_from else None,
            "{upstream}": run.stand_in.placeholders().get("upstream") if run.stand_in else None,
            "{project}": project,
            **{f"{{path{number}}}": path for number, path in enumerate(outside, 1)},
            "{home}": home or os.path.expanduser("~"),
        }
        self._places = {name: str(place) for name, place in places.items() if place and len(str(place)) > 1}
        self._names = {spelling: name for name, place in reversed(self._places.items()) for spelling in _spellings(place)}
        longest_first = sorted(self._names, key=len, reverse=True)
        self._any_place = re.compile(rf"(?<![\w.}}])(?:{'|'.join(map(re.escape, longest_first))})(?![\w-])")

    def hidden(self, value: Any) -> Any:
        return _each_text(value, lambda text: self._any_place.sub(lambda found: self._names[found[0]], text))

    def filled(self, value: Any) -> Any:
        return _each_text(value, lambda text: re.sub(r"\{\w+\}", lambda found: self._places.get(found[0], found[0]), text))


def _spellings(path: str) -> set[str]:
    """A result may have a path as it is, with its links resolved, in a URL, or in JSON that stands among words."""
    plain = {path, os.path.realpath(path)} if os.path.isabs(path) else {path}
    in_urls = {quote(os.fsencode(one), safe=safe) for one in plain for safe in ("/", "", "/!$&'()*+,;=:@")}
    return plain | in_urls | {json.dumps(one)[1:-1] for one in plain}


def _each_text(value: Any, change: Callable[[str], str], depth: int = 0) -> Any:
    if depth > _DEEPEST:
        return "{too deep}"
    if isinstance(value, dict):
        return {change(key): _each_text(inner, change, depth + 1) for key, inner in value.items()}
    if isinstance(value, list):
        return [_each_text(inner, change, depth + 1) for inner in value]
    return change(value) if isinstance(value, str) else value


def outcome_of(sent: Sent, requests: list[UpstreamRequest], secrets: Redactor) -> Outcome:
    """`secrets` learns those that only the server knows, from the requests to its API."""
    outcome: Outcome = {}
    result = sent.exchange.result
    if requests:
        outcome["upstream"] = list(map(_asked, requests, without_secrets(requests, secrets)))
    if sent.exchange.code is not None:
        return outcome | {"error": sent.exchange.code, "content": [_read(sent.reply.text)]}
    if sent.reply.is_error:
        outcome["error"] = True
    blocks = as_objects(result.get("content"))
    outcome["content"] = list(map(_block, blocks))
    structured = result.get("structuredContent")
    if structured is not None:
        said = [blocks[0]["text"], parse(blocks[0]["text"])] if len(blocks) == 1 and _is_text(blocks[0]) else []
        if isinstance(structured, dict) and len(structured) == 1 and structured not in said:
            structured = {key: SAME_AS_CONTENT if inner in said else inner for key, inner in structured.items()}
        outcome["structured"] = SAME_AS_CONTENT if structured in said else structured
    return outcome


def _asked(request: UpstreamRequest, masked: UpstreamRequest) -> dict[str, Any]:
    """Spellings that mean the same to an API are saved as the same."""
    url = urlsplit(masked.url)
    asked: dict[str, Any] = {"request": f"{masked.method} {origin(url)}{plain_path(url)}"}
    if url.query:
        asked["request"] += f"?{_in_one_spelling(url.query)}"
    if request.credentials:
        asked["signed_in_by"] = request.credentials
    if masked.body:
        asked |= {"type": masked.media_type, **_read(_in_one_spelling(masked.text) if masked.is_a_form else masked.text)}
    return asked


def _in_one_spelling(query: str) -> str:
    """Sort its parameters by name, and escape only what would make it ambiguous."""
    parameters = sorted(parse_qsl(query, keep_blank_values=True, errors="backslashreplace"), key=lambda pair: pair[0])
    return "&".join(f"{name}={value}".replace("%", "%25").replace("&", "%26") for name, value in parameters)


def _is_text(block: dict[str, Any]) -> bool:
    return isinstance(block.get("text"), str)


def _block(block: dict[str, Any]) -> dict[str, Any]:
    """It has no `type` if it is text, and a checksum in place of its bytes."""
    kept = {key: inner for key, inner in block.items() if key != "_meta" and inner is not None}
    if _is_text(block):
        kept.pop("type", None)
        text = kept.pop("text")
        kept |= _read(text)
    if isinstance(block.get("resource"), dict):
        kept["resource"] = _block(block["resource"])
    return kept | {key: f"sha256 {digest(kept[key])}" for key in ("data", "blob") if key in kept}


def _read(text: str) -> dict[str, Any]:
    data = parse(text)
    if isinstance(data, dict | list):
        return {"json": data}
    return {"text": text.split("\n") if "\n" in text else text}


def name_of(place: Place) -> str:
    """Name a part of an outcome, such as `items[0].stock` or `line 3 of the text`."""
    match place:
        case ("error", *_):
            return "the error flag"
        case ("upstream", int(at), "request"):
            return f"request {at + 1} to its API"
        case ("upstream", int(at), "signed_in_by", *_):
            return f"the login of request {at + 1} to its API"
        case ("upstream", int(at), "type"):
            return f"the Content-Type of request {at + 1} to its API"
        case ("upstream", int(at), _, *rest):
            return f"{_path(rest) or 'the body'} of request {at + 1} to its API"
        case ("upstream", *_):
            return "the list of its requests to its API"
        case ("content", 0, "json", *rest):
            return _path(rest) or "the JSON"
        case ("content", 0, "text", int(at)):
            return f"line {at + 1} of the text"
        case ("content", 0, "text"):
            return "the text"
        case ("structured", *rest):
            return _path(["structuredContent", *rest])
    return _path(list(place)) or "the result"


def _path(keys: list[Any]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).removeprefix(".")

"""What the applications that give tools to a model leave out of them. tests/interop/test_real_hosts.py runs two of the three."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from mcp_layers.agent.providers import ANTHROPIC_ARGUMENT_NAME, RENAME_ARGUMENT
from mcp_layers.clients.exchange import as_object, as_objects
from mcp_layers.model.apps import meta_of, page_of
from mcp_layers.model.problem import show
from mcp_layers.model.reply import NOT_JSON, parse, written
from mcp_layers.model.settings import Provider

_CODEX_BYTES = 48_000
"""Its models take 10,000 tokens of four bytes, and a fifth more."""
_CLAUDE_CHARACTERS = 100_000
"""It takes 25,000 tokens, unless the tool asks for more under the key below."""
_CLAUDE_OWN_LIMIT = "anthropic/maxResultSizeChars"
_GEMINI_CHARACTERS_OF_ONE_BLOCK = 40_000
_GEMINI_BYTES = 64 * 1024
_GEMINI_LONGEST_NAME = 63

_LETTERS_OF_DATA = 20
_LETTERS_OF_PROSE = 100
"""Fewer may be only the sentence around a value."""
_WORD = re.compile(r"\d+|[a-z]+|[^\W_]")
"""Other scripts may have no spaces, so they count letter by letter."""
_HANDLE = re.compile(r"(?:^|_)(?:id|uuid|cursor|page_token)$|[a-z](?:Id|ID|Uuid|Cursor|PageToken)$")
_ID_FOR_LOGS = re.compile(r"(?i)request|trace|span|correlation")
_SHORTENED_ID = 7
"""A text may give only the start of an id, as Git does."""
_MOST_HANDLES = 100


@dataclass(frozen=True)
class Loss:
    hosts: tuple[Provider, ...]
    subject: str
    what: str
    """The thing that the model does not get, and why."""
    sample: str
    fix: str


def lost_tools(pages: list[list[dict[str, Any]]], server_name: str) -> Iterator[Loss]:
    """`pages` holds the tools that are meant for a model."""
    if later := [str(tool.get("name")) for page in pages[1:] for tool in page]:
        what = f"the tools after the first page of tools/list, which are {len(later)} of {sum(map(len, pages))}"
        yield Loss(("gemini-cli",), "second page", what, ", ".join(later), "List all the tools on one page.")
    namesakes = defaultdict(list)
    for name in dict.fromkeys(str(tool.get("name")) for page in pages[:1] for tool in page):
        namesakes[_as_gemini_names_it(server_name, name)].append(name)
    for new_name, (*replaced, last) in namesakes.items():
        for name in replaced:
            what = f"the tool {name}, since it and {last} are both renamed to {new_name}"
            yield Loss(("gemini-cli",), name, what, "", "Use short names, of letters, digits, underscores and hyphens.")
    for tool in (tool for page in pages for tool in page):
        arguments = as_object(as_object(tool.get("inputSchema")).get("properties"))
        if odd := [name for name in arguments if not re.fullmatch(ANTHROPIC_ARGUMENT_NAME, name)]:
            what = f"the tool {tool.get('name')}, because of its argument {show(odd[0])}"
            yield Loss(("claude-code",), f"{tool.get('name')} arguments", what, "", RENAME_ARGUMENT)


def _as_gemini_names_it(server_name: str, tool_name: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_.:-]", "_", f"mcp_{server_name}_{tool_name}")
    return name if len(name) <= _GEMINI_LONGEST_NAME else f"{name[:30]}...{name[-30:]}"


def lost_data(tool: dict[str, Any], arguments: Any, result: dict[str, Any]) -> Iterator[Loss]:
    """Each host shows either the content blocks or the structured content."""
    name, structured, blocks = tool["name"], result.get("structuredContent"), as_objects(result.get("content"))
    if structured is None:
        return
    is_error = result.get("isError") is True
    if texts := [text for text in map(_text_of, blocks) if _says_more(text, structured, arguments)]:
        what = f"the text of {name}, which says more than its structured content"
        fix = "Put the same data in structuredContent, or return none. Codex keeps both only in its code mode."
        yield Loss(("codex",) if is_error else ("claude-code", "codex"), f"{name} text", what, texts[0], fix)
    if others := [block for block in blocks if block.get("type") != "text" and not _is_repeated(block, structured)]:
        what = f"the {others[0].get('type')} block of {name}, because the result has structured content"
        fix = "Return no structuredContent beside it. Codex keeps both only in its code mode."
        yield Loss(("codex",), f"{name} blocks", what, "", fix)
    # The structured content of an app's tool is for its page.
    if not (is_error or page_of(tool)) and _is_missing_from(structured, blocks, arguments):
        what = f"the structured content of {name}, which holds data that its text lacks"
        yield Loss(("gemini-cli",), f"{name} structured", what, show(structured), "Add the same data as JSON in a text block.")


def lost_length(tool: dict[str, Any], result: dict[str, Any]) -> Iterator[Loss]:
    """Each host has a limit on the part of a result that it shows."""
    blocks, structured = as_objects(result.get("content")), result.get("structuredContent")
    text = "".join(_text_of(as_object(block.get("resource")) or block) for block in blocks)
    preferred = text if structured is None else written(structured)
    asked_for = meta_of(tool).get(_CLAUDE_OWN_LIMIT)
    is_too_long: dict[Provider, bool] = {
        "claude-code": len(preferred) > (asked_for if isinstance(asked_for, int) else _CLAUDE_CHARACTERS),
        "codex": _size(preferred) > _CODEX_BYTES,
        "gemini-cli": _size(text) > _GEMINI_BYTES or (len(blocks) == 1 and len(text) > _GEMINI_CHARACTERS_OF_ONE_BLOCK),
    }
    if hosts := tuple(host for host, is_cut in is_too_long.items() if is_cut):
        what = f"the whole result of {tool['name']}, which is too long"
        fix = "Return less at a time: add a limit, a filter or pages. 35,000 bytes fit each of these hosts."
        yield Loss(hosts, f"{tool['name']} length", what, f"{max(len(text), len(preferred)):,} characters", fix)


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _text_of(block: dict[str, Any]) -> str:
    text = block.get("text")
    return text if isinstance(text, str) else ""


def _says_more(text: str, structured: Any, arguments: Any) -> bool:
    value = parse(text)
    if value is not NOT_JSON and not isinstance(value, str):
        return _is_lost(value, structured, arguments, _LETTERS_OF_DATA)
    is_hollow = not any(_words(structured))
    return _is_lost(text, structured, arguments, _LETTERS_OF_DATA if is_hollow else _LETTERS_OF_PROSE)


def _is_repeated(block: dict[str, Any], structured: Any) -> bool:
    part = as_object(block.get("resource")) or block
    if isinstance(part.get("text"), str):
        return not _says_more(part["text"], structured, None)
    return any(part.get(key) in _leaves(structured) for key in ("data", "blob", "uri") if isinstance(part.get(key), str))


def _is_missing_from(structured: Any, blocks: list[dict[str, Any]], arguments: Any) -> bool:
    shown = [leaf for block in blocks for key, value in block.items() if key != "type" for leaf in _leaves(value) if leaf != ""]
    if not shown:
        return any(leaf not in (None, "") for leaf in _leaves(structured))
    # Without an id or a cursor the model cannot go on, however much else it is shown.
    said = " ".join(map(str, _leaves([shown, arguments], with_keys=True))).casefold()
    if any(handle[:_SHORTENED_ID].casefold() not in said for handle in islice(_handles(structured), _MOST_HANDLES)):
        return True
    # Where it only repeats the blocks, their types are no data.
    return _is_lost(structured, [shown, [block.get("type") for block in blocks]], arguments, _LETTERS_OF_DATA)


def _handles(structured: Any) -> Iterator[str]:
    """Yield the ids and cursors, as far as their keys tell."""
    pending = [structured]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            pending += node.values()
            named = (value for key, value in node.items() if _HANDLE.search(key) and not _ID_FOR_LOGS.match(key))
            yield from (str(value) for value in named if type(value) in (str, int) and len(str(value)) > 3)


def _is_lost(dropped: Any, shown: Any, arguments: Any, least_letters: int) -> bool:
    """Whether what is dropped is more than another wording of what is shown, or of what the model has said itself."""
    seen = set(_words(shown, with_keys=True))
    known = seen | set(_words(arguments, with_keys=True))
    words = list(_words(dropped))
    missing = [word for word in words if word not in known]
    letters = sum(map(len, missing))
    if letters >= least_letters and letters > sum(map(len, words)) * 2 / 3:
        return True
    # An id or a code is short. A number can also be the count of a list, or another form of one that is shown.
    has_a_code = any(word.isdigit() and len(word) > 3 for word in missing)
    return has_a_code and not any(word.isdigit() for word in seen) and len(seen) < _LETTERS_OF_DATA


def _words(value: Any, *, with_keys: bool = False) -> Iterator[str]:
    for leaf in _leaves(value, with_keys=with_keys):
        if isinstance(leaf, str | int | float) and not isinstance(leaf, bool):
            yield from _WORD.findall(str(leaf).casefold())


def _leaves(value: Any, *, with_keys: bool = False) -> Iterable[Any]:
    """JSON that is written in a string is opened, so that its escapes do not hide its words."""
    pending = [value]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            pending += [*node.values(), *(node if with_keys else ())]
        elif isinstance(node, list):
            pending += node
        elif isinstance(node, str) and node.startswith(("{", "[", '"')) and (inner := parse(node)) is not NOT_JSON:
            pending.append(inner)
        else:
            yield node

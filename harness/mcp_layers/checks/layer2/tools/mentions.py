"""The tools that a server's instructions, its descriptions and its README speak of exist."""

import json
import re
from collections.abc import AsyncIterator, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mcp_layers.checks.common.lists import offered
from mcp_layers.engine.explore.words import Role, role_of, words
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem, clip

_LONGEST = 200_000
_NAME = r"[a-z][a-z\d]*(?:[_-][a-z\d]+|[A-Z][a-z\d]+)+"
_MENTION = re.compile(
    rf"(?i:\b(?:call|calling|use|using|invoke|run|try|with|via|by|from|see)\s+(?:the\s+)?(?:tool\s+)?)[`'\"*]*({_NAME})(?![\w/-]|\.\w)"
    rf"|(?<![\w./-])({_NAME})[`'\"*]*\s+tool\b|(?<![\w./-])({_NAME})\("
)
_LISTED = re.compile(
    r"(?:#{2,6}|[-*+]|\d+\.|\|)\s*(?:\d+\.\s*)?[`*_\[]*([A-Za-z][\w-]*[A-Za-z\d])[`*_\]]*(?:\s*(?:$|[(:|–—]|- ))"
)
_NOT_ALWAYS_THERE = re.compile(
    r"(?i)\bonly\b|enabl|optional|deprecat|removed|renamed|planned|soon|requires|\bif\b|--[a-z]|former"
)


@check("tools.mentioned-exist", phase=Phase.LISTS, severity="warning")
async def mentioned_exist(server: Probe) -> AsyncIterator[Problem]:
    """Each tool that the instructions, a description or the README's list of tools names is offered."""
    tools = await offered(server)
    openings = [(await server.session()).conversation.opening, [greeting.exchange for greeting in server.greetings.values()]]
    instructions = {str(one.result.get("instructions") or "") for opening in openings for one in opening}
    texts: dict[str, Any] = {"the instructions name": "\n".join(sorted(instructions))}
    texts |= {f"the description of {name} names": tool.get("description") for name, tool in tools.items()}
    prompts = [prompt.get("name") for prompt in await server.entries("prompts/list")]
    known = _Known(tools, prompts)
    found = [(where, name, line) for where, text in texts.items() for name, line in known.missing_in(str(text or "")[:_LONGEST])]
    if server.settings.launched:
        found += [("the README lists", name, line) for name, line in _missing_in_readme(server, tools)]
    for name, (where, line) in {name: (where, line) for where, name, line in reversed(found)}.items():
        similar = get_close_matches(name, list(tools)[:500], 1)
        yield Problem(
            subject=name,
            message=f"{where} the tool {name}, which the server does not offer",
            actual=clip(line.strip(), 300),
            hint=f"Did you mean {similar[0]}?" if similar else "Offer the tool, or correct the text.",
        )


class _Known:
    def __init__(self, tools: dict[str, dict[str, Any]], prompts: list[Any]) -> None:
        schemas = json.dumps([[tool.get("inputSchema"), tool.get("outputSchema")] for tool in tools.values()])
        self._names = {*tools, *map(str, prompts), *re.findall(r'"([\w-]+)"', schemas)}
        self._tools = list(tools)
        self._styles = set(map(_style, tools))
        self._verbs = {word for name in tools for word in words(name)[:1]}
        self._nouns = {word for name in tools for word in words(name)[1:]}

    def missing_in(self, text: str) -> Iterator[tuple[str, str]]:
        """A name counts if it is written as the tools' names are, and is made of the same sort of words."""
        for found in _MENTION.finditer(text):
            name = found[1] or found[2] or found[3]
            if name in self._names or _style(name) not in self._styles or any(tool.endswith(name) for tool in self._tools):
                continue
            first, *rest = words(name)
            has_a_verb = first in self._verbs or role_of(first) is not Role.UNKNOWN
            is_called = text.startswith("(", found.end()) or bool(found[3]) or found[0].lower().startswith(("call", "invoke"))
            is_marked = is_called or bool(found[2]) or "`" in found[0]
            is_like_a_tool = (bool(self._nouns & {*rest}) and (has_a_verb or is_called)) or bool(
                found[2] and (has_a_verb or "_" in name)
            )
            line = text[text.rfind("\n", 0, found.start()) + 1 :].partition("\n")[0]
            is_elsewhere = re.search(r"(?i)\b(?:another|other|separate|external)\b|\bserver's\b|\bSQL\b", line)
            if is_like_a_tool and (is_marked or "-" not in name) and not is_elsewhere:
                yield name, line


def _style(name: str) -> str:
    return "_" if "_" in name else "-" if "-" in name else "camel" if name != name.lower() else ""


def _missing_in_readme(server: Probe, tools: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """A list counts if it stands under a heading about tools, and most of what it names is offered."""
    readme = Path(server.options.folder, server.settings.project or server.settings.cwd, "README.md")
    try:
        with readme.open(encoding="utf-8-sig", errors="replace") as file:
            text = re.sub(r"(?s)```.*?```", "", file.read(_LONGEST))
    except OSError:
        return
    styles = set(map(_style, tools))
    for section in re.finditer(r"(?im)^(#{1,4}) [^\n]*\btools\b[^\n]*\n((?:(?!#{1,4} )[^\n]*\n?|\1#+ [^\n]*\n?)*)", text):
        lists: dict[str, dict[str, str]] = {}
        for line in section[2].splitlines():
            listed = _LISTED.match(line)
            if listed and _style(listed[1]) in styles and not listed[1].istitle():
                lists.setdefault(re.sub(r"\d+", "1", line.split()[0])[:1], {})[listed[1]] = line
        for named in lists.values():
            missing = {name: line for name, line in named.items() if name not in tools}
            if len(named) - len(missing) >= max(len(missing), 2) and not _NOT_ALWAYS_THERE.search(section[0].partition("\n")[0]):
                yield from ((name, line) for name, line in missing.items() if not _NOT_ALWAYS_THERE.search(line))

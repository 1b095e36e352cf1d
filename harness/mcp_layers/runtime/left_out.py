"""Finds a server's own word, in its log, that it skipped a tool, resource or prompt, or was given one twice."""

import re

from mcp_layers.runtime.log import without_colours

_KIND = r"(?:tool|resource(?: template)?|template|prompt|component)"
_NAME = r"""[`'"]?(?P<name>[\w/@{}-][^\s`'",]*?)[`'".:,@]*(?!\S)"""
_OTHER_WORD = r"(?!(?:calls?|results?|lists?|listing|registration|validation|check|cache|requests?|responses?|handlers?)\b)"
_SAYINGS = [
    re.compile(saying, re.IGNORECASE)
    for saying in (
        # The Python SDK and FastMCP.
        rf"\b{_KIND} already (?:exists|registered)(?:, replacing it)?: (?:{_KIND}:)?{_NAME}",
        rf"\bDuplicate list_\w+ component '?(?:{_KIND}:)?{_NAME}",
        r"\bFailed to (?:load|register) (?P<name>\S+?)(?:\.py:| from \S+\.py)",
        # Spring AI and the Java SDK.
        r"\bSkipping method .*?(?P<name>[\w$]+)\(.* with (?:reactive|non-reactive|bidirectional)",
        rf"\bReplace existing {_KIND} with (?:name|URI) {_NAME}",
        # The TypeScript and Go SDKs raise these, and a server may catch and log them. The rest is how people put it.
        rf"\b{_KIND}(?: with)?(?: name| URI)? {_NAME} (?:is |was |has )?(?:already (?:been )?registered|already exists"
        r"|(?:registered|defined) (?:twice|more than once))",
        rf"\b{_KIND} {_OTHER_WORD}{_NAME} (?:(?:is|was|will be) )?(?:skipped|dropped|not registered)\b",
        rf"\b(?:skipping|skipped|dropping|duplicate|(?:failed|unable) to (?:register|add|load)|(?:could not|cannot) register)"
        rf"(?: (?:duplicate|invalid|registration of|the|MCP))* {_KIND}(?: name)?:? {_OTHER_WORD}{_NAME}",
    )
]
_NOT_A_WARNING = re.compile(r'\b(?:DEBUG|TRACE)\b|"jsonrpc"|inputSchema')
_RICH_SOURCE = re.compile(r" \w+\.py:\d+$")
_RICH_INDENT = " " * 25


def left_out(log: str) -> dict[str, str]:
    """The line that says so, by the name of what it concerns. Give it the log of a start, since a tool may log anything."""
    found: dict[str, str] = {}
    for folded in _unfolded(without_colours(log)):
        line = " ".join(folded[:2000].split())
        said = next(filter(None, (saying.search(line) for saying in _SAYINGS)), None)
        if said and not _NOT_A_WARNING.search(line):
            # Spring's prefix of time, thread and logger would push the point out of a summary.
            found.setdefault(said["name"], line.partition(" : ")[2] if " : " in line[: said.start()] else line)
    return found


def _unfolded(log: str) -> list[str]:
    """Python's SDKs log through Rich, which folds a message into a narrow column and puts the source's name beside it."""
    messages: list[str] = []
    edge, mid_word = 0, False
    for line in (line[:2000].rstrip() for line in log.splitlines()[:5000]):
        if edge and line.startswith(_RICH_INDENT):
            messages[-1] += line.lstrip() if mid_word else line
            mid_word = len(line) == edge and " " not in line.lstrip()
        else:
            source = _RICH_SOURCE.search(line)
            edge, mid_word = source.start() if source else 0, False
            messages.append(line[: edge or None])
    return messages

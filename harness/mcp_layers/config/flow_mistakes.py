"""What can be wrong with the `name` and `arguments_from` of a target's calls."""

import re
from collections.abc import Iterator

from mcp_layers.config.mistakes import Key, nearest
from mcp_layers.model.flows import BadPath, names_in
from mcp_layers.model.settings import Call


def flow_mistakes(calls: list[Call]) -> Iterator[tuple[Key, str]]:
    """Each with its key under `calls`."""
    earlier: dict[str, int] = {}
    for number, call in enumerate(calls):
        for argument, path in call.arguments_from.items():
            complaint = "is in `arguments` too. Keep one" if argument in call.arguments else _of_path(path, earlier, calls)
            if complaint:
                yield (number, "arguments_from", argument), complaint
        if call.name and earlier.setdefault(call.name, number) != number:
            yield (number, "name"), f"is {call.name}, which is already the name of call {earlier[call.name] + 1}"


def _of_path(path: str, earlier: dict[str, int], calls: list[Call]) -> str:
    try:
        names = names_in(path)
    except BadPath as error:
        odd = next((word for word in re.findall(r"[^.\[\]\"]+", path) if re.fullmatch(r"\w[\w -]*", word) and _is_odd(word)), "")
        advice = (
            f"Put {odd} in double quotes, and the whole path in single ones" if odd else "A path looks like create.items[0].id"
        )
        return f"is not a JMESPath expression: {error}. {advice}"
    if not names:
        return "reads no earlier call. Start it with the `name` of one, as in create.id"
    for name in names:
        if name in earlier:
            continue
        if any(call.name == name for call in calls):
            return f"reads {name}, which does not come before it. Calls are made in the file's order"
        if any(call.tool == name and not call.name for call in calls):
            return f'reads {name}, which is a tool. Give that call `name = "{name}"`'
        return f"reads {name}, which is the name of no call. {nearest(name, earlier) or 'Give an earlier call that `name`.'}"
    return ""


def _is_odd(word: str) -> bool:
    return not (word.isdigit() or (word.isascii() and word.isidentifier()))

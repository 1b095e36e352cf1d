"""Declared calls that take arguments from earlier ones. Calls that are linked in this way make a flow."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import islice, product
from typing import Any

from mcp_layers.model.problem import Blocked, Found, Problem, show
from mcp_layers.model.reply import Reply
from mcp_layers.model.settings import Call

Calls = Mapping[str, Call]
"""By label, in the file's order."""

_MOST_READINGS = 1000
# In these nodes of a path, the later children look into what the first one has found.
_CHAINS = {"subexpression", "index_expression", "pipe", "projection", "value_projection", "filter_projection"}
_MADE_OF_PARTS = {"function_expression", "multi_select_dict", "multi_select_list", "key_val_pair"}


class BadPath(Exception):
    pass


@cache
def _options() -> Any:
    """JMESPath cannot look into a text, so it gets one more function for results that are sentences."""
    import jmespath
    from jmespath.functions import Functions, signature

    class WithFindAll(Functions):
        @signature({"types": ["string"]}, {"types": ["string"]})
        def _func_find_all(self, text: str, pattern: str) -> list[str]:
            try:
                return [found[1 if found.re.groups else 0] for found in re.finditer(pattern, text)]
            except re.error as error:
                raise ValueError(f"{pattern} is not a regular expression: {error}") from None

    return jmespath.Options(custom_functions=WithFindAll())


@cache
def names_in(path: str) -> tuple[str, ...]:
    """The names of the calls that a JMESPath expression reads. Raise BadPath."""
    import jmespath

    def roots(node: Any, at_root: bool) -> Iterator[str]:
        kind = node["type"]
        if kind == "function_expression" and not hasattr(_options().custom_functions, f"_func_{node['value']}"):
            raise BadPath(f"JMESPath has no function {node['value']}")
        if kind == "field" and at_root:
            yield node["value"]
        for position, child in enumerate(node["children"] if kind != "slice" else ()):
            yield from roots(child, at_root and kind != "expref" and not (position and kind in _CHAINS))

    try:
        return tuple(dict.fromkeys(roots(jmespath.compile(path).parsed, True)))
    except (jmespath.exceptions.JMESPathError, RecursionError) as error:
        raise BadPath(str(error).partition("\n")[0].partition(", for expression")[0].rstrip(":")) from None


def _sources(calls: Calls) -> dict[str, list[str]]:
    """For each call, the labels of those whose results it reads."""
    labels = {call.name: label for label, call in calls.items() if call.name}
    return {
        label: [labels[name] for path in call.arguments_from.values() for name in names_in(path)] for label, call in calls.items()
    }


def needs(calls: Calls, wanted: set[str]) -> list[str]:
    """The wanted calls and all that they need, in order."""
    needed = set(wanted)
    for label, sources in reversed(_sources(calls).items()):
        if label in needed:
            needed.update(sources)
    return [label for label in calls if label in needed]


def flows(calls: Calls) -> dict[str, set[str]]:
    """For each call that belongs to a flow, the labels of that whole flow."""
    found: dict[str, set[str]] = {}
    for label, sources in _sources(calls).items():
        if sources:
            whole = {label}.union(*(found.get(source, {source}) for source in sources))
            found |= dict.fromkeys(whole, whole)
    return found


def taken_arguments(label: str, tool: str, paths: Mapping[str, str], results: Mapping[str, Reply]) -> dict[str, Any]:
    """Return what each argument's path finds in `results`, which are by name. Raise Blocked if one is missing, and Found."""
    taken = {}
    for argument, path in paths.items():
        for name in names_in(path):
            if name not in results:
                raise Blocked(f"it needs the call {name}, which did not pass")
        read = {name: results[name] for name in names_in(path)}
        taken[argument], complaint = _search(path, read)
        if taken[argument] is None:
            shown = (f"{name} gave {show(_readings(reply)[0], 500)}" for name, reply in read.items())
            problem = Problem(
                subject=label,
                message=f"{tool} takes {argument} from {path}, which finds nothing",
                expected=f"a value at {path}",
                actual="; ".join(shown),
                hint=complaint or "Correct the path in `arguments_from`, or make the earlier tool return that value.",
            )
            raise Found(problem)
    return taken


def _search(path: str, replies: Mapping[str, Reply]) -> tuple[Any, str]:
    """The first value that is found. Failing that, None, and what JMESPath has against the first reading."""
    import jmespath

    complaint = ""
    for position, readings in enumerate(islice(product(*map(_readings, replies.values())), _MOST_READINGS)):
        data = dict(zip(replies, readings, strict=True))
        try:
            if (value := jmespath.search(path, data, _options())) is not None and _has_every_part(
                jmespath.compile(path).parsed, data
            ):
                return value, ""
        except (ValueError, TypeError) as error:
            complaint = complaint if position else str(error)
    return None, complaint


def _has_every_part(node: Any, data: dict[str, Any]) -> bool:
    """Otherwise to_string(create.id) would give "null" where there is no id."""
    from jmespath.visitor import TreeInterpreter

    if node["type"] in _MADE_OF_PARTS and node.get("value") != "not_null":
        # An object or a list may pass on a null that is really there.
        data = data if node["type"] == "function_expression" else _without_nulls(data)
        return all(_has_every_part(child, data) for child in node["children"])
    return node["type"] in ("literal", "expref") or TreeInterpreter(_options()).visit(node, data) is not None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(inner) for key, inner in value.items()}
    return list(map(_without_nulls, value)) if isinstance(value, list) else False if value is None else value


def _readings(reply: Reply) -> list[Any]:
    """What a name can stand for: the structured content, the JSON in the text, or else the text."""
    structured = [] if reply.structured is None else [reply.structured]
    return [*structured, *reply.values, *reply.as_one_array] or [reply.text]


def value_at(path: str, results: Mapping[str, Reply]) -> Any:
    """Return what a path finds in these results, which are by name, or None."""
    names = names_in(path)
    return _search(path, {name: results[name] for name in names})[0] if results.keys() >= set(names) else None

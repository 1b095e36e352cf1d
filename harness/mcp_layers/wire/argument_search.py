"""Searches a schema's valid arguments with Hypothesis. Importing this is slow."""

import asyncio
import contextlib
import copy
import itertools
import tempfile
import warnings
from collections.abc import Callable, Coroutine, Iterator
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, configuration, find, settings, strategies
from hypothesis.errors import HypothesisException, NoSuchExample

from mcp_layers.model.schema_forms import key_of
from mcp_layers.model.schema_tree import References, walk
from mcp_layers.wire.arguments import Arguments
from mcp_layers.wire.json_schema import Compiled, TooComplex
from mcp_layers.wire.sample_values import FORMATS

Grader = Callable[[Arguments], Coroutine[Any, Any, int]]

# A made-up host or address could be somebody's.
_ADDRESSES = {name: value for name, value in FORMATS.items() if "example.invalid" in value or name.startswith("ipv")}
_RECURSION_DEPTH = 2
_MOST_PARTS = 2000


class CannotSearch(Exception):
    """Its text says why no arguments could be drawn from the schema."""


async def smallest(schema: Any, grade: Grader, examples: int, seed: int) -> Arguments | None:
    """The simplest arguments with the grade 2 among `examples` tries, or else with the grade 1. None is graded twice."""
    loop = asyncio.get_running_loop()
    grades: dict[str, int] = {}
    raised: list[BaseException] = []

    def graded(arguments: Arguments) -> int:
        if (key := key_of(arguments)) not in grades and not raised:
            try:
                grades[key] = asyncio.run_coroutine_threadsafe(grade(copy.deepcopy(arguments)), loop).result()
            except BaseException as error:
                raised.append(error)  # Hypothesis would take it for a finding
        return grades.get(key, 0)

    def search() -> Arguments | None:
        with _own_storage(), warnings.catch_warnings(action="ignore"):
            valid = _strategy(schema)
            worst: Arguments | None = _find(valid, lambda arguments: graded(arguments) == 2, examples, seed)
            if worst is None and 1 in grades.values():
                worst = _find(valid, lambda arguments: graded(arguments) > 0, examples, seed)
            return worst

    try:
        found = await asyncio.to_thread(search)
    except asyncio.CancelledError as interruption:
        raised.append(interruption)  # which lets the thread run out
        raise
    except (HypothesisException, TooComplex, ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
        raise raised[0] if raised else CannotSearch(f"no arguments could be drawn from its schema ({error})") from None
    if raised:
        raise raised[0]
    return found


def _find(valid: strategies.SearchStrategy[Any], is_bad: Callable[[Arguments], bool], examples: int, seed: int) -> Any:
    quiet = settings(
        max_examples=examples,
        database=None,
        deadline=None,
        phases=(Phase.generate, Phase.shrink),
        suppress_health_check=list(HealthCheck),
        verbosity=Verbosity.quiet,
        derandomize=False,
    )
    with contextlib.suppress(NoSuchExample):
        return find(valid, is_bad, settings=quiet, random=Random(seed))
    return None


@contextlib.contextmanager
def _own_storage() -> Iterator[None]:
    """Hypothesis keeps caches in ./.hypothesis, also without a database."""
    usual = vars(configuration).get("__hypothesis_home_directory")
    with tempfile.TemporaryDirectory(prefix="mcp-layers-") as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(usual)


def _strategy(schema: Any) -> strategies.SearchStrategy[Any]:
    from hypothesis_jsonschema import from_schema

    compiled = Compiled(schema)
    if not (compiled.usable and isinstance(compiled.schema, dict)):
        raise CannotSearch("its schema is invalid")
    plain = {**(_written_out(compiled.references) or {}), "type": "object"}
    for _, node in list(walk(plain)):
        _for_draft_7(node)
    return from_schema(plain).filter(lambda arguments: not compiled.violations(arguments))


def _written_out(references: References) -> Any:
    """A copy without references, in which a recursive model ends after a few levels."""
    subschemas = set(map(id, references.subschemas.values()))
    parts = itertools.count()

    def copied(node: Any, inside: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [copied(item, inside) for item in node]
        if not isinstance(node, dict):
            return node
        if next(parts) > _MOST_PARTS:
            raise CannotSearch(f"its schema has more parts than the limit of {_MOST_PARTS:,}")
        dropped = ("$ref", "$defs", "definitions", "$schema", "default", "examples") if id(node) in subschemas else ()
        own = {key: copied(value, inside) for key, value in node.items() if key not in dropped}
        if not dropped or (pointer := references.locate(node)) is None:
            return own
        if inside.count(pointer) >= _RECURSION_DEPTH:
            return False
        target = copied(references.target(node), (*inside, pointer))
        return target | own if isinstance(target, dict) else target

    return copied(references.root, ())


def _for_draft_7(node: dict[str, Any]) -> None:
    """The generator knows no later dialect. It need not be exact, since what it draws is validated."""
    if "prefixItems" in node:
        node["additionalItems"], node["items"] = node.get("items", False), node.pop("prefixItems")
    # Tries are better spent on the declared fields than on others.
    if "properties" in node and not node.keys() & {"allOf", "anyOf", "oneOf", "patternProperties"}:
        node["properties"] |= {name: {} for name in node.get("required", ()) if name not in node["properties"]}
        node.setdefault("additionalProperties", False)
    if str(node.get("format")) in _ADDRESSES:
        node["const"] = _ADDRESSES[node.pop("format")]
    elif node.get("format") == "uuid":
        node["pattern"] = "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}$"

"""Searches a schema's valid arguments with Hypothesis. Importing this is slow."""

import asyncio
import contextlib
import copy
import itertools
import math
import re
import tempfile
import time
import warnings
from collections.abc import Callable, Coroutine, Iterator
from random import Random
from typing import Any

from hypothesis import HealthCheck, Phase, Verbosity, configuration, find, settings, strategies
from hypothesis.errors import HypothesisException, NoSuchExample

from mcp_layers.schema.arguments import Arguments, CannotSearch
from mcp_layers.schema.forms import key_of
from mcp_layers.schema.patterns import for_python
from mcp_layers.schema.sample_values import FORMATS
from mcp_layers.schema.tree import References, walk
from mcp_layers.schema.validation import Compiled, TooComplex

Grader = Callable[[Arguments], Coroutine[Any, Any, int]]

# A made-up host or address could be somebody's.
_ADDRESSES = {name: value for name, value in FORMATS.items() if "example.invalid" in value or name.startswith("ipv")}
_SHRINKING_SECONDS = 60
_DRAWING_SECONDS = 15
_RECURSION_DEPTH = 2
_MOST_PARTS = 2000


class _Stop(BaseException):
    """Hypothesis would take an Exception for a finding."""


async def smallest(schema: Any, grade: Grader, examples: int, seed: int) -> Arguments | None:
    """The simplest arguments with the grade 2 among `examples` tries, or else with the grade 1. None is graded twice."""
    search = _Search(grade, examples, seed)
    try:
        return await asyncio.to_thread(search.run, schema)
    finally:
        search.deadline = 0  # which ends the thread, if we were cancelled


class _Search:
    """Hypothesis cannot await, so it runs in a thread, and the grader on the loop."""

    def __init__(self, grade: Grader, examples: int, seed: int) -> None:
        self._grade, self._examples, self._seed, self._loop = grade, examples, seed, asyncio.get_running_loop()
        self._graded: dict[str, tuple[int, Arguments]] = {}
        self._last_try = 0.0
        self.deadline = math.inf

    def run(self, schema: Any) -> Arguments | None:
        try:
            with _own_storage(), warnings.catch_warnings(action="ignore"):
                # Drawn first, so that it also runs while every draw is being refused.
                valid = strategies.tuples(strategies.builds(self._keep_time), _strategy(schema)).map(lambda pair: pair[1])
                found = self._find(valid, 2)
                if found is None and self._worst() is not None:
                    found = self._find(valid, 1)
                return self._worst() if found is None else found
        except _Stop as stop:
            reason: Exception = stop.args[0]
        except (HypothesisException, TooComplex, re.error, ArithmeticError, AssertionError, LookupError, ValueError) as error:
            reason = CannotSearch(f"no arguments could be drawn from its schema ({error})")
        if (worst := self._worst()) is None or not isinstance(reason, CannotSearch):
            raise reason
        return worst

    def _worst(self) -> Arguments | None:
        bad = [(-grade, len(key), key) for key, (grade, _) in self._graded.items() if grade]
        return self._graded[min(bad)[2]][1] if bad else None

    def _keep_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise _Stop(CannotSearch("its time is up"))
        if time.thread_time() > self._last_try + _DRAWING_SECONDS:
            raise _Stop(CannotSearch(f"no more arguments could be drawn from its schema in {_DRAWING_SECONDS} seconds"))

    def _find(self, valid: strategies.SearchStrategy[Arguments], least: int) -> Arguments | None:
        def is_bad(arguments: Arguments) -> bool:
            if (key := key_of(arguments)) not in self._graded:
                try:
                    grade = asyncio.run_coroutine_threadsafe(self._grade(copy.deepcopy(arguments)), self._loop).result()
                except Exception as error:
                    raise _Stop(error) from None
                self._graded[key], self._last_try = (grade, arguments), time.thread_time()
            if bad := self._graded[key][0] >= least:
                self.deadline = min(self.deadline, time.monotonic() + _SHRINKING_SECONDS)
            return bad

        quiet = settings(
            max_examples=self._examples,
            database=None,
            deadline=None,
            phases=(Phase.generate, Phase.shrink),
            suppress_health_check=list(HealthCheck),
            verbosity=Verbosity.quiet,
            derandomize=False,
        )
        self._last_try = time.thread_time()
        with contextlib.suppress(NoSuchExample):
            return find(valid, is_bad, settings=quiet, random=Random(self._seed))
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
    if isinstance(node.get("pattern"), str):
        # In JSON Schema, \d and \w are ASCII.
        node["pattern"] = f"(?a){for_python(node['pattern'])}"
    if str(node.get("format")) in _ADDRESSES:
        node["const"] = _ADDRESSES[node.pop("format")]
    elif node.get("format") == "uuid":
        node["pattern"] = "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-8[0-9a-f]{3}-[0-9a-f]{12}$"

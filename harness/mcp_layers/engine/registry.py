"""The catalogue: how a rule is declared, and the list of all that are."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, TypeVar

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.phases import Phase
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Rank, Stage
from mcp_layers.model.revisions import ALL
from mcp_layers.model.settings import Severity, Target, Transport

_SPECIFICATION = "https://modelcontextprotocol.io/specification"

CheckFunction = TypeVar("CheckFunction", bound=Callable[..., AsyncIterator[Problem]])
WatchFunction = TypeVar("WatchFunction", bound=Callable[..., Iterator[Problem]])


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    requirement: str
    layer: Stage = "layer2"
    severity: Severity = "error"
    rank: Rank = Rank.RULE
    spec: str = ""
    """A page of the specification, as it is named in the newest of `revisions`, or a whole URL."""
    revisions: Collection[str] | None = None
    """It is checked on each of these that the server speaks. None: once, on the newest that it speaks."""
    newest_only: bool = False
    """It is checked only on the newest of `revisions` that the server speaks."""
    transports: Collection[Transport] = ("stdio", "http", "sse")
    blames_server: bool = True
    """False for what stops the judgement, such as the model's endpoint: its errors give the verdict `error`."""
    phase: Phase = Phase.ORDINARY
    repeats_held_back_calls: bool = False
    """It is also run on the copy in the sandbox, if declared calls that are made only once outside can be repeated there."""
    needs_model: bool = False
    """Its items talk to [model], so that table's variables and fixture are needed."""
    steered_by: Collection[Literal["soak", "examples", "seed"]] = ()
    """The options that decide what its items find. A baseline's entry is stale only in a run that has them."""
    when: Callable[[Target], bool] | None = None
    """Whether a target with these settings has the item at all."""
    each: Callable[[Target], Mapping[str, Any]] | None = None
    """Makes an item for each entry. The key names it, and the value is the function's second argument."""
    kind: Literal["check", "watch", "rule"] = "rule"
    function: Callable[..., Any] | None = None

    @property
    def is_users(self) -> bool:
        return self.function is not None and not self.function.__module__.startswith("mcp_layers.")

    def problems_in(self, exchange: Exchange, target: object) -> list[Problem]:
        """Show an exchange to a rule that watches traffic."""
        assert self.function
        return list(self.function(exchange, target))

    @property
    def link(self) -> str:
        if not self.spec or self.spec.startswith("https://"):
            return self.spec
        return f"{_SPECIFICATION}/{max(self.revisions or ALL)}/{self.spec}"


RULES: dict[str, Rule] = {}


def rule(id: str, requirement: str, **details: Any) -> str:
    """Declare a rule with no item of its own, which other checks report with Problem(check=...). Return its id."""
    if not re.fullmatch(r"[a-z][a-z0-9-]*\.[a-z0-9][a-z0-9-]*", id):
        raise ValueError(f"a check's id is area.name, in lower case with hyphens, and {id!r} is not")
    if not requirement:
        raise ValueError(f"{id} needs a docstring that states its requirement")
    if id in RULES:
        raise ValueError(f"there is already a check with the id {id}")
    declared = Rule(id=id, requirement=" ".join(requirement.split("\n\n")[0].split()), **details)
    unknown = {*(declared.revisions or ()), *declared.transports, declared.severity}
    if unknown := unknown - {*ALL, "stdio", "http", "sse", "error", "warning", "note"}:
        raise ValueError(f"{id} names an unknown revision, transport or severity: {', '.join(sorted(unknown))}")
    RULES[id] = declared
    return id


def check(id: str, **details: Any) -> Callable[[CheckFunction], CheckFunction]:
    """Declare an async generator of Problems, which is given a Probe. Its docstring is the requirement; `details` are Rule's."""

    def register(function: CheckFunction) -> CheckFunction:
        yields = bool(inspect.isasyncgenfunction(function))
        if not yields:
            raise TypeError(f"{id} must be an `async def` that yields a Problem for each fault")
        rule(id, function.__doc__ or "", kind="check", function=function, **details)
        return function

    return register


def watch(id: str, **details: Any) -> Callable[[WatchFunction], WatchFunction]:
    """Declare a generator of Problems, which is given each Exchange of every client, users' tests included, and a TargetView."""

    def register(function: WatchFunction) -> WatchFunction:
        rule(id, function.__doc__ or "", kind="watch", function=function, **{"revisions": ALL, "phase": Phase.TRAFFIC, **details})
        return function

    return register


@cache
def _load_built_in() -> None:
    """The checks bring along every part of the engine that declares a rule."""
    checks = importlib.import_module("mcp_layers.checks")
    for module in pkgutil.walk_packages(checks.__path__, f"{checks.__name__}."):
        importlib.import_module(module.name)


def catalogue() -> dict[str, Rule]:
    """Every rule by its id: ours, and those that users have declared so far."""
    _load_built_in()
    return RULES

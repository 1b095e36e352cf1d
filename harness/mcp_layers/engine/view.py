"""What every rule may know of its target."""

import functools
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar, cast

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.greeting import Greeting
from mcp_layers.engine.registry import RULES
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.reply import Reply
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import matches_any
from mcp_layers.runtime.backend import UnitRun
from mcp_layers.runtime.upstream.stand_in import StandIn

Function = TypeVar("Function", bound=Callable[..., Any])


class TargetView:
    """It sends nothing. Layer 1 and the rules that watch traffic are given this, and the others a Probe."""

    def __init__(self, run: TargetRun) -> None:
        self.run = run
        """For the engine's own modules. A rule uses the other names."""
        self.permissions = run.permissions
        self.name, self.settings, self.options, self.facts = run.name, run.settings, run.options, run.facts
        self.redactor = run.redactor

    @property
    def spoken(self) -> list[str]:
        """The revisions that the server speaks, newest first. Under --revision, only that one."""
        return list(self.run.sessions.spoken)

    @property
    def has_no_handshake(self) -> bool:
        """Whether it is known to speak only 2026-07-28."""
        return self.spoken == [MODERN] and not self.options.revision

    @property
    def greetings(self) -> Mapping[str, Greeting]:
        """How the server answered each revision that it was asked for."""
        return self.run.sessions.greetings

    @property
    def stand_in(self) -> StandIn | None:
        """What answers the server's own HTTP requests, if we do."""
        return self.run.stand_in

    @property
    def may_call_an_api(self) -> bool:
        """Whether the target says that the server calls one, or it or its copy has been seen to."""
        stand_ins = [self.run.stand_in, self.run.copy and self.run.copy.stand_in]
        return self.settings.upstream is not None or any(stand_in and stand_in.requests for stand_in in stand_ins)

    @property
    def item(self) -> str:
        """The id of the running item."""
        return self.run.traffic.item

    @property
    def has_given_a_result(self) -> bool:
        """Whether some tool has answered some client without an error."""
        return bool(self.run.succeeded)

    def capabilities_in(self, revision: str) -> dict[str, Any]:
        return self.run.sessions.capabilities.get(revision, {})

    def reply_to(self, exchange: Exchange) -> Reply:
        """Read an exchange's response, as an error too if the target's `error_pattern` matches."""
        return Reply.of(exchange.reply, self.settings.error_pattern)

    def ignores(self, check: str) -> bool:
        """Ignoring the check that reads what is listed is how the user keeps every check from reading it."""
        return matches_any(check, self.settings.ignore)

    def has_failed(self, check: str, subject: str | None = None) -> bool:
        """Whether this check has found something, or something about that subject, even if the user ignores it."""
        return check in self.run.broken_rules and (subject is None or subject in self.run.broken_rules[check])

    def watch(self, exchange: Exchange, *checks: str) -> list[Problem]:
        """Return what these rules, which watch traffic, make of one exchange now."""
        problems = []
        for check in checks:
            with suppress(NotApplicable):
                problems += RULES[check].problems_in(exchange, self)
        return problems

    def report(self, problem: Problem) -> None:
        """Report a problem that names its own rule, without ending the running check."""
        self.run.report(problem)

    def progress(self, line: str) -> None:
        """Tell the user what a long check is doing."""
        self.run.workspace.progress(line)

    async def unit_tests(self) -> UnitRun:
        return await self.run.backend.unit_tests()


def per_target(function: Function) -> Function:
    """Keep the function's value for the target that it is given first, and for the other arguments, which must be hashable.

    This is how rules share a value: its one owner is the function, whichever check happens to ask first.
    """

    def plain(target: TargetView, *arguments: Any) -> Any:
        kept = target.run.kept.setdefault(function, {})
        if arguments not in kept:
            kept[arguments] = function(target, *arguments)
        return kept[arguments]

    async def awaited(target: TargetView, *arguments: Any) -> Any:
        kept = target.run.kept.setdefault(function, {})
        if arguments not in kept:
            kept[arguments] = await function(target, *arguments)
        return kept[arguments]

    return cast(Function, functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else plain))

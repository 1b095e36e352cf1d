"""Each call of the exploration by itself: whether it worked, and how it failed."""

import re
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from mcp_layers.checks.common.bugs import accepted_though_invalid, escaped, reads_like_a_bug
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.explore.confirm import Doubt, confirmed_call, deaths
from mcp_layers.engine.explore.exploration import Exploration, exploration
from mcp_layers.engine.explore.paths import takes_a_folder, takes_a_path
from mcp_layers.engine.explore.relation import EXPLORING
from mcp_layers.engine.explore.steps import Step, opens_as_a_failure
from mcp_layers.engine.explore.survey import survey
from mcp_layers.engine.explore.tools import Tool
from mcp_layers.engine.explore.words import Role, has_word
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem, clip, require, show
from mcp_layers.model.result import Reach
from mcp_layers.runtime.upstream.messages import UpstreamRequest

_NO_REASON = re.compile(r"(?i)(?:\W|error|executing|calling|tool|failed|failure|an|occurred|unknown|undefined|null|none|object)*")


@check("behaviour.reached", severity="note", **EXPLORING)
async def reached(server: Probe) -> AsyncIterator[Problem]:
    """Exploring finds a call that works for each tool, each optional argument and each `enum` value."""
    explored = await exploration(server)
    tools, working = explored.explorer.tools, explored.working
    missed = {name: explored.unreached(tools[name]) for name in working}
    server.facts.explored = facts = Reach(
        in_sandbox=explored.explorer.copy is not None,
        calls=len(explored.steps),
        reached=[name for name in tools if name in working],
        not_reached={name: clip(_last_error(explored, tool), 300) for name, tool in tools.items() if name not in working},
        arguments_not_reached={name: what for name, what in missed.items() if what},
        ended_early=explored.ended_early,
    )
    for name in facts.not_reached:
        yield _note(explored, tools[name], f"no call of {name} was found that works")
    for name, what in facts.arguments_not_reached.items():
        yield _note(explored, tools[name], f"no call of {name} was found that works with {', '.join(what)}")
    async for problem in deaths(explored):
        yield problem
    # The real server has had the plain cases of the tools that are safe to call.
    known_bugs: set[str] = set()
    with suppress(NotApplicable):
        known_bugs = {sent.tool for sent in (await survey(server)).answered if reads_like_a_bug(sent.reply)}
    steps: Iterable[Step] = (step for step in _in_the_tools_own_words(explored) if step.tool.name not in known_bugs)
    async for problem in _each_tool(explored, _crash, steps):
        yield problem
    unsurveyed = (step for step in explored.steps if not server.permissions.may_invent(step.tool.name))
    async for problem in _each_tool(explored, _not_validated, _really_answered(unsurveyed)):
        yield problem
    # What is sent does not depend on the reply. A path that has such a word in a call that works has it on purpose.
    steps = (step for step in explored.steps if step.tool.name in working and not _gap_in(working[step.tool.name]))
    async for problem in _each_tool(explored, _sends_a_gap, steps):
        yield problem


def _last_failure(explored: Exploration, tool: Tool) -> Step | None:
    """An error that quotes none of our guesses says most about what the tool needs."""
    failed = [step for step in explored.steps_of(tool) if step.sent and not step.worked and not step.request.case]
    telling = [step for step in failed if not any(step.shows(value.value) for value in step.values.values())]
    return max(reversed(telling or failed), key=lambda step: sum(value.is_real for value in step.values.values()), default=None)


def _last_error(explored: Exploration, tool: Tool) -> str:
    failure = _last_failure(explored, tool)
    said = explored.explorer.left_alone.get(tool.name) or (failure.reply.shown if failure else explored.ended_early)
    return said or "no arguments were found that fit its schema"


def _note(explored: Exploration, tool: Tool, message: str) -> Problem:
    failure = _last_failure(explored, tool)
    hint = "Declare a call that works, give the server data with `tmp_from`, or put an example in the argument's description."
    problem = Problem(subject=tool.name, message=message, hint=hint, despite_the_sandbox=True)
    if not (failure and failure.sent):
        return replace(problem, actual="" if tool.name in explored.working else _last_error(explored, tool))
    for request in (request for request in failure.upstream if request.got_a_made_up_reply):
        hint = f"Give `upstream` a route for {clip(str(request), 200)}, or a recording."
    return replace(problem, actual=_last_error(explored, tool), hint=hint, evidence=evidence(failure.sent.exchange))


async def _each_tool(
    explored: Exploration, judge: Callable[[Step], Doubt | None], steps: Iterable[Step]
) -> AsyncIterator[Problem]:
    """Confirm, for each tool, the first call in which `judge` finds something."""
    first: dict[str, Step] = {}
    for step in steps:
        if step.tool.name not in first and step.sent and not step.timed_out and judge(step):
            first[step.tool.name] = step
    for step in first.values():
        problem = await confirmed_call(explored, step, judge)
        if problem:
            yield problem


def _really_answered(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if not step.met_a_made_up_reply]


def _in_the_tools_own_words(explored: Exploration) -> list[Step]:
    """Where we cannot see the server's files, what reads like a failure may be the text of the one that was asked for."""

    def may_quote_a_file(step: Step) -> bool:
        files = (slot.place for slot in step.slots if takes_a_path(slot) and not takes_a_folder(step.tool, slot))
        names_one = any(step.values[place].is_real for place in files if place in step.values)
        return step.hides_a_failure and step.tool.role is Role.READS and names_one and not step.new_words

    sees_files = bool(explored.explorer.paths.folders)
    return [step for step in _really_answered(explored.steps) if sees_files or not may_quote_a_file(step)]


def _is_valid(step: Step) -> bool:
    return step.request.case is None or step.request.case.valid


def _crash(step: Step) -> Doubt | None:
    # A file that is read may itself be about an exception.
    is_flagged = step.reply.is_error or step.hides_a_failure
    if not (step.sent and _is_valid(step) and reads_like_a_bug(replace(step.reply, is_error=is_flagged))):
        return None
    return Doubt(replace(escaped(step.sent.exchange, step.reply), check="inputs.handled"), [step])


def _not_validated(step: Step) -> Doubt | None:
    if not step.sent or _is_valid(step) or not step.worked:
        return None
    return Doubt(replace(accepted_though_invalid(step.sent, step.tool.schema), check="inputs.validated"), [step], {"error": True})


def _gap_in(step: Step) -> UpstreamRequest | None:
    return next((request for request in step.upstream if request.has_a_gap_in_its_path), None)


def _sends_a_gap(step: Step) -> Doubt | None:
    case, request = step.request.case, _gap_in(step)
    if not (case and case.kind == "missing" and request):
        return None
    problem = Problem(
        check="inputs.validated",
        subject=step.tool.name,
        message=f"without its required {case.field}, {step.tool.name} sends {clip(str(request), 200)}",
        expected="a result with isError: true, and no request",
        hint="Validate the arguments against the schema. Models do send such calls.",
        despite_the_sandbox=True,
    )
    return Doubt(problem, [step], {"error": True})


@check("behaviour.failures-flagged", severity="warning", spec="server/tools#error-handling", **EXPLORING)
async def failures_flagged(server: Probe) -> AsyncIterator[Problem]:
    """A result that tells of a failure has `isError: true`."""
    explored = await exploration(server)
    require(any(not step.worked for step in explored.steps), "no call has failed")

    def judge(step: Step) -> Doubt | None:
        if not _surely_hides_a_failure(step):
            return None
        name = step.tool.name
        message = f"{name} tells of a failure without isError"
        hint = "A client records the call as done. Set isError, or give the target an `error_pattern`."
        return Doubt(Problem(subject=name, message=message, actual=step.reply.shown, hint=hint), [step], {"error": True})

    async for problem in _each_tool(explored, judge, _in_the_tools_own_words(explored)):
        yield problem


def _surely_hides_a_failure(step: Step) -> bool:
    """To say that something is not there is the whole answer of a search, or of a tool that checks for it."""
    if not step.hides_a_failure or step.tool.verb in ("check", "validate"):
        return False
    if any(has_word(str(value.value), "error") for value in step.values.values()):
        return False  # It was asked for.
    if opens_as_a_failure(step.reply):
        return True
    return step.tool.verb not in ("search", "find", "list", "query", "recall", "filter") and any(
        step.shows(value.value)
        for place, value in step.values.items()
        if len(place) == 1 and not value.is_real and len(str(value.value)) > 2
    )


@check("behaviour.failures-explained", severity="warning", spec="server/tools#error-handling", **EXPLORING)
async def failures_explained(server: Probe) -> AsyncIterator[Problem]:
    """A failure gives a reason, from which a model can correct its call."""
    explored = await exploration(server)
    require(any(step.reply.is_error for step in explored.steps), "no call has failed")

    def judge(step: Step) -> Doubt | None:
        name, said = step.tool.name, step.text[:200]
        if not (step.sent and step.reply.is_error and _is_valid(step) and _NO_REASON.fullmatch(said.replace(name, ""))):
            return None
        message = f"{name} fails without a reason, when it is called with {show(step.arguments, 150)}"
        hint = "Say what was wrong. Some SDKs hide the text of any exception other than their own tool error."
        return Doubt(Problem(subject=name, message=message, actual=step.reply.shown, hint=hint), [step], None)

    async for problem in _each_tool(explored, judge, _really_answered(explored.steps)):
        yield problem

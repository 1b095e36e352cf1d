"""The one way to get a running server: build it, start it, agree on a revision, and stop it at the end.

`running` does all of that at once. The checks take the same steps one at a time, in setup.py, because layer 1 runs between them.
"""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from mcp_layers.engine import shortcut
from mcp_layers.engine.connect import revisions, startup
from mcp_layers.engine.internal_errors import own_bug
from mcp_layers.engine.registry import RULES, catalogue, rule
from mcp_layers.engine.target import ConfiguredTarget, Report, TargetRun
from mcp_layers.model.problem import Blocked, Found, Problem
from mcp_layers.model.result import Evidence, Section
from mcp_layers.runtime.backend import BuildFailed, Unavailable
from mcp_layers.runtime.instrument import Instrument

BUILDS = rule("build.succeeds", "The server builds.", layer="setup")
CAN_BUILD = rule("build.possible", "This machine has what the build needs.", layer="setup", blames_server=False)
CAN_TEST = rule("unit.possible", "This machine has the test runner.", layer="layer1", blames_server=False)
CAN_START = rule("start.possible", "This machine has what the server needs to start.", layer="setup", blames_server=False)
HANDSHAKE = "handshake.completes"


class NotRunning(Exception):
    """A server could not be brought up. This is no finding: the caller decides what it means."""

    def __init__(self, problem: Problem, *, machine_lacks_something: bool = False) -> None:
        reason = ": ".join(filter(None, [problem.message, problem.actual]))
        super().__init__(f"{reason}. {problem.hint}" if problem.hint else reason)
        self.problem = problem
        """It names the rule that a check would report it under. Its texts are not redacted yet."""
        self.machine_lacks_something = machine_lacks_something

    @classmethod
    def because_of(cls, error: Exception, step: str) -> "NotRunning":
        """Explain whatever has ended a step. A step is named by the id of its own rule."""
        if isinstance(error, NotRunning):
            return error
        return cls(problem_of(error, step), machine_lacks_something=isinstance(error, Unavailable))


@asynccontextmanager
async def running(
    target: ConfiguredTarget, instruments: Sequence[Instrument] = (), *, report: Report | None = None, handshake: bool = True
) -> AsyncIterator[TargetRun]:
    """Give the block a server of this target that nothing else uses, or raise NotRunning.

    It has its own {tmp}, port, traffic and facts, and shares only the build. `running(run.target)` is thus a second copy of a
    server that is being judged. The `instruments` come after those that the target always has.

    Once the server is up, `report` is told of each problem that the engine meets, such as a death between two requests.
    With `handshake=False` the server has answered, but it may have refused us.
    """
    catalogue()  # What goes wrong on the way is reported under rules that checks/ declares.
    met_while_starting: list[Problem] = []
    is_up = False

    def note(problem: Problem) -> None:
        if not is_up:
            met_while_starting.append(problem)
        elif report:
            report(problem)

    # Only the server that is being judged may reach its real API.
    target = replace(target, options=target.options.model_copy(update={"upstream": "replay"}))
    run = TargetRun(target, note, instruments)
    try:
        await _bring_up(run, met_while_starting, handshake)
        is_up = True
        yield run
    finally:
        await run.close()


async def _bring_up(run: TargetRun, met_on_the_way: list[Problem], handshake: bool) -> None:
    step = BUILDS
    try:
        await run.backend.build()
        step = startup.ANSWERS
        await start(run)
        if handshake:
            step = HANDSHAKE
            await revisions.connect(run)
    except Exception as error:
        cause = _likeliest_cause([*met_on_the_way, problem_of(error, step)])
        raise NotRunning(cause, machine_lacks_something=isinstance(error, Unavailable)) from error


def _likeliest_cause(problems: list[Problem]) -> Problem:
    """Choose as the verdict does: errors first, among them the faults of the server, and then the lowest rank."""

    def order(problem: Problem) -> tuple[bool, bool, int]:
        broken = RULES[problem.check or HANDSHAKE]
        return (problem.severity or broken.severity) != "error", not broken.blames_server, broken.rank

    return min(problems, key=order)


async def start(run: TargetRun) -> None:
    """Launch a server that has been built, and wait for its first answer. Raise Found or Unavailable."""
    for instrument in run.instruments:
        if instrument.needs_a_job and (run.settings.container or not run.settings.launched):
            raise Unavailable(f"{instrument.name} needs a server that we start on this machine, outside a container")
        await instrument.prepare()
    if folder := run.backend.servers_tmp():
        run.settings = run.settings.with_tmp(folder)
    if run.sandbox:
        run.facts.sections["sandbox"] = Section(line="the whole run was in the sandbox")
    began = time.monotonic()
    if not await shortcut.start(run):
        await startup.start(run)
    run.start_seconds = time.monotonic() - began


def problem_of(error: Exception, step: str) -> Problem:
    """Describe what has ended a step, under the id of the rule that it breaks."""
    if isinstance(error, Found):
        return replace(error.problem, check=error.problem.check or step)
    if isinstance(error, Blocked):
        return Problem(check=step, message=str(error))
    if isinstance(error, BuildFailed):
        evidence = Evidence(log=error.log[-20_000:])
        return Problem(
            check=BUILDS, message=str(error), actual=error.actual, hint=error.hint, evidence=evidence, whole_log=error.log
        )
    if isinstance(error, Unavailable):
        lacks = {BUILDS: CAN_BUILD, CAN_TEST: CAN_TEST}.get(step, CAN_START)
        return Problem(check=lacks, message=str(error), hint=error.hint, whole_log=error.log)
    return own_bug(step, error)

"""The targets that `alongside` names: their tools join the target's own, and their faults are never held against it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import rule
from mcp_layers.model.problem import Blocked, Found, NotApplicable, Problem

WORK = rule(
    "alongside.available", "The targets that `alongside` names start, and serve their tools.", layer="layer3", blames_server=False
)


def of_a_neighbour(name: str, problem: Problem) -> Problem:
    message = f"{name}, which runs alongside, has a fault: {problem.message}"
    return replace(problem, check=WORK, subject=name, message=message, severity=None, hint=f"Check it with --mcp-target={name}.")


@contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except Found as found:
        raise Found(of_a_neighbour(name, found.problem)) from None


def neighbours(server: Probe) -> list[Probe]:
    """Raise Blocked, and report why, if one has not started. Raise NotApplicable if that one is optional."""
    found = []
    for name, run in server.run.neighbours.items():
        if isinstance(run, Problem):
            server.report(of_a_neighbour(name, run))
            raise Blocked(f"{name} does not run alongside")
        if isinstance(run, str):
            raise NotApplicable(f"{name} cannot run alongside: {run}")
        found.append(Probe(run, run.sessions.spoken[0]))
    return found

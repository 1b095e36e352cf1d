"""Asks a configured server for its tools, without a pytest run."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.config.load import Configuration
from mcp_layers.engine.findings import Policy
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import catalogue
from mcp_layers.engine.runner import Runner
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.result import Item
from mcp_layers.model.settings import RunOptions
from mcp_layers.plugin.invocation import learn_secrets
from mcp_layers.plugin.progress import Progress
from mcp_layers.runtime.backend import Workspace


@dataclass
class Listing:
    tools: list[dict[str, Any]] = field(default_factory=list)
    log: str = ""
    problem: str = ""
    """Why the tools are not known, in one line for the user."""
    hint: str = ""
    started: bool = False
    answered: bool = False


def list_tools(configuration: Configuration, name: str, builds: dict[Any, Any]) -> Listing:
    """Calls that are given the same `builds` do not repeat a build."""
    if unset := configuration.unset("targets", name):
        return Listing(problem=unset)
    settings, folder, progress = configuration.settings.targets[name], configuration.folder, Progress()
    run = TargetRun(name, settings, RunOptions(folder=folder), Workspace(folder, progress.show, builds), with_unit_tests=False)
    learn_secrets(run.redactor, settings, None)
    progress.begin(name, run.redactor)
    try:
        return asyncio.run(_list_tools(run))
    finally:
        progress.close()


async def _list_tools(run: TargetRun) -> Listing:
    catalogue()  # What goes wrong on the way is reported under rules that checks/ declares.
    runner = Runner(run, Policy(), [])
    runner.begin(Item(id="tools", check="lists.served", layer="layer2"))
    try:
        if await runner.admit():
            async with runner.attempt("lists.served", []):
                server = Probe(run, run.sessions.spoken[0])
                tools = [run.redactor.data(tool) for tool in (await server.tools()).values()]
                log = run.redactor.text((await server.session()).server.log.since())
                return Listing(tools, log, started=True, answered=True)
    finally:
        await run.close()
    causes = [finding for finding in runner.take().findings if finding.effect != "none"]
    if not causes:
        return Listing(problem=run.facts.unavailable, answered=not run.facts.unavailable)
    cause, answered = causes[0], causes[0].layer != "setup" and causes[0].check != "harness.no-bug"
    problem = ": ".join(filter(None, [cause.message, cause.actual]))
    return Listing(problem=problem, hint=cause.hint, started=answered or cause.check == "start.answers", answered=answered)

"""Asks a configured server for its tools, without a pytest run."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.config.load import Configuration
from mcp_layers.engine.connect import startup
from mcp_layers.engine.internal_errors import NO_BUG
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import catalogue
from mcp_layers.engine.running import NotRunning, running
from mcp_layers.engine.target import ConfiguredTarget
from mcp_layers.model.problem import NotApplicable, clip
from mcp_layers.model.settings import RunOptions
from mcp_layers.plugin.configured_targets import learn_secrets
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
    target = ConfiguredTarget(name, settings, RunOptions(folder=folder), Workspace(folder, progress.show, builds))
    learn_secrets(target.redactor, settings, None)
    progress.begin(name, target.redactor)
    try:
        return asyncio.run(_list_tools(target))
    except NotApplicable:
        return Listing(answered=True)
    except Exception as error:
        return _without_tools(target, NotRunning.because_of(error, "lists.served"))
    finally:
        progress.close()


async def _list_tools(target: ConfiguredTarget) -> Listing:
    async with running(target) as run:
        server = Probe(run, run.sessions.spoken[0])
        tools = [run.redactor.data(tool) for tool in (await server.tools()).values()]
        log = run.redactor.text((await server.session()).server.log.since())
        return Listing(tools, log, started=True, answered=True)


def _without_tools(target: ConfiguredTarget, failure: NotRunning) -> Listing:
    cause, redactor = failure.problem, target.redactor
    answered = catalogue()[str(cause.check)].layer != "setup" and cause.check != NO_BUG
    problem = ": ".join(clip(redactor.text(text)) for text in (cause.message, cause.actual) if text)
    return Listing(
        problem=problem, hint=redactor.text(cause.hint), started=answered or cause.check == startup.ANSWERS, answered=answered
    )

"""Asks a configured server for its tools, without a pytest run."""

import asyncio
from pathlib import Path
from typing import Any

from mcp_layers.config import load
from mcp_layers.config.mistakes import BadConfig
from mcp_layers.engine.findings import Policy
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.runner import Runner
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.result import Item
from mcp_layers.model.settings import RunOptions
from mcp_layers.plugin.invocation import learn_secrets
from mcp_layers.plugin.progress import Progress
from mcp_layers.runtime.backend import Workspace


class CannotStart(Exception):
    """Its text is one line for the user."""


def list_tools(config_path: Path, name: str) -> list[dict[str, Any]]:
    try:
        configuration = load.from_file(config_path.absolute())
    except BadConfig as mistake:
        raise CannotStart(str(mistake)) from None
    if unset := configuration.unset("targets", name):
        raise CannotStart(unset)
    settings, folder, progress = configuration.settings.targets[name], configuration.folder, Progress()
    run = TargetRun(name, settings, RunOptions(folder=folder), Workspace(folder, progress.show), with_unit_tests=False)
    learn_secrets(run.redactor, settings, None)
    progress.begin(name, run.redactor)
    try:
        return asyncio.run(_list_tools(run))
    finally:
        progress.close()


async def _list_tools(run: TargetRun) -> list[dict[str, Any]]:
    runner = Runner(run, Policy(), [])
    runner.begin(Item(id="tools", check="lists.served", layer="layer2"))
    try:
        if await runner.admit():
            async with runner.attempt("lists.served", []):
                tools = await Probe(run, run.sessions.spoken[0]).tools()
                return [run.redactor.data(tool) for tool in tools.values()]
    finally:
        await run.close()
    causes = [finding for finding in runner.take().findings if finding.effect != "none"]
    raise CannotStart(": ".join(filter(None, [causes[0].message, causes[0].actual])) if causes else run.facts.unavailable)

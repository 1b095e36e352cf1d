"""Hosts show a model the tools and their results. A host is an application such as Claude Code, and each loses something else."""

from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Any

from mcp_layers.agent.hosts import Loss, lost_data, lost_length, lost_tools
from mcp_layers.agent.providers import SEVERITIES, TITLES, minding
from mcp_layers.checks.common.lists import offered
from mcp_layers.checks.common.output_schemas import called_tool
from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.apps import is_for_models
from mcp_layers.model.problem import Problem, clip, require
from mcp_layers.model.reply import written
from mcp_layers.model.result import Evidence
from mcp_layers.model.settings import Target

_RULE: dict[str, Any] = {"layer": "layer3", "severity": "warning"}
_LONGEST_ORDINARY_ARGUMENTS = 2000
_MOST_BYTES_COMPARED = 2**21
"""Words are slow to compare, and every host cuts such a result anyway."""


@check("hosts.tools-shown", phase=Phase.LISTS, **_RULE)
async def tools_shown(server: Probe) -> AsyncIterator[Problem]:
    """Codex, Claude Code and Gemini CLI give their model every tool."""
    await offered(server)
    pages = (await server.listing("tools/list")).pages
    tools = [list(filter(is_for_models, as_objects(page.result.get("tools")))) for page in pages]
    for problem in _problems(lost_tools(tools, server.name), server.settings, evidence(pages[0])):
        yield problem


@watch("hosts.results-shown", **_RULE)
def results_shown(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """Codex, Claude Code and Gemini CLI show their model all the data in a tool's result."""
    tool = called_tool(exchange, target) or {"name": exchange.subject}
    require(exchange.method == "tools/call" and exchange.succeeded and exchange.legal and is_for_models(tool))
    arguments = exchange.params.get("arguments")
    losses = list(lost_data(tool, arguments, exchange.result)) if exchange.weight <= _MOST_BYTES_COMPARED else []
    # A result may be long only because it repeats a long input of ours.
    if len(written(arguments)) <= _LONGEST_ORDINARY_ARGUMENTS:
        losses += lost_length(tool, exchange.result)
    yield from _problems(losses, target.settings, Evidence())


def _problems(losses: Iterable[Loss], settings: Target, proof: Evidence) -> Iterator[Problem]:
    for loss in losses:
        if severities := minding(loss.hosts, settings):
            *others, last = (TITLES[host] for host in severities)
            who = f"{', '.join(others)} and {last}" if others else last
            yield Problem(
                subject=loss.subject,
                severity=max(severities.values(), key=SEVERITIES.index),
                message=f"a model in {who} does not see {loss.what}",
                actual=clip(loss.sample),
                hint=loss.fix,
                evidence=proof,
            )

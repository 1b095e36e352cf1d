"""Before a real model judges a server, it must show on a tool of ours that it can call one at all."""

from collections.abc import AsyncIterator

from mcp_layers.engine.layer3.endpoint import CALLS_TOOLS, NO_MODEL, control_fault
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank


@check(
    CALLS_TOOLS,
    layer="layer3",
    rank=Rank.CONNECTION,
    blames_server=False,
    needs_model=True,
    when=lambda target: bool(target.scenarios),
)
async def calls_tools(server: Probe) -> AsyncIterator[Problem]:
    """The model calls a control tool of ours, and repeats its result."""
    source = server.options.model
    if source in ("scripted", "replay"):
        raise NotApplicable(NO_MODEL if source == "scripted" else "the model is replayed, and passed this when it was recorded")
    if problem := await control_fault(server):
        yield problem

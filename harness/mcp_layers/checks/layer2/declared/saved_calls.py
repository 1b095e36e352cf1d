"""The server still gives the results that `mcp-layers snapshot --calls` saved."""

from collections.abc import AsyncIterator

from mcp_layers.engine import contracts
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank


@check("contract.same-results", phase=Phase.INVENTED, rank=Rank.CALL)
async def same_results(server: Probe) -> AsyncIterator[Problem]:
    """Each saved call gives its saved result, and sends the same requests to the server's API."""
    if not (contracts.has_saved_calls(server) or server.options.snapshot_calls):
        contracts.raise_if_saved_calls_are_lost(server)
        raise NotApplicable(f"there is no {contracts.calls_name(server)}: `mcp-layers snapshot --calls` saves one")
    from mcp_layers.engine.saved.judging import save_or_replay

    async for problem in save_or_replay(server):
        yield problem

"""The server keeps the promises that `mcp-layers snapshot` saved."""

from collections.abc import AsyncIterator

from mcp_layers.engine import contracts, review
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem
from mcp_layers.model.result import Evidence, Rank
from mcp_layers.model.settings import Severity
from mcp_layers.schema.contract import Kind, changes

_SEVERITIES: dict[Kind, Severity] = {"breaking": "error", "unclassified": "warning", "compatible": "note"}


@check("contract.kept", phase=Phase.LISTS, rank=Rank.LISTING)
async def kept(server: Probe) -> AsyncIterator[Problem]:
    """The tools, prompts and resource templates still suit the clients of the saved contract."""
    if server.options.snapshot:
        yield await contracts.snapshot(server)
        return
    name, mode = contracts.file_name(server), server.settings.contract
    old, new = contracts.saved(server), await contracts.current(server)
    section = await review.changed_tools(old, new)
    if section:
        server.facts.sections["changed"] = section
    for change in changes(old, new):
        exact = mode == "exact" and change.kind != "breaking"
        yield Problem(
            subject=change.subject,
            message=f"{'a breaking change' if change.kind == 'breaking' else 'a change'} to the contract: {change.message}",
            severity="error" if exact else _SEVERITIES[change.kind],
            hint=f"If it is meant, save {name} again with `mcp-layers snapshot`.",
            evidence=Evidence(detail=f"Compared with {name}."),
        )

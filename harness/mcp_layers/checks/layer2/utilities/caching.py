"""The caching hints of 2026-07-28. That they are there at all is judged with the shapes of results."""

from collections.abc import AsyncIterator

from mcp_layers.checks.common.lists import whole_lists
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.revisions import MODERN


@check(
    "caching.one-scope",
    phase=Phase.LISTS,
    severity="warning",
    revisions=[MODERN],
    spec="server/utilities/caching#interaction-with-pagination",
)
async def one_scope(server: Probe) -> AsyncIterator[Problem]:
    """All the pages of a list have the same `cacheScope`."""
    lists = await whole_lists(server)
    require(any(len(listing.pages) > 1 for listing in lists.values()), "each list has one page")
    for method, listing in lists.items():
        pages = {str(page.result.get("cacheScope")): page for page in listing.pages}
        if {"public", "private"} <= pages.keys():
            yield Problem(
                subject=method,
                message=f"the cacheScope of {method} is public on one page and private on another",
                hint="A shared cache may then serve a part of one user's list to another.",
                evidence=evidence(pages["public"], pages["private"]),
            )

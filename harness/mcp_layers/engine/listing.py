"""Reads one of a server's lists across all its pages."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mcp_layers.clients import limits
from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.engine.connect.diagnosis import WITHIN_LIMITS, logged_error, with_log
from mcp_layers.model.problem import Problem, show

if TYPE_CHECKING:
    from mcp_layers.engine.probe import Probe

LISTS = {
    "tools/list": "tools",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
    "prompts/list": "prompts",
}
"""The key of each list's entries."""


@dataclass
class Listing:
    entries: list[dict[str, Any]] = field(default_factory=list)
    pages: list[Exchange] = field(default_factory=list)
    problem: Problem | None = None
    """Why the list is not whole."""


def declared_lists(server: "Probe") -> list[str]:
    return [method for method in LISTS if method.partition("/")[0] in server.capabilities]


async def read_pages(server: "Probe", method: str) -> Listing:
    listing = Listing()
    declared = method in declared_lists(server)
    time_left = limits.LIST_TIMEOUTS * server.settings.timeout
    cursors: set[str] = set()
    params = None
    weight = 0
    while True:
        # A client may not ask for what is not declared, so nothing is held against a server that takes it badly.
        page = await (server.request(method, params) if declared else server.send(await server.message(method, params)))
        listing.pages.append(page)
        listing.entries += as_objects(page.result.get(LISTS[method]))
        weight += page.weight
        time_left -= page.seconds
        cursor = page.result.get("nextCursor")
        if not page.succeeded:
            listing.problem = await _refused(page, declared)
        elif isinstance(cursor, str) and cursor in cursors:
            listing.problem = _endless(page, cursor)
        elif limit := _limit_hit(listing, weight, time_left, goes_on=isinstance(cursor, str)):
            message = f"{method} does not end: its cursors lead past the limit of {limit}"
            listing.problem = Problem(check=WITHIN_LIMITS, subject=method, message=message, evidence=evidence(page))
        if listing.problem or not isinstance(cursor, str):
            return listing
        cursors.add(cursor)
        params = {"cursor": cursor}


def _limit_hit(listing: Listing, weight: int, time_left: float, *, goes_on: bool) -> str:
    hit = {
        f"{limits.LIST_ENTRIES:,} entries": len(listing.entries) > limits.LIST_ENTRIES,
        f"{limits.LIST_PAGES:,} pages": goes_on and len(listing.pages) >= limits.LIST_PAGES,
        f"{limits.LIST_BYTES // 2**20} MiB in memory": goes_on and weight > limits.LIST_BYTES,
        f"{limits.LIST_TIMEOUTS} times `timeout`": goes_on and time_left < 0,
    }
    return next((limit for limit, passed in hit.items() if passed), "")


async def _refused(page: Exchange, declared: bool) -> Problem:
    capability = page.method.partition("/")[0]
    first = "cursor" not in page.params
    if not first:
        message = f"{page.method} refuses the cursor {show(page.params['cursor'])} that the server gave"
    else:
        message = f"the server declares {capability}, but {page.method} fails"
    logged = await logged_error(page) if declared else ""
    return Problem(
        subject=page.method,
        message=message,
        # Many servers without templates have no handler for their list, so clients go on without it.
        severity="note" if (page.method, page.code) == ("resources/templates/list", -32601) and first else None,
        expected="a list",
        actual=with_log(page.summary, logged),
        hint=f"Answer {page.method}, with an empty list if need be, or do not declare {capability}." * (page.code == -32601),
        evidence=evidence(page),
    )


def _endless(page: Exchange, cursor: str) -> Problem:
    return Problem(
        subject=page.method,
        message=f"{page.method} never ends: it gives the cursor {show(cursor)} again",
        expected="no nextCursor on the last page",
        actual=f'"nextCursor": {show(cursor)}',
        hint="Leave nextCursor out on the last page. An empty string is a cursor like any other.",
        evidence=evidence(page),
    )

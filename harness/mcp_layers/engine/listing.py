"""Reads one of a server's lists across all its pages."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.clients import limits
from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.engine.connect.diagnosis import WITHIN_LIMITS, logged_error, with_log
from mcp_layers.model.problem import Problem, show


@dataclass
class Listing:
    entries: list[dict[str, Any]] = field(default_factory=list)
    pages: list[Exchange] = field(default_factory=list)
    problem: Problem | None = None
    """Why the list is not whole."""


async def read_pages(
    fetch: Callable[[dict[str, Any] | None], Awaitable[Exchange]], method: str, timeout: float, *, declared: bool
) -> Listing:
    listing = Listing()
    time_left = limits.LIST_TIMEOUTS * timeout
    cursors: set[str] = set()
    params = None
    weight = 0
    while True:
        page = await fetch(params)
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
        hint=f"Answer {page.method}, with an empty list if need be, or do not declare {capability}."
        if page.code == -32601
        else "",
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

"""Lists can be read to their end, cursors are stable, and pages do not overlap."""

from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import replace

from mcp_layers.checks.common.lists import whole_lists
from mcp_layers.checks.common.refusals import unless_refused
from mcp_layers.clients.base import LISTS
from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL

_KEYS = {"tools/list": "name", "prompts/list": "name", "resources/list": "uri", "resources/templates/list": "uriTemplate"}


def _keys(page: Exchange) -> list[str]:
    return [str(entry.get(_KEYS[page.method])) for entry in as_objects(page.result.get(LISTS[page.method]))]


@check("lists.served", phase=Phase.CONNECT, rank=Rank.LISTING, revisions=ALL, spec="server/utilities/pagination")
async def lists_served(server: Probe) -> AsyncIterator[Problem]:
    """Each list that the server declares can be read to its last page."""
    declared = server.declared_lists
    if not declared:
        raise NotApplicable("the server declares no tools, resources or prompts")
    for method in declared:
        if problem := (await server.listing(method)).problem:
            yield problem


@check("pagination.no-repeats", phase=Phase.LISTS, severity="warning", spec="server/utilities/pagination#pagination-model")
async def no_repeats(server: Probe) -> AsyncIterator[Problem]:
    """No resource, template or prompt is listed twice."""
    lists = {method: listing for method, listing in (await whole_lists(server)).items() if method != "tools/list"}
    require(any(listing.entries for listing in lists.values()), "the server lists no resources or prompts")
    for method, listing in lists.items():
        counts = Counter(key for page in listing.pages for key in _keys(page))
        if repeated := [key for key, count in counts.items() if count > 1]:
            yield Problem(
                subject=method,
                message=f"{method} repeats entries" + (" across its pages" if len(listing.pages) > 1 else ""),
                actual=", ".join(repeated[:20]),
                evidence=evidence(*[page for page in listing.pages if repeated[0] in _keys(page)][:2]),
            )


@check(
    "pagination.cursors-stable",
    phase=Phase.LISTS,
    severity="warning",
    spec="server/utilities/pagination#implementation-guidelines",
)
async def cursors_stable(server: Probe) -> AsyncIterator[Problem]:
    """A cursor gives the same page when it is used again."""
    seconds = [listing.pages[1] for listing in (await whole_lists(server)).values() if len(listing.pages) > 1]
    if not seconds:
        raise NotApplicable("each list has one page")
    for page in seconds:
        again = await server.request(page.method, {"cursor": page.params["cursor"]})
        if _keys(again) != _keys(page):
            yield Problem(
                subject=page.method,
                message=f"a cursor of {page.method} {'gives another page' if again.succeeded else 'is refused'} the second time",
                expected=show(_keys(page)),
                actual=show(_keys(again)) if again.succeeded else again.summary,
                hint="A client uses a cursor again when it retries, or when its copy of the page is stale.",
                evidence=evidence(page, again),
            )


@check(
    "pagination.bad-cursor-refused", phase=Phase.ILLEGAL, severity="warning", spec="server/utilities/pagination#error-handling"
)
async def bad_cursor_refused(server: Probe) -> AsyncIterator[Problem]:
    """A cursor that the server never gave gets the error -32602."""
    method, listing = max((await whole_lists(server)).items(), key=lambda entry: len(entry[1].pages))
    async with server.throwaway() as client:
        page = await client.send(await client.message(method, {"cursor": "no such cursor"}))
    for problem in unless_refused(page, "an invalid cursor", -32602, "A client with a stale cursor starts again unawares."):
        # A server that gives no cursors is never sent one.
        yield problem if len(listing.pages) > 1 else replace(problem, severity="note", hint="")

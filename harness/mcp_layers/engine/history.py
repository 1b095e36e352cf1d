"""What the items have done to a target's server: which tools a test has exercised, and which items a failure may rest on."""

from collections.abc import Iterator
from contextlib import contextmanager

from mcp_layers.clients.exchange import Exchange, as_objects
from mcp_layers.engine.request import has_content
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.user_code import TEST_PASSES
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Item

_MEET_STATE = ("tools/call", "resources/read", "prompts/get")


class History:
    def __init__(self, run: TargetRun) -> None:
        self._permissions = run.permissions
        self._items: dict[str, None] = {}
        """In the order in which they ran."""
        self._tests: set[str] = set()
        self._readers: set[str] = set()
        self._writers: set[str] = set()
        self._users_of_the_copy: set[str] = set()
        run.traffic.taps.append(self._note)
        run.copy_taps.append(lambda copy: copy.traffic.taps.append(lambda exchange: self._users_of_the_copy.add(exchange.item)))

    def begin(self, item: Item) -> None:
        self._items[item.id] = None
        if item.check == TEST_PASSES:
            self._tests.add(item.id)

    def stands_apart(self, id: str) -> None:
        """This test shares nothing with the others."""
        self._tests.discard(id)

    def _note(self, exchange: Exchange) -> None:
        if exchange.method in _MEET_STATE:
            self._readers.add(exchange.item)
        if exchange.method == "tools/call" and self._permissions.may_leave_traces(exchange.subject):
            self._writers.add(exchange.item)

    def before(self, id: str) -> list[str]:
        """Return the earlier items that may have made the state which this one has met."""
        if id not in self._tests | self._readers | self._users_of_the_copy or id not in self._items:
            return []
        # Tests also share variables, files and back ends, of which we see nothing.
        causes = self._writers | self._tests if id in self._tests else self._writers
        if id in self._users_of_the_copy:
            causes = causes | self._users_of_the_copy
        items = list(self._items)
        return [earlier for earlier in items[: items.index(id)] if earlier in causes]


@contextmanager
def requests_left_unanswered(run: TargetRun) -> Iterator[list[str]]:
    """At the end, the list has the titles of the calls, reads and prompts that were sent meanwhile and have had no reply."""
    sent: list[Exchange] = []
    titles: list[str] = []
    run.traffic.taps.append(sent.append)
    try:
        yield titles
    finally:
        run.traffic.taps.remove(sent.append)
        titles += (one.title for one in sent if one.method in _MEET_STATE and not one.response and one.status in (None, 200))


@contextmanager
def tools_that_work(run: TargetRun) -> Iterator[list[str]]:
    """At the end, the list has the tools that have given a result without `isError` meanwhile."""
    sent: dict[str, list[Exchange]] = {"tools/call": [], "tools/list": []}
    working: list[str] = []

    def note(exchange: Exchange) -> None:
        if exchange.method in sent:
            sent[exchange.method].append(exchange)

    run.traffic.taps.append(note)
    try:
        yield working
    finally:
        run.traffic.taps.remove(note)
        # In a run of tests alone, only their client has listed the tools.
        if "offered" not in run.facts.tools and (pages := sent["tools/list"]) and "nextCursor" not in pages[-1].result:
            run.facts.used("offered", *(str(tool.get("name")) for page in pages for tool in as_objects(page.result.get("tools"))))
        offered = run.facts.tools.get("offered")
        if calls := [call for call in sent["tools/call"] if not offered or call.subject in offered]:
            run.facts.used("called", *(call.subject for call in calls))
        finished = (call for call in calls if has_content(call))
        working += (call.subject for call in finished if not Reply.of(call.reply, run.settings.error_pattern).is_error)

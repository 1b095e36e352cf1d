"""Makes the calls of an exploration, remembers them, and can go back to a clean state and play some of them again."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from random import Random

from mcp_layers.clients.exchange import Refusal
from mcp_layers.clients.raw.session import asking_for_progress
from mcp_layers.engine.explore.candidates import Candidates
from mcp_layers.engine.explore.invented_ids import ONLY_SMALL_IDS
from mcp_layers.engine.explore.paths import Paths
from mcp_layers.engine.explore.pool import Pool
from mcp_layers.engine.explore.steps import NEW, Step, Value, Values, example_arguments, request_for, with_all_they_need
from mcp_layers.engine.explore.tools import Slot, Tool, tools_of, with_nobodys_ids
from mcp_layers.engine.explore.words import Role
from mcp_layers.engine.probe import Probe, Tools
from mcp_layers.engine.request import Request
from mcp_layers.engine.sandbox.second_copy import SecondCopy
from mcp_layers.engine.turned_away import NotWelcome, unasked
from mcp_layers.model.problem import Blocked, Found, NotApplicable, Problem
from mcp_layers.model.reply import Reply
from mcp_layers.schema.arguments import Case

PATIENCE = 3
"""Seconds for one call."""
_MOST_DEATHS = 6
_MOST_BYTES = 64 * 2**20
_SYLLABLES = [first + second for first in "bdgklmnprvz" for second in "aiou"]


class OutOfReach(NotApplicable):
    """No more calls can be made for now, of any tool."""


@contextmanager
def passing_over_refusals() -> Iterator[None]:
    """Go on after a call that cannot be made, unless no call can."""
    try:
        yield
    except OutOfReach:
        raise
    except NotApplicable:
        pass


class Explorer:
    def __init__(self, server: Probe, tools: Tools, copy: SecondCopy | None = None) -> None:
        """`server` is the copy's probe, if there is a copy."""
        self.server, self.copy = server, copy
        self.tools = tools_of(tools)
        self.random = Random(server.options.seed)
        self.pool = Pool()
        descriptions = (tool.description for tool in list(self.tools.values())[:100])
        self.paths = Paths(server, descriptions)
        self.candidates = Candidates(self.pool, self.paths, server.permissions, in_sandbox=copy is not None)
        self.history: list[Step] = []
        """Every call so far."""
        self.since_reset: list[Step] = []
        self.casualties: list[tuple[Step, list[Step]]] = []
        """Each call that the server did not survive and that nobody has looked into, with the calls before it."""
        self.left_alone: dict[str, str] = {}
        """The tools that are not called any more, each with the reason."""
        self.deadline = float("inf")
        self.stopped = ""
        """Why no more calls are made at all."""
        self.made_by: dict[str, Step] = {}
        """For each new word, the call that first had it."""
        self._results: dict[str, Reply] = {}
        self._counts: Counter[str] = Counter()
        self._planted: dict[tuple[str, str], Path] = {}
        self._deaths = self._weight = 0
        self.is_confirming = False
        """While a finding is being confirmed, a death is expected and a time-out is not held against a tool."""
        self._by_tool: dict[str, list[Step]] = defaultdict(list)

    @property
    def patience(self) -> float:
        return min(self.server.settings.timeout, PATIENCE)

    def new_word(self) -> str:
        while True:
            word = "test" + "".join(self.random.choices(_SYLLABLES, k=3))
            if word not in self.made_by:
                return word

    def plan(self, tool: Tool, values: Values, slots: list[Slot], case: Case | None = None) -> Step:
        """Return a call that has not been made yet, with new words in the values that ask for one."""
        minted = {place: self._minted(value) for place, value in values.items()}
        stem = re.sub(r"\W|^(?=\d)", "_", tool.name[:60], flags=re.ASCII)
        self._counts[stem] += 1
        request = replace(request_for(tool.name, f"{stem}_{self._counts[stem]}", minted), case=case)
        needs = list(dict.fromkeys(value.source for value in minted.values() if value.source))
        step = Step(tool, request, minted, slots, needs)
        for word in step.new_words:
            self.made_by.setdefault(word, step)
        return step

    def _minted(self, value: Value) -> Value:
        if not value.template:
            return value
        word = self.new_word()
        return replace(value, value=value.template.replace(NEW, word), word=word)

    async def call(self, tool: Tool, values: Values, slots: list[Slot], case: Case | None = None) -> Step:
        return await self.play(self.plan(tool, values, slots, case))

    async def play(self, planned: Step) -> Step:
        """Make a call, after those that it needs and that this state of the server has not had.

        Raise NotApplicable if it cannot be made. A death is not raised: the step has it as its fault.
        """
        for needed in with_all_they_need(planned.needs):
            if needed.name not in self._results:
                await self._send(needed)
        return await self._send(planned)

    async def play_all(self, steps: Iterable[Step]) -> None:
        """Play those that this state has not had, and pass over any that cannot be played."""
        for step in steps:
            with passing_over_refusals():
                if step.name not in self._results:
                    await self.play(step)

    async def _send(self, planned: Step) -> Step:
        self._require_room(planned.tool)
        if self.server.permissions.may_write_for_real(planned.tool.name) and _has_a_small_invented_id(planned):
            raise NotApplicable(f"{planned.tool.name} {ONLY_SMALL_IDS}")
        try:
            request = planned.request.filled(self._results)
        except (Blocked, Found):
            raise NotApplicable(f"a value that {planned.tool.name} needs has not come") from None
        was_played = planned.sent or planned.fault
        step = Step(planned.tool, planned.request, planned.values, planned.slots, planned.needs) if was_played else planned
        began = time.monotonic()
        await self._exchange(step, request)
        step.upstream = self.copy.stand_in.since(began) if self.copy else []
        step.number = len(self.history)
        for kept in (self.history, self.since_reset, self._by_tool[step.tool.name]):
            kept.append(step)
        if step.fault:
            await self._after_a_death(step, step.fault)
        elif step.timed_out and not self.is_confirming:
            self.left_alone[step.tool.name] = f"it did not answer within {self.patience:g} s"
        elif step.worked:
            # Outside the sandbox, what we take for the id of a new thing may be deleted. A name has to say that it is new.
            if self.copy and step.tool.role is Role.UNKNOWN:
                step.tool.role = step.suggested_role
            self._results[step.name] = step.reply
        return step

    async def _after_a_death(self, step: Step, fault: Problem) -> None:
        self._results = {}  # What the server held in its memory is gone.
        if not self.is_confirming:
            self.casualties.append((step, self.since_reset[:-1]))
            self._deaths += 1
            self.left_alone[step.tool.name] = fault.message
            await self.reset()

    async def _exchange(self, step: Step, request: Request) -> None:
        server = self.server
        try:
            # A death on the copy must not use up the deaths that a run puts up with.
            with unasked(), server.on_purpose() if self.copy or self.is_confirming else nullcontext():
                sent = await server.play(replace(request, timeout=self.patience), may_time_out=True, meta=asking_for_progress())
        except Found as found:
            step.fault = found.problem
            return
        except Blocked as reason:
            self.stopped = str(reason)
            raise OutOfReach(self.stopped) from None
        except NotWelcome as refusal:
            self.left_alone[step.tool.name] = f"it was refused with HTTP {refusal.exchange.status}"
            if refusal.exchange.refusal is Refusal.RATE_LIMIT:
                self.stopped = "the server's rate limit was reached"
            raise
        step.sent = replace(sent, request=request)
        if step.hides_a_failure:
            step.quotes_a_file = self.paths.is_quoted(step.reply, step.arguments)
        self._weight += sent.exchange.weight

    def _require_room(self, tool: Tool) -> None:
        if self._weight > _MOST_BYTES:
            self.stopped = f"the results came to more than {_MOST_BYTES >> 20} MiB"
        if self.stopped:
            raise OutOfReach(self.stopped)
        if time.monotonic() > self.deadline:
            raise OutOfReach("the time was up")
        if self.copy and tool.may_end_the_server:
            self.left_alone[tool.name] = "it was not called, because its name says that it may end the server"
            raise NotApplicable(self.left_alone[tool.name])
        if self.is_confirming:
            return
        if self._deaths >= _MOST_DEATHS:
            raise OutOfReach(f"{_MOST_DEATHS} calls had got no usable response")
        if tool.name in self.left_alone:
            raise NotApplicable(self.left_alone[tool.name])

    async def reset(self, *, to_confirm: bool = False) -> None:
        """Go back to a clean state. A server outside the sandbox has none, so there we only begin a new list of calls."""
        self.since_reset, self.is_confirming = [], to_confirm
        if self.copy:
            await self.copy.reset()
            self._results = {}

    def planted(self, contents: str, suffix: str) -> Path:
        """Return a folder outside the server's, with a file `outside` under this suffix, or under each usual one for none."""
        assert self.copy
        if (contents, suffix) not in self._planted:
            self._planted[contents, suffix] = folder = self.copy.plant(f"outside{suffix}", contents).parent
            for usual in () if suffix else (".md", ".txt", ".json"):
                (folder / f"outside{usual}").write_text(contents, "utf-8")
        return self._planted[contents, suffix]

    def history_of(self, tool: Tool) -> list[Step]:
        return self._by_tool[tool.name]


def _has_a_small_invented_id(step: Step) -> bool:
    invented = example_arguments({place: value for place, value in step.values.items() if not value.source})
    return bool(with_nobodys_ids(invented) != invented)


def writes_among(steps: Iterable[Step]) -> list[Step]:
    return [step for step in steps if step.worked and step.tool.role is not Role.READS]

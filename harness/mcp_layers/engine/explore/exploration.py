"""The course of an exploration: a working call for each tool, then for each argument and value, and then the edge cases."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import chain, zip_longest
from typing import Any

from mcp_layers.engine.connect.diagnosis import WITHIN_LIMITS
from mcp_layers.engine.explore.explorer import Explorer, OutOfReach, passing_over_refusals, writes_among
from mcp_layers.engine.explore.search import Search
from mcp_layers.engine.explore.seeds import sow
from mcp_layers.engine.explore.steps import A_NEW_WORD, NEW_WORDS, Step, Value, Values, example_arguments
from mcp_layers.engine.explore.survey import free_tools, survey
from mcp_layers.engine.explore.tools import NOBODYS_ID, Slot, Tool
from mcp_layers.engine.explore.words import Role
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sandbox.second_copy import second_copy
from mcp_layers.engine.view import per_target
from mcp_layers.model.problem import Found, NotApplicable, require
from mcp_layers.schema.arguments import argument_cases

_ROUNDS = 4
_TRIES = 6
"""For one tool in one round. An optional argument or a value gets half as many."""
_MOST_CHOICES = 12
_SECONDS = 60
_QUICK_SECONDS = 1
_ORDER = {Role.CREATES: 1, Role.READS: 2, Role.UNKNOWN: 3, Role.UPDATES: 4, Role.MOVES: 5, Role.DELETES: 6}


class Exploration:
    def __init__(self, explorer: Explorer) -> None:
        self.explorer = explorer
        self.working: dict[str, Step] = {}
        """For each tool that has given a result, its plainest call that did."""
        self.steps: list[Step] = []
        """All its calls, in order. Those that the relations make later are not among them."""
        self.ended_early = ""
        """Why it could not try all that it meant to."""
        self.seconds_confirming = 0.0
        self._searches: dict[str, list[Search]] = {}
        self._ground: list[Step] = []
        self._is_on_the_ground = False
        self._by_noun: dict[str, list[Tool]] = defaultdict(list)
        for tool in explorer.tools.values():
            for noun in tool.nouns:
                self._by_noun[noun].append(tool)
        examples = explorer.server.options.examples
        self._tries = _TRIES + examples // 10
        self.seconds = _SECONDS + examples
        """The deadline behind the limits on calls. Each relation has half as long again."""

    async def run(self) -> None:
        explorer = self.explorer
        explorer.deadline = time.monotonic() + self.seconds
        tools = sorted(explorer.tools.values(), key=_position)
        keeping, using_up = [one for one in tools if not one.uses_things_up], [one for one in tools if one.uses_things_up]
        try:
            await explorer.reset()
            self.working |= await sow(explorer)
            await self._reach(keeping, _ROUNDS)
            await self._create_more(keeping)
            self._ground = writes_among(explorer.history)
            await self._vary(keeping, share=0.5)
            late = [tool for tool in keeping if tool.name not in self.working]
            await self._reach(late, 1)
            await self._vary(late, share=0.2)
            await self._reach(using_up, _ROUNDS)
            await self._vary(using_up, share=0.3)
            for tool in tools:
                await self._try_the_edges(tool)
        except OutOfReach as reason:
            self.ended_early = str(reason)
        self.steps = list(explorer.history)
        later = [step for step in writes_among(self.steps) if step not in self._ground and _may_spoil(step.tool)]
        self._is_on_the_ground = not later and len(explorer.since_reset) == len(self.steps)

    async def return_to_the_ground(self) -> None:
        """Bring back the state in which the working calls were found, which deletions and edge cases have spoilt since."""
        explorer = self.explorer
        explorer.deadline = time.monotonic() + self.seconds / 2
        if explorer.is_confirming or not self._is_on_the_ground:
            await explorer.reset()
            await explorer.play_all(self._ground)
            self._is_on_the_ground = True

    # The stages

    async def _reach(self, tools: list[Tool], rounds: int) -> None:
        explorer = self.explorer
        halfway = (time.monotonic() + explorer.deadline) / 2
        for number in range(rounds):
            if number and time.monotonic() > halfway:
                self.ended_early = "the time was up"
                return
            before = len(explorer.history)
            for tool in tools:
                with passing_over_refusals():
                    await self._reach_one(tool, number)
            news = writes_among(explorer.history[before:])
            if not news and all(tool.name in self.working for tool in tools) and number:
                break
            # What has been written shows in the lists, from which the next round takes its values.
            for tool in tools if news else ():
                if tool.role is Role.READS and tool.name in self.working:
                    with passing_over_refusals():
                        await self._read_again(tool)

    async def _reach_one(self, tool: Tool, number: int) -> None:
        known = self.working.get(tool.name)
        if not tool.variants or (known and not _could_be_better(known)):
            return
        searches = self._searches.setdefault(tool.name, [Search(self.explorer, tool, slots) for slots in tool.variants])
        search = searches[number % len(searches)]
        if number < 2:
            await self._make_something_for(tool)
        search.start_afresh()
        found = await search.run(2 if known else self._tries, accept_hollow=tool.role is not Role.READS)
        if found and found.worked and (not known or _worth(found) > _worth(known)):
            self.working[tool.name] = found

    async def _read_again(self, tool: Tool) -> None:
        again = await self.explorer.call(tool, self.working[tool.name].values, self.working[tool.name].slots)
        if again.worked:
            self.explorer.pool.learn(again)
            if _worth(again) > _worth(self.working[tool.name]):
                self.working[tool.name] = again

    async def _create_more(self, tools: list[Tool]) -> None:
        """A list of one thing has no second page, and no order."""
        for tool in tools:
            working = self.working.get(tool.name)
            if working and tool.role is Role.CREATES and working.new_words and not working.upstream:
                with passing_over_refusals():
                    await self.explorer.call(tool, working.values, working.slots)

    async def _make_something_for(self, tool: Tool) -> None:
        """A tool that deletes gets a thing of its own, so that the others keep theirs."""
        for creator in self.creators_for(tool)[:1] if tool.uses_things_up else ():
            made = await self.explorer.call(creator.tool, creator.values, creator.slots)
            if made.worked:
                self.explorer.pool.learn(made)

    async def _vary(self, tools: list[Tool], share: float) -> None:
        """The tools take turns at their goals, within this share of the time that is left."""
        explorer = self.explorer
        deadline = time.monotonic() + share * (explorer.deadline - time.monotonic())
        reached = [tool for tool in tools if tool.name in self.working]
        goals = [[(tool, slots, *goal) for slots in tool.variants for goal in goals_of(slots)] for tool in reached]
        calls: Counter[Tool] = Counter()
        for tool, slots, slot, choice in filter(None, chain.from_iterable(zip_longest(*goals))):
            own = explorer.history_of(tool)
            if time.monotonic() > deadline:
                self.ended_early = "the time was up"
                return
            if calls[tool] < 5 * self._tries and not any(step.worked and reaches(step, slot, choice) for step in own):
                before = len(own)
                with passing_over_refusals():
                    await self._reach_goal(tool, slots, slot, choice)
                calls[tool] += len(own) - before

    async def _reach_goal(self, tool: Tool, slots: list[Slot], slot: Slot, choice: Value | None) -> None:
        working = self.working[tool.name]
        await self._make_something_for(tool)
        keeps_its_values = slots is working.slots and not tool.uses_things_up
        search = Search(self.explorer, tool, slots, working.values if keeps_its_values else None)
        search.give(slot, choice)
        await search.run(self._tries // 2)

    async def _try_the_edges(self, tool: Tool) -> None:
        """Send the cases that the schema gives, with real values where the tool needs them to get past its first line."""
        working, explorer = self.working.get(tool.name), self.explorer
        slots = working.slots if working else []
        unknown = _with_unknown_names(working) if working else {}
        if working and unknown != working.values and tool.admits(example_arguments(unknown)):
            with passing_over_refusals():
                await explorer.call(tool, unknown, slots)
        # Outside the sandbox, the survey has sent these.
        for case in argument_cases(tool.schema)[1:] if explorer.copy else ():
            values = with_real_values(case.arguments, working, but=case.field)
            if any(step.arguments == example_arguments(values) for step in explorer.history_of(tool)):
                values = with_real_values(case.arguments, None)
            with passing_over_refusals():
                await explorer.call(tool, values, slots, case)

    # What it has found

    def creators_for(self, tool: Tool) -> list[Step]:
        """Return the working calls that create what this tool is about, the closest first."""
        related = dict.fromkeys(other.name for noun in sorted(tool.nouns) for other in self._by_noun[noun][:20])
        found = [self.working[name] for name in related if name in self.working and name != tool.name]
        creators = [step for step in found if step.tool.role is Role.CREATES and step.new_words]
        return sorted(creators, key=lambda step: len(step.tool.nouns ^ tool.nouns))

    def readers_for(self, creator: Tool) -> list[Step]:
        """Return the working calls of the tools that have shown what this one creates, or whose names say that they should."""
        named = [
            other.name for noun in sorted(creator.nouns) for other in self._by_noun[noun][:20] if other.nouns == creator.nouns
        ]
        names = dict.fromkeys([*named, *self._shown_by[creator.name]])
        return [self.working[name] for name in names if name in self.working and self.working[name].tool.role is Role.READS]

    def creators_shown_by(self, reader: Tool) -> list[Step]:
        names = [name for name, readers in self._shown_by.items() if reader.name in readers and name in self.working]
        return [self.working[name] for name in names if self.working[name].tool.role is Role.CREATES]

    @cached_property
    def _shown_by(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = defaultdict(list)
        for step in self.steps:
            for word in NEW_WORDS.findall(step.text.lower()) if step.worked and step.tool.role is Role.READS else ():
                maker = self.explorer.made_by.get(word)
                if maker and step.tool.name not in found[maker.tool.name]:
                    found[maker.tool.name].append(step.tool.name)
        return found

    @cached_property
    def quick_reads(self) -> list[Step]:
        """The working calls that only read and take no time, those with the fewest arguments first."""
        reads = [step for step in self.working.values() if step.tool.role is Role.READS and not step.upstream]
        return sorted(
            (step for step in reads if step.sent and step.sent.seconds < _QUICK_SECONDS), key=lambda step: len(step.values)
        )

    def steps_of(self, tool: Tool) -> list[Step]:
        return [step for step in self.explorer.history_of(tool) if step.number < len(self.steps)]

    def unreached(self, tool: Tool) -> list[str]:
        """Return the optional arguments and the `enum` values that no working call has had."""
        own = [step for step in self.steps_of(tool) if step.worked]
        missed = [
            f"{slot.label} = {choice.value}" if choice and slot.form.type != "boolean" else slot.label
            for slots in tool.variants
            for slot, choice in goals_of(slots)
            if not any(reaches(step, slot, choice) for step in own)
        ]
        return list(dict.fromkeys(missed))


@per_target
async def exploration(server: Probe) -> Exploration:
    """It is made once: on the copy in the sandbox, or else with the tools that are safe to call. Raise NotApplicable."""
    has_tools = "tools" in server.capabilities and await server.tools()
    if has_tools:
        cut_short = (await server.listing("tools/list")).problem
        require(not (cut_short and cut_short.check == WITHIN_LIMITS), "its list of tools is beyond the limit")
    copy = await second_copy(server) if has_tools else None
    explored = copy.server if copy else server
    explorer = Explorer(explored, await free_tools(explored), copy)
    if not copy:
        surveyed = await survey(server)
        explorer.left_alone |= surveyed.given_up
        explorer.stopped = "the server's rate limit was reached" if surveyed.is_rate_limited else ""
    made = Exploration(explorer)
    await made.run()
    return made


async def try_for_one_result(server: Probe) -> None:
    """Give the real server's read-only tools real values, such as the folder that it serves, until one of them works."""
    given_up = (await survey(server)).given_up
    readers = {
        name: tool
        for name, tool in (await free_tools(server)).items()
        if server.permissions.may_feed(name) and name not in given_up
    }
    explorer = Explorer(server, readers)
    with suppress(NotApplicable):
        for tool in sorted((tool for tool in explorer.tools.values() if tool.variants), key=_position)[:_ROUNDS]:
            found = await Search(explorer, tool, tool.variants[0]).run(_TRIES)
            if found and found.fault:
                raise Found(found.fault)
            if found and found.worked:
                return


def goals_of(slots: list[Slot]) -> list[tuple[Slot, Value | None]]:
    """Return each optional argument, and each value of an `enum`. A boolean is to be given what it does not have by default."""
    goals: list[tuple[Slot, Value | None]] = []
    for slot in slots:
        if slot.form.type == "boolean" and len(slot.choices) == 2:
            goals.append((slot, Value(not slot.sample)))
        elif slot.choices:
            goals += [(slot, Value(choice)) for choice in slot.choices[:_MOST_CHOICES]]
        elif slot.options:
            goals.append((slot, None))
    # A cursor comes from the call with a limit.
    return sorted(goals, key=lambda goal: goal[0].is_text)


def reaches(step: Step, slot: Slot, choice: Value | None) -> bool:
    given: Any = step.arguments
    for key in slot.place:
        try:
            given = given[key]
        except (LookupError, TypeError):
            return False
    return choice is None or given == choice.value


def with_real_values(arguments: dict[str, Any], working: Step | None, but: str = "") -> Values:
    """Return these arguments, with those of a working call in place of each that has to name something that exists."""
    real = {place[0] for place, value in working.values.items() if value.is_real} - {but} if working else set()
    kept = {place: value for place, value in working.values.items() if place[0] in real} if working else {}
    return {(name,): Value(value) for name, value in arguments.items() if name not in real} | kept


def _names_something(value: Value) -> bool:
    return value.is_real or (isinstance(value.value, str) and not value.word)


def _with_unknown_names(working: Step) -> Values:
    free = {slot.place for slot in working.slots if not slot.choices and not slot.form.each("format")}

    def unknown(value: Value) -> Value:
        return A_NEW_WORD if isinstance(value.value, str) else Value(NOBODYS_ID)

    return {
        place: unknown(value) if place in free and _names_something(value) else value for place, value in working.values.items()
    }


def _may_spoil(tool: Tool) -> bool:
    """A start is dear, so none is spent on undoing a tool that seems only to calculate, such as `add` with two numbers."""
    takes_text = any(slot.is_text for slots in tool.variants for slot in slots)
    return tool.role is not Role.UNKNOWN and (tool.role is not Role.CREATES or takes_text)


def _position(tool: Tool) -> tuple[int, int]:
    """Lists come first, since they cost nothing and tell what is there. Deletions come last."""
    required = sum(not slot.options for slot in tool.variants[0]) if tool.variants else 0
    return 0 if tool.role is Role.READS and not required else _ORDER[tool.role], required


def _could_be_better(step: Step) -> bool:
    """A search that finds nothing is a hollow success, and so is the deletion of a thing that was never there."""
    if step.request.declared:
        return True
    looks_for_something = step.tool.role in (Role.READS, Role.DELETES) and bool(step.values)
    return looks_for_something and (step.is_hollow or bool(step.new_words)) and not step.met_a_made_up_reply


def _worth(step: Step) -> tuple[bool, bool, int]:
    return not step.is_hollow, not step.request.declared, sum(value.is_real for value in step.values.values())

"""Chooses the few calls of an exploration that are worth saving, and puts a read after each write."""

import json
import re
from dataclasses import replace

from mcp_layers.engine.explore.entries import holds_nothing
from mcp_layers.engine.explore.exploration import Exploration, goals_of, reaches
from mcp_layers.engine.explore.explorer import writes_among
from mcp_layers.engine.explore.steps import NEW_WORDS, Step, Value, with_all_they_need
from mcp_layers.engine.explore.tools import Tool
from mcp_layers.engine.explore.words import Role
from mcp_layers.engine.saved.aiming import aimed_at
from mcp_layers.engine.saved.file import SavedCall, Sequence
from mcp_layers.engine.saved.harder_cases import HarderCases
from mcp_layers.engine.saved.outcomes import Places
from mcp_layers.engine.saved.stage import Play, Stage
from mcp_layers.engine.saved.times import Times
from mcp_layers.model.reply import written

Goal = tuple[str, str]
"""A tool, and something that a saved call of it should show."""

_KINDS_OF_RESULT = 4
"""Of each tool, so many differently worded results are saved, and as many refusals."""
_READS_TRIED = 6
_LONGEST_ARGUMENTS = 600
_SLOW_SECONDS = 1.5
_NAMES_AND_NUMBERS = re.compile(rf"{NEW_WORDS.pattern}|[\w./-]*[\d/][\w./-]*")


def goals_met(step: Step) -> set[Goal]:
    name = step.tool.name
    if not step.worked:
        return {(name, "a refusal")}
    goals = (goal for slots in step.tool.variants for goal in goals_of(slots))
    met = {(name, f"{slot.label} = {choice and choice.value}") for slot, choice in goals if reaches(step, slot, choice)}
    return {(name, "a result"), *met}


def goals_met_in(play: Play, explored: Exploration) -> set[Goal]:
    tools, sent = explored.explorer.tools, [played.sent for played in play.played.values()]
    steps = [Step(tools[one.tool], one.request, {}, [], [], one) for one in sent if one.tool in tools]
    return {goal for step in steps for goal in goals_met(step)}


class Chooser:
    def __init__(self, explored: Exploration, stage: Stage) -> None:
        self._explored, self._stage = explored, stage
        self._places = Places(explored.explorer.server)
        first_plays = {step.name: step for step in reversed(explored.steps)}
        self._steps = [step for step in explored.steps if first_plays[step.name] is step and self._may_save(step)]
        self.state_outlasts_a_start = False
        """Without the sandbox, the server has kept what the exploration did."""

    async def sequence(self, met: set[Goal]) -> Sequence:
        """Return calls, still without their results, for the goals that are not among those."""
        steps = await self._that_work_again(self._worth_saving(met))
        return self._sequence_of(_without_repeats(await self._with_reads(steps)) if steps else [])

    async def harder_sequence(self, met: set[Goal]) -> Sequence:
        """Return the harder cases of the tools that have none of those goals."""
        plain: dict[Goal, Step] = {}
        working, known_tools = self._explored.working, {tool for tool, _ in met}
        for step in [*working.values(), *self._steps]:
            # A call to an API is worth varying even if it is declared, since its request shows what became of the values.
            is_invented = step.values and not step.request.case and (step.upstream or not step.request.declared)
            # A tool that has never worked may do so in the state that these calls bring about.
            is_best = step.worked or step.tool.name not in working
            if step.tool.name not in known_tools and is_invented and is_best and _is_quick(step):
                plain = dict.fromkeys(sorted(goals_met(step)), step) | plain
        cases = HarderCases(
            self._explored, sorted(set(plain.values()), key=lambda step: (step not in working.values(), step.number))
        )
        steps = with_all_they_need(filter(_can_be_saved, await cases.steps()))
        return self._sequence_of(_without_repeats(await self._with_reads(steps, after_each=False)) if steps else [])

    def _may_save(self, step: Step) -> bool:
        return _can_be_saved(step) and not self._gives_real_data_away(step)

    def _gives_real_data_away(self, step: Step) -> bool:
        """The file gets committed, and a server that we did not start may hold real data."""
        settings = self._stage.server.settings
        if settings.launched:
            return False
        harmless = [".", *(value for call in settings.calls for value in call.arguments.values())]
        values = (value for one in with_all_they_need([step]) for value in one.values.values())
        return any(_is_spelt_from_a_result(value) and value.value not in harmless for value in values)

    def _worth_saving(self, met: set[Goal]) -> list[Step]:
        met, known_tools = set(met), {tool for tool, _ in met}
        chosen: list[Step] = []
        plainest = [step for step in self._explored.working.values() if self._may_save(step)]
        # A refusal by the tool's own code says more than one by the schema.
        others = sorted(self._steps, key=lambda step: (not step.tool.admits(step.arguments), step.is_hollow))
        for step in [*plainest, *others]:
            if goals_met(step) - met:
                chosen.append(step)
                met |= goals_met(step)
        for tool in self._explored.explorer.tools.values():
            if tool.name not in known_tools:
                chosen += self._other_kinds(tool, [step for step in chosen if step.tool is tool])
        return _in_order(chosen)

    def _other_kinds(self, tool: Tool, chosen: list[Step]) -> list[Step]:
        """Other words in a result come from other lines of the tool."""
        kinds = {_wording(step): step for step in chosen}
        own = [step for step in self._steps if step.tool is tool and tool.admits(step.arguments)]
        for step in own:
            if _is_quick(step) and sum(other.worked == step.worked for other in kinds.values()) < _KINDS_OF_RESULT:
                kinds.setdefault(_wording(step), step)
        # A list of one thing has no order, and no search can leave anything out of it.
        second_thing = [step for step in own if step.worked and step.new_words][1:2] if tool.role is Role.CREATES else []
        return [*kinds.values(), *second_thing]

    async def _that_work_again(self, steps: list[Step]) -> list[Step]:
        failing = await self._failing(steps)
        if failing and self._stage.copy:
            # They need some write that we did not know of.
            earlier = [step for step in writes_among(self._steps) if step.number < failing[-1].number]
            fuller = _in_order([*steps, *earlier])
            still_failing = await self._failing(fuller)
            if set(failing) - set(still_failing):
                steps, failing = fuller, still_failing
        elif failing:
            self.state_outlasts_a_start = bool(writes_among(failing))
        lost = {step.name for step in failing}
        return [step for step in steps if not any(one.name in lost for one in with_all_they_need([step]))]

    async def _failing(self, steps: list[Step]) -> list[Step]:
        play = await self._play(steps)
        return [step for at, step in enumerate(steps) if step.worked and not _has_worked(step, play, at)]

    async def _with_reads(self, steps: list[Step], *, after_each: bool = True) -> list[Step]:
        """Try several reads before and after a write, and keep one that it changes. Writes of one tool may share a read."""
        draft: list[Step] = []
        trials: dict[Step, list[tuple[int | None, int]]] = {}
        for step, following in zip(steps, [*steps[1:], None], strict=True):
            shares_a_read = not after_each and following and following.tool is step.tool and following.worked
            made = {one.name for one in draft}
            reads = self._reads_for(step, made) if writes_among([step]) and not (step.upstream or shares_a_read) else []
            before = {}
            for read in (read for read in reads if all(needed.name in made for needed in read.needs)):
                before[read] = len(draft)
                draft.append(read)
            trials[step] = [(before.get(read), len(draft) + at) for at, read in enumerate(reads, 1)]
            draft += [step, *reads]
        play = await self._play(draft)
        chosen = []
        for step, tried in trials.items():
            telling = max(tried, key=lambda places: _how_telling(step, draft, play, *places), default=None)
            chosen += [step, draft[telling[1]]] if telling and telling[1] in play.played else [step]
        return chosen

    def _reads_for(self, write: Step, made: set[str]) -> list[Step]:
        explored = self._explored
        named = explored.readers_for(write.tool)
        related = sorted(explored.quick_reads, key=lambda read: (read not in named, not read.tool.nouns & write.tool.nouns))
        reads = []
        for read in related:
            values = {place: aimed_at(write, read, place) or value for place, value in read.values.items()}
            aimed = explored.explorer.plan(read.tool, values, read.slots)
            has_what_it_needs = all(needed.name in {*made, write.name} for needed in aimed.needs)
            if has_what_it_needs and not (read.request.declared or self._gives_real_data_away(aimed)):
                reads.append(aimed)
        return sorted(reads, key=lambda read: bool(read.values) and write not in read.needs)[:_READS_TRIED]

    async def _play(self, steps: list[Step]) -> Play:
        return await self._stage.play_to_its_end(self._sequence_of(steps))

    def _sequence_of(self, steps: list[Step]) -> Sequence:
        calls = []
        for step in steps:
            request, redactor = step.request, self._stage.server.redactor
            arguments, paths = redactor.data(self._places.hidden([request.arguments, request.arguments_from]))
            calls.append(SavedCall(tool=request.tool, name=step.name, arguments=arguments, arguments_from=paths, result={}))
        return Sequence(sandboxed=self._stage.copy is not None, calls=calls)


def _can_be_saved(step: Step) -> bool:
    has_an_answer = step.sent and not step.timed_out and not step.sent.exchange.wants_input
    return bool(has_an_answer) and (len(written(step.arguments)) <= _LONGEST_ARGUMENTS or bool(step.request.declared))


def _is_spelt_from_a_result(value: Value) -> bool:
    """A path into JSON has only the names of fields, but one into a text has the word before the value."""
    if value.path:
        return "find_all(" in value.path
    return value.is_real and not NEW_WORDS.fullmatch(str(value.value))


def _is_quick(step: Step) -> bool:
    return bool(step.sent and step.sent.seconds < _SLOW_SECONDS)


def _in_order(steps: list[Step]) -> list[Step]:
    return with_all_they_need(sorted(with_all_they_need(steps), key=lambda step: step.number))


def _without_repeats(steps: list[Step]) -> list[Step]:
    """Leave out a call that has been made since the last write, or a refusal in the words of an earlier one."""
    needed = {one.name for step in steps for one in step.needs}
    kept, since_a_write, refusals = [], set[str](), set[tuple[str, str]]()
    for step in steps:
        call = written([step.tool.name, step.request.arguments, dict(step.request.arguments_from)])
        is_refused = bool(step.sent) and not step.worked
        if step.name not in needed and (call in since_a_write or (is_refused and (step.tool.name, step.text) in refusals)):
            continue
        kept.append(step)
        since_a_write = set() if writes_among([step]) else since_a_write | {call}
        if is_refused:
            refusals.add((step.tool.name, step.text))
    return kept


def _wording(step: Step) -> tuple[bool, frozenset[str]]:
    """Return the words of its result, without those that it was sent or that name a thing."""
    words = set(re.findall(r"[A-Za-z]{2,}", _NAMES_AND_NUMBERS.sub("", step.text[:2000])))
    return step.worked, frozenset(words - set(re.findall(r"[A-Za-z]{2,}", written([*step.arguments.values()]))))


def _has_worked(step: Step, play: Play, at: int) -> bool:
    return at in play.played and replace(step, sent=play.played[at].sent).worked


def _how_telling(write: Step, draft: list[Step], play: Play, before: int | None, after: int) -> tuple[bool, int, bool]:
    """A read is best if the write has changed it, and then if it shows the most of what was written."""
    if after not in play.played:
        return False, -1, False
    times = Times("")
    then = json.dumps(times.masked(play.played[before].outcome)) if before in play.played else ""
    now = json.dumps(times.masked(play.played[after].outcome))
    has_worked = _has_worked(draft[after], play, after)
    if before is None:
        is_changed = has_worked and not holds_nothing(play.played[after].sent.reply)
    else:
        is_changed = then != now and (has_worked or _has_worked(draft[after], play, before))
    return is_changed, sum(word in now for word in write.new_words) if has_worked else 0, has_worked

"""A tool can be used as it is offered: its schema has the arguments that it asks for, and only values that it takes."""

import re
from collections.abc import AsyncIterator

from mcp_layers.engine.explore.confirm import Doubt, confirmed_call
from mcp_layers.engine.explore.exploration import Exploration, exploration, goals_of, reaches
from mcp_layers.engine.explore.explorer import passing_over_refusals
from mcp_layers.engine.explore.relation import EXPLORING
from mcp_layers.engine.explore.steps import Step, Value
from mcp_layers.engine.explore.tools import Tool
from mcp_layers.engine.explore.words import has_word
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.unknown_names import is_unknown_tool
from mcp_layers.model.problem import Problem, show

_ABOUT_ARGUMENTS = re.compile(
    r"(?i)argument|parameter|\bparams\b|\binput\b|\bfield\b|propert|validation|\brequired\b|\bmissing\b"
)
_ABOUT_THE_SET_UP = re.compile(
    r"(?i)api.?key|token|credential|environment|config|log.?in|auth|header|\bfirst\b|connect|capabilit"
)
_NAME = re.compile(r"(?<![\w.-])[a-z][A-Za-z\d_]{1,40}\b")
_NOT_NAMES = {"is", "are", "be", "the", "an", "and", "or", "for", "of", "to", "not", "must", "was", "in", "with", "tool", "error"}
_NOT_TAKEN = re.compile(
    r"(?i)unknown|unsupported|unrecogni[sz]ed|not implemented|must be one of|not a valid|^\W*(?:error\W+)?invalid"
)
_HINT = "A model knows only the schema. Make it say what the tool takes."


@check("behaviour.usable-as-offered", severity="warning", **EXPLORING)
async def usable_as_offered(server: Probe) -> AsyncIterator[Problem]:
    """A tool asks for no argument that its schema lacks, and takes each value that its schema lists."""
    explored = await exploration(server)
    for tool in explored.explorer.tools.values():
        steps = [step for step in explored.steps_of(tool) if step.sent and not step.timed_out and not step.upstream]
        searched = [step for step in steps if not step.request.case]
        problem = None
        with passing_over_refusals():
            if searched and tool.name in explored.working:
                problem = await _refused_value(explored, tool, searched)
            elif searched and not server.permissions.may_invent(tool.name) and await _is_unknown(explored, searched[0]):
                problem = await confirmed_call(explored, searched[0], _not_dispatched)
            elif searched:
                problem = await _hidden_argument(explored, tool, searched[-1])
        if problem:
            yield problem


async def _is_unknown(explored: Exploration, step: Step) -> bool:
    assert step.sent
    return await is_unknown_tool(explored.explorer.server, step.sent.exchange, step.reply)


def _not_dispatched(step: Step) -> Doubt | None:
    message = f"{step.tool.name} is listed, but the server does not know it when it is called"
    hint = "Make the list and the dispatch from one table."
    problem = Problem(check="tools.listed-callable", subject=step.tool.name, message=message, actual=step.reply.shown, hint=hint)
    return None if step.worked else Doubt(problem, [step])


async def _hidden_argument(explored: Exploration, tool: Tool, refused: Step) -> Problem | None:
    error = refused.text[:600].replace(tool.name, "")
    is_about_arguments = (refused.sent and refused.sent.exchange.code == -32602) or _ABOUT_ARGUMENTS.search(error)
    if not is_about_arguments or _ABOUT_THE_SET_UP.search(error):
        return None
    offered = {key for slots in tool.variants for slot in slots for key in slot.place}
    wanted = await _one_that_helps(explored, refused, [name for name in _NAME.findall(error) if name not in offered | _NOT_NAMES])
    if wanted:
        message = f"{tool.name} asks for {wanted}, which its schema does not offer, so every call that follows the schema fails"
    elif not offered:
        message = f"{tool.name} is offered with no properties in its schema, but refuses a call with no arguments"
    else:
        return None

    def judge(step: Step) -> Doubt | None:
        problem = Problem(subject=tool.name, message=message, actual=step.reply.shown, hint=_HINT)
        return Doubt(problem, [step]) if step.text == refused.text else None

    return await confirmed_call(explored, refused, judge)


async def _one_that_helps(explored: Exploration, refused: Step, names: list[str]) -> str:
    """Return the word of an error that, given as an argument, makes the tool answer otherwise than any other extra one does."""

    async def answer_with(name: str) -> str:
        step = await explored.explorer.call(refused.tool, {**refused.fixed_values, (name,): Value("test")}, refused.slots)
        return re.sub(r"\{.*\}", "", step.text.replace(name, ""))

    await explored.return_to_the_ground()
    step = await explored.explorer.call(refused.tool, {**refused.fixed_values, ("zzz",): Value("test")}, refused.slots)
    for name in list(dict.fromkeys(names))[:12]:
        if await answer_with(name) != re.sub(r"\{.*\}", "", step.text.replace("zzz", "").replace(name, "")):
            return name
    return ""


async def _refused_value(explored: Exploration, tool: Tool, steps: list[Step]) -> Problem | None:
    for slot, choice in goals_of(explored.working[tool.name].slots):
        own = [step for step in steps if choice and isinstance(choice.value, str) and reaches(step, slot, choice)]
        if choice and own and all(_says_it_is_not_taken(step, choice.value) for step in own):
            message = f"the schema of {tool.name} offers {slot.label} = {show(choice.value)}, which the tool does not know"

            def judge(step: Step, message: str = message, value: str = choice.value, label: str = slot.label) -> Doubt | None:
                problem = Problem(subject=f"{tool.name} {label}", message=message, actual=step.reply.shown, hint=_HINT)
                return Doubt(problem, [step]) if _says_it_is_not_taken(step, value) else None

            return await confirmed_call(explored, own[0], judge)
    return None


def _says_it_is_not_taken(step: Step, value: str) -> bool:
    """A value that is refused for, with or in something else may work elsewhere."""
    said = step.text[:300].replace(f"tool {step.tool.name}", "")
    is_conditional = re.search(r"(?i)\b(?:for|with|when|in|on|from|transition)\b", said)
    return not step.worked and has_word(said, value) and bool(_NOT_TAKEN.search(said)) and not is_conditional

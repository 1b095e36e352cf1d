"""A prompt takes its arguments as the strings that clients send, and uses them."""

import re
from collections.abc import AsyncIterator
from typing import Any

from mcp_layers.checks.common.lists import listed_prompts
from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import INVENTED, PATIENCE, sample
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.reply import Reply

_OTHER_VALUES = ("2", "true", "false")
_MOST_ARGUMENTS = 8
_WANTS_ANOTHER_TYPE = re.compile(r"(?i)expected\W+(?:number|boolean|array|object)\b.{0,80}?received\W+string", re.DOTALL)


@check("prompts.arguments-used", severity="warning", spec="server/prompts#getting-a-prompt")
async def arguments_used(server: Probe) -> AsyncIterator[Problem]:
    """A prompt takes strings for its arguments, and its messages depend on each."""
    require(not server.ignores("prompts.fetchable"), "the target ignores prompts.fetchable")
    judged = False
    for prompt in sample(server, [prompt for prompt in await listed_prompts(server) if prompt.get("arguments")]):
        name = prompt["name"]
        listed = {str(one.get("name")): one.get("required") is True for one in as_objects(prompt["arguments"])}
        declared = next((one.arguments for one in server.settings.prompts if one.name == name and not one.error), {})
        given = dict.fromkeys(listed, INVENTED) | declared
        first = await _get(server, name, given)
        if first.error and _WANTS_ANOTHER_TYPE.search(first.summary):
            message = f"the prompt {name} seems to want an argument that is not a string, and clients send only strings"
            yield Problem(subject=name, message=message, actual=first.summary, hint="Take a string, and convert it.")
        if not first.succeeded or first.wants_input:
            continue
        judged = True
        for argument in list(listed)[:_MOST_ARGUMENTS]:
            if same := await _changes_nothing(server, first, given, argument):
                # An optional one may only choose among a few fixed values, which we have not hit.
                is_unfilled = re.search(rf"\{{+ *{re.escape(argument)} *\}}", Reply.of(first.reply).text)
                yield Problem(
                    subject=f"{name} {argument}",
                    severity=None if listed[argument] or is_unfilled else "note",
                    message=f"the prompt {name} gives the same messages whatever its argument {argument} is",
                    actual=Reply.of(first.reply).shown,
                    hint="Put the value into the text, or remove the argument.",
                    evidence=evidence(first, same),
                )
    require(judged, "no prompt with arguments could be fetched")


async def _get(server: Probe, name: str, arguments: dict[str, Any]) -> Exchange:
    with unasked():
        return await server.complete("prompts/get", {"name": name, "arguments": arguments}, timeout=PATIENCE, may_time_out=True)


async def _changes_nothing(server: Probe, first: Exchange, given: dict[str, str], argument: str) -> Exchange | None:
    """The last of the tries with other values, if each gave the same messages."""
    for value in _OTHER_VALUES:
        other = await _get(server, first.subject, given | {argument: value})
        if other.result.get("messages") != first.result.get("messages"):
            return None
    return other

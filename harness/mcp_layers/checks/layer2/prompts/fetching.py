"""Prompts can be fetched."""

import re
from collections.abc import AsyncIterator
from typing import Any

from mcp_layers.checks.common.lists import listed_prompts
from mcp_layers.checks.common.refusals import unless_refused
from mcp_layers.clients.exchange import Exchange, as_objects, evidence
from mcp_layers.engine.connect.diagnosis import logged_error, with_log
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import INVENTED, PATIENCE, sample, sampled
from mcp_layers.engine.turned_away import unasked
from mcp_layers.engine.unknown_names import NO_SUCH_PROMPT, answered_alike
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.revisions import ALL

_BAD_ROLE = re.compile(r"(?i)'user' or 'assistant'|could not convert prompt result")
_UNKNOWN = re.compile(r"(?i)\b(?:unknown|no such) prompt\b(?! arg)|\bprompt\W{1,3}(?:\S+ )?not found")


def _required(prompt: dict[str, Any]) -> list[str]:
    return [str(one.get("name")) for one in as_objects(prompt.get("arguments")) if one.get("required") is True]


async def _get_unknown(server: Probe) -> Exchange:
    with unasked():
        return await server.complete("prompts/get", {"name": NO_SUCH_PROMPT, "arguments": {}})


@check("prompts.fetchable", revisions=ALL, spec="server/prompts#getting-a-prompt")
async def fetchable(server: Probe) -> AsyncIterator[Problem]:
    """A prompt that is listed can be fetched."""
    declared = {prompt.name: prompt for prompt in reversed(server.settings.prompts)}
    prompts = [one for one in await listed_prompts(server) if not (one["name"] in declared and declared[one["name"]].error)]
    if not prompts:
        raise NotApplicable("the server lists no prompts")
    tried = 0
    for prompt in sample(server, prompts):
        tried += 1
        name = prompt["name"]
        invented = {} if name in declared else dict.fromkeys(_required(prompt), INVENTED)
        params = {"name": name, "arguments": declared[name].arguments if name in declared else invented}
        with unasked():
            got = await server.complete(
                "prompts/get", params, timeout=PATIENCE if invented else None, may_time_out=bool(invented)
            )
        said = str(got.error.get("message"))
        sounds_unknown = bool(_UNKNOWN.search(said)) and name in said
        whatever_the_arguments = got.code == -32601 or (sounds_unknown and answered_alike(got, await _get_unknown(server)))
        if (
            got.error
            and got.code != -32021
            and (whatever_the_arguments or sounds_unknown or _BAD_ROLE.search(said) or not (invented or name in declared))
        ):
            logged = await logged_error(got)
            yield Problem(
                subject=name,
                message=f"the prompt {name} is listed, but prompts/get fails",
                # It may want one of its optional arguments.
                severity=None if whatever_the_arguments or not (prompt.get("arguments") or name in declared) else "warning",
                expected="its messages",
                actual=with_log(got.summary, logged),
                hint='A message\'s role is "user" or "assistant".' if _BAD_ROLE.search(said + logged) else "",
                evidence=evidence(got),
            )
    for note in sampled(server, "prompts", tried, len(prompts)):
        yield note


@check("prompts.bad-request-refused", severity="warning", spec="server/prompts#error-handling")
async def bad_request_refused(server: Probe) -> AsyncIterator[Problem]:
    """An unknown prompt, or one without a required argument, gets the error -32602."""
    if not (prompts := await listed_prompts(server)):
        raise NotApplicable("the server lists no prompts")
    needy = [(prompt["name"], "a missing required argument") for prompt in prompts if _required(prompt)]
    for name, what in [(NO_SUCH_PROMPT, "an unknown prompt"), *needy[:1]]:
        with unasked():
            got = await server.complete("prompts/get", {"name": name, "arguments": {}})
        for problem in unless_refused(got, what, -32602):
            yield problem

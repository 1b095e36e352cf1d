"""What came of calling tools with arguments from their schemas."""

import re
from collections.abc import AsyncIterator

from mcp_layers.checks.common.bugs import accepted_though_invalid, escaped, reads_like_a_bug
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.explore.steps import opens_as_a_failure
from mcp_layers.engine.explore.survey import call_invented, case_of, free_tools, survey, with_call
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import Sent, invented_call
from mcp_layers.engine.turned_away import NotWelcome
from mcp_layers.model.problem import NotApplicable, Problem, require
from mcp_layers.model.reply import parse
from mcp_layers.schema.arguments import with_text

_WANTS_A_STRING = re.compile(r"(?i)\b(?:valid|expected|be an?|type)\W{1,3}str(?:ing)?\b|string_type|'(?:dict|list)' object")
_JSON_LOOKING = '{"a": 1}'
_MOST_TRIED_WITH_JSON = 10


def _first_of_each_tool(calls: list[Sent]) -> list[Sent]:
    return list({sent.tool: sent for sent in reversed(calls)}.values())[::-1]


@check("inputs.handled", phase=Phase.INVENTED, severity="warning")
async def handled(server: Probe) -> AsyncIterator[Problem]:
    """Arguments that fit a tool's schema, at its bounds and beyond ASCII, do not make it fail with an unhandled exception."""
    made = await survey(server)
    for sent in _first_of_each_tool([sent for sent in made.answered if case_of(sent).valid and reads_like_a_bug(sent.reply)]):
        yield with_call(escaped(sent.exchange, sent.reply), sent.request)
    for reason, names in made.left_out.items():
        yield Problem(
            subject=f"tools that {reason}",
            severity="note",
            message=f"of the {len(await free_tools(server)):,} tools that may be called freely, {len(names):,} {reason}",
            actual=", ".join(names[:100]),
            hint="Declare a call for each" + ("." if server.options.examples else ", or search further with --mcp-examples."),
        )
    require(made.answered, "no call with our own arguments was answered")


@check("inputs.validated", phase=Phase.INVENTED, severity="warning", spec="server/tools#security-considerations")
async def validated(server: Probe) -> AsyncIterator[Problem]:
    """A tool refuses a call that lacks a required argument, or has one of the wrong type."""
    if not (invalid := [sent for sent in (await survey(server)).answered if not case_of(sent).valid]):
        raise NotApplicable("no tool has a schema that arguments could break")
    accepted = [one for one in invalid if not (one.reply.is_error or one.exchange.wants_input or opens_as_a_failure(one.reply))]
    for sent in _first_of_each_tool(accepted):
        yield accepted_though_invalid(sent, (await server.tools())[sent.tool].get("inputSchema"))


def _is_declared_with_json(server: Probe, tool: str) -> bool:
    values = (
        value for call in server.settings.calls if call.tool == tool and not call.error for value in call.arguments.values()
    )
    return any(isinstance(value, str) and isinstance(parse(value), dict | list) for value in values)


@check("inputs.strings-stay-strings", phase=Phase.INVENTED, severity="note")
async def strings_stay_strings(server: Probe) -> AsyncIterator[Problem]:
    """A string argument that looks like JSON reaches the tool as a string. It warns if a declared call has such an argument."""
    tools, made = await free_tools(server), await survey(server)
    working = [sent for sent in made.answered if case_of(sent).kind in ("required-only", "all-fields")]
    fullest = {sent.tool: sent for sent in working if sent.exchange.seconds < 0.5 and not _WANTS_A_STRING.search(sent.reply.text)}
    changed = (
        (sent, with_text(tools[name].get("inputSchema"), sent.request.arguments, _JSON_LOOKING)) for name, sent in fullest.items()
    )
    tried = 0
    for sent, arguments in changed:
        if arguments == sent.request.arguments:
            continue
        if made.is_rate_limited or tried == _MOST_TRIED_WITH_JSON:
            break
        tried += 1
        try:
            with_json = await call_invented(server, invented_call(sent.tool, arguments))
        except NotWelcome:
            break
        exchange, reply = with_json.exchange, with_json.reply
        if not exchange.failure and reply.is_error and _WANTS_A_STRING.search(reply.text):
            problem = Problem(
                subject=sent.tool,
                severity="warning" if _is_declared_with_json(server, sent.tool) else None,
                message=f"{sent.tool} parses a string that looks like JSON, and then refuses it for not being a string",
                actual=reply.shown,
                hint="Parse only the arguments whose schema asks for an object or an array.",
                evidence=evidence(sent.exchange, exchange),
            )
            yield with_call(problem, with_json.request)
    if not tried:
        raise NotApplicable("no tool takes free text")

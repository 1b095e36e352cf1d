"""What the user has declared holds: calls, reads and prompts, judged once, in order, on the newest revision."""

import re
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp_layers.checks.common.bugs import reads_like_a_bug
from mcp_layers.checks.common.gateways import REACHED, refused_like_any_request, turned_away
from mcp_layers.checks.common.lists import not_offered
from mcp_layers.checks.common.output_schemas import OUTPUT_REFUSED, output_problems
from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine import request
from mcp_layers.engine.calls.declared import declared_calls, first_sending
from mcp_layers.engine.calls.guests import NEEDS_CREDENTIALS
from mcp_layers.engine.connect.diagnosis import logged_error, named, with_log
from mcp_layers.engine.explore.paths import Paths
from mcp_layers.engine.frameworks import advice, tools_fault
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.engine.request import Sent
from mcp_layers.engine.sandbox.blame import lacks_a_route
from mcp_layers.engine.unknown_names import is_unknown_tool
from mcp_layers.model.labels import calls_of, labelled
from mcp_layers.model.matching import describe
from mcp_layers.model.problem import Problem
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import MODERN
from mcp_layers.model.settings import Call, Prompt, Read, Target
from mcp_layers.schema.complexity import TooComplex
from mcp_layers.schema.validation import instance_violations

READS_LIKE_SUCCESS = rule(
    "calls.failure-flagged",
    "A result that tells of a failure has `isError: true`.",
    severity="warning",
    spec="server/tools#error-handling",
)

ERROR_MEANT = rule("calls.error-meant", "A call with `error = true` does not fail by accident.", severity="warning")

_TURNED_AWAY_PROSE = re.compile(
    r"(?i)rate.?limit|too many requests|bad gateway|gateway time|service unavailable|unauthori[sz]ed|invalid (?:api.?key|token)"
)
_MOST_STEPS = 10
_ERROR_PROSE = re.compile(
    r"(?i)^\W{0,3}(?:error\b\s*[:!-]|error (?:executing|calling|while)\b|an? (?:unexpected )?error (?:has )?occurred|failed to\b"
    r"|traceback \(most recent|(?-i:[\w.]+(?:Error|Exception)):|(?:错误|失败|异常)[:：])"
)


def _prompts_of(target: Target) -> dict[str, Prompt]:
    return labelled((prompt.name, prompt) for prompt in target.prompts)


@check("calls.declared", phase=Phase.DECLARED, rank=Rank.CALL, each=calls_of)
async def declared_call(server: Probe, call: Call) -> AsyncIterator[Problem]:
    """A declared call gives what the configuration expects."""
    declared = declared_calls(server)
    label, tool = declared.label_of(call), (await server.tools()).get(call.tool)
    if tool is None:
        yield replace(await not_offered(server, call.tool), subject=label)
        return
    sent = await declared.make(server, label)
    exchange, reply = sent.exchange, sent.reply
    is_the_declared_error = isinstance(call.error, str) and not sent.mismatch
    if not is_the_declared_error and await is_unknown_tool(server, exchange, reply):
        message = f"{call.tool} is listed, but the server does not know it when it is called"
        problem: Problem | None = Problem(subject=label, message=message, expected=describe(call), actual=reply.shown)
    else:
        hint = (_fault_in(tool, sent.request.arguments) or _blame(server, label)) if sent.mismatch else ""
        problem = await _judge(server, sent, label, hint)
    # A rule that watches traffic reports a result that does not fit its schema.
    if problem or any(output_problems(exchange, tool, server)):
        declared.failed.add(label)
    if problem:
        yield _unless_sent_without_credentials(server, sent, _after_its_flow(server, sent, problem))
        return
    if call.error is True and (accident := await _error_by_accident(sent, tool)):
        yield accident
    reads_like_an_error = (
        sent.succeeded and _reads_like_an_error(reply) and not Paths(server).is_quoted(reply, sent.request.arguments)
    )
    # An error that the server has not flagged meets `not_contains` too.
    says_what_must_come = any(part is not None for part in (call.equals, call.contains or None, call.matches, call.json_subset))
    if call.expects_something and sent.succeeded and (says_what_must_come or not reads_like_an_error):
        server.facts.used("verified", call.tool)
    if reads_like_an_error:
        yield Problem(
            check=READS_LIKE_SUCCESS,
            subject=label,
            message=f"{call.tool} succeeds, but its result reads like an error",
            actual=reply.shown,
            hint=advice(server, "Return `isError: true`.", spring="Throw an exception.", fastmcp="Raise ToolError.")
            + " If the server cannot, `error_pattern` tells its errors from its results.",
        )


def _after_its_flow(server: Probe, sent: Sent, problem: Problem) -> Problem:
    """Put the earlier calls of its flow before it in the evidence."""
    declared, label = declared_calls(server), sent.request.label
    earlier = map(declared.first_sending, declared.earlier_in_its_flow(label))
    steps = {one.exchange: one.request.label for one in earlier if one}
    if not steps or problem.check:
        return problem
    steps[sent.exchange] = "fails"
    return replace(problem, evidence=evidence(*list(steps)[-_MOST_STEPS:], steps=steps))


def _unless_sent_without_credentials(server: Probe, sent: Sent, problem: Problem) -> Problem:
    """A guest may rightly be given another result than the declared one."""
    if declared_calls(server).tried_without_credentials.get(sent.tool) is not sent.exchange:
        return problem
    outcome = "succeeded without credentials, with another result than the declared one"
    if not sent.succeeded:
        outcome = "failed without credentials, and may have done its work all the same"
    message = f"{sent.tool} {outcome}. It is made only once, so it was not sent again with them"
    hint = f'To send it with the credentials at once, add "{NEEDS_CREDENTIALS}" to `ignore`.'
    return replace(problem, check=REACHED, message=message, hint=hint)


async def _error_by_accident(sent: Sent, tool: dict[str, Any]) -> Problem | None:
    """Any error will do for `error = true`, even a crash, or a refusal before the tool is reached."""
    said = with_log(sent.reply.shown, await _only_logged(sent.exchange, sent.reply))
    is_bug = reads_like_a_bug(Reply(said, is_error=True)) or ("outputSchema" in tool and OUTPUT_REFUSED.search(said))
    if not (is_bug or _TURNED_AWAY_PROSE.search(said)):
        return None
    what = "a bug" if is_bug else "a rate limit, an outage or refused credentials"
    message = f"{sent.tool} meets `error = true` with what reads like {what}"
    hint = "If this is the error that you mean, give `error` some words of its message."
    return Problem(check=ERROR_MEANT, subject=sent.request.label, message=message, actual=said, hint=hint)


@check(
    "resources.declared",
    phase=Phase.DECLARED,
    rank=Rank.CALL,
    each=lambda target: {str(n): r for n, r in enumerate(target.reads, 1)},
)
async def declared_read(server: Probe, read: Read) -> AsyncIterator[Problem]:
    """A declared read gives what the configuration expects."""
    sent = await _send(server, request.declared_read(read))
    same_uri = [other for other in server.settings.reads if other.uri == read.uri]
    # Numbered, so that a baseline which accepts one read does not hide another.
    number = next(number for number, other in enumerate(same_uri, 1) if other is read)
    if problem := await _judge(server, sent, f"{read.uri} ({number})" if number > 1 else read.uri):
        yield problem


@check("prompts.declared", phase=Phase.DECLARED, rank=Rank.CALL, each=_prompts_of)
async def declared_prompt(server: Probe, prompt: Prompt) -> AsyncIterator[Problem]:
    """A declared prompt gives what the configuration expects."""
    sent = await _send(server, request.declared_prompt(prompt))
    subject = next((label for label, other in _prompts_of(server.settings).items() if other is prompt), prompt.name)
    if problem := await _judge(server, sent, subject):
        yield problem


async def _send(server: Probe, declared: request.Request) -> Sent:
    with first_sending(server, declared):
        return await server.play(declared)


async def _judge(server: Probe, sent: Sent, subject: str, hint: str = "") -> Problem | None:
    exchange, expectation, reply, mismatch = sent.exchange, sent.request.declared, sent.reply, sent.mismatch
    assert expectation
    if problem := turned_away(exchange, subject):
        return problem
    asked = named(exchange).removeprefix("tools/call ")
    if problem := lacks_a_route(server, exchange, subject):
        return problem
    # A call that has broken the server looks the same, so it keeps the blame unless the words agree with the control.
    is_suspect = not mismatch or _TURNED_AWAY_PROSE.search(reply.text[:600])
    if is_suspect and (problem := await refused_like_any_request(server, exchange, subject)):
        return problem
    actual = mismatch.actual if mismatch else reply.shown
    wants_input = exchange.wants_input or exchange.code == -32021
    if (wants_input or (mismatch and _asked_for_input(exchange))) and not (expectation.error and not mismatch):
        message, actual = f"{asked} asks the client for input, and ends without the expected result", exchange.summary
        hint = "Say what to answer under the target's `answers`: elicitation, sampling or roots."
    elif exchange.code == -32601:
        message, hint = f"{asked} fails, because the server does not handle {exchange.method}", ""
    elif mismatch is None:
        return None
    elif mismatch.disagrees:
        message = f"the text and the structured content of {asked} disagree about the declared value"
        hint = "A model reads the text, and a program the structured content. Make both from the same value."
    elif mismatch.key == "not_contains":
        message = f"the {'error' if reply.is_error else 'result'} of {asked} holds what `not_contains` forbids"
    elif mismatch.key == "success":
        message = f"{asked} fails"
        if exchange.revision == MODERN and re.search("(?i)server-initiated request|back-channel", reply.text[:600]):
            hint = f"From {MODERN}, a server asks for input with an input_required result. In FastMCP, ctx.elicit cannot."
        actual = with_log(actual, await _only_logged(exchange, reply))
    elif mismatch.key == "error" and reply.is_error:
        logged = await _only_logged(exchange, reply)
        message, actual = f"{asked} gives another error than the one declared", with_log(actual, logged)
        if str(expectation.error) in logged:
            hint = "The SDK hides the text of an unexpected exception. Raise its own error for tools, such as ToolError."
    elif not reply.is_error and expectation.error:
        message = f"{asked} should fail, but its result has no isError: true"
        hint = "Report a failure with isError. If the server cannot, `error_pattern` tells its errors from its results."
    else:
        message = f"{asked} gives another {'error' if reply.is_error else 'result'} than the one declared"
    expected = mismatch.expected if mismatch else describe(expectation)
    return Problem(subject=subject, message=message, expected=expected, actual=actual, hint=hint, evidence=evidence(exchange))


async def _only_logged(exchange: Exchange, reply: Reply) -> str:
    logged = await logged_error(exchange)
    return logged if logged.rpartition(": ")[2] not in reply.shown else ""


def _blame(server: Probe, label: str) -> str:
    declared = declared_calls(server)
    calls = declared.calls
    earlier = [calls[other].tool for other in declared.earlier_in_its_flow(label)]
    # A change that was lost shows only in the call that looks for it.
    if writers := dict.fromkeys(name for name in reversed(earlier) if not server.permissions.only_reads(name)):
        return (
            f"If the expectation is right, the fault is in {calls[label].tool}, "
            f"or in what its flow did before with {' or '.join(writers)}."
        )
    hint = f"The call is well formed, so if the expectation is right, {tools_fault(server)}"
    if any(server.permissions.is_once(call) for call in server.settings.calls):
        hint += " Or an earlier run has left state behind: keep the server's data under {tmp}, or reset it in a `fixture`."
    return hint


def _asked_for_input(exchange: Exchange) -> bool:
    """For something that we have no answer to."""
    asked = (frame.message for frame in exchange.frames if "id" in frame.message and "method" in frame.message)
    declared = [*exchange.conversation.client_capabilities, "ping"]
    return any(str(request["method"]).partition("/")[0] not in declared for request in asked)


def _fault_in(tool: dict[str, Any], arguments: dict[str, Any]) -> str:
    """How the declared arguments depart from the tool's schema, in which case its code is not the first suspect."""
    schema = as_object(tool.get("inputSchema"))
    known = as_object(schema.get("properties"))
    if known and (unknown := [name for name in arguments if name not in known]):
        compiled = " Compile with -parameters to keep their names." if "arg0" in known else ""
        return f"Its schema has no argument {unknown[0]}, only {', '.join(known)}.{compiled}"
    with suppress(TooComplex):
        for violation in instance_violations(schema, arguments):
            return f"The declared arguments do not fit its schema: {violation.message}"
    return ""


def _reads_like_an_error(reply: Reply) -> bool:
    value = as_object(reply.parsed)
    return bool(_ERROR_PROSE.match(reply.readings[0][:200]) or value.get("error") or value.get("success") is False)

"""What tools return, whoever called them and with whatever arguments."""

import re
from collections.abc import Iterator

from mcp_layers.checks.common.output_schemas import OUTPUT_REFUSED, STRUCTURED_SINCE, called_tool, output_problems
from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.engine.connect.diagnosis import named
from mcp_layers.engine.frameworks import tools_fault
from mcp_layers.engine.registry import watch
from mcp_layers.engine.tasks import needs_a_task
from mcp_layers.engine.unknown_names import says_unknown_tool
from mcp_layers.engine.view import TargetView
from mcp_layers.model.matching import same
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import since

_RESULT_REFUSED = re.compile(
    r"(?i)invalid tools/call result|is not JSON serializable|unable to serialize unknown type|could not serialize return value"
    r"|do not know how to serialize a BigInt|converting circular structure to JSON|conversion from object to JSON failed"
    r"|validation errors? for (?:CallToolResult|TextContent)\b"
)
# A header that does not match, a capability that the client lacks, a URL that the user must visit first.
_NOT_THE_TOOLS = (-32020, -32021, -32022, -32042)


@watch("tools.output-fits-schema", rank=Rank.SHAPE, spec="server/tools#output-schema")
def output_fits_schema(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A tool with an `outputSchema` returns `structuredContent` that fits it."""
    require("outputSchema" in (tool := called_tool(exchange, target) or {}))
    yield from output_problems(exchange, tool, target)


@watch("tools.result-sendable", severity="warning", rank=Rank.SHAPE, spec="server/tools#tool-result")
def result_sendable(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """What a tool returns can be written as a result, so that the server does not send an error instead."""
    require(exchange.method == "tools/call" and exchange.response)
    reply = target.reply_to(exchange)
    arguments = as_object(exchange.params.get("arguments"))
    expected = any(call.error and call.covers(exchange.subject, arguments) for call in target.settings.calls)
    if reply.is_error and not expected and (said := _RESULT_REFUSED.search(reply.text[:600])) and said[0] not in show(arguments):
        yield Problem(
            subject=exchange.subject,
            message=f"{named(exchange)} seems to return a value that the server cannot send as a result",
            actual=reply.shown,
            hint=f"The arguments are not the cause: {tools_fault(target)} "
            "Return text or JSON values, also when there is nothing to say.",
        )


@watch(
    "tools.structured-also-text", severity="warning", revisions=since(STRUCTURED_SINCE), spec="server/tools#structured-content"
)
def structured_also_text(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A result with `structuredContent` has the same data in a text block."""
    reply = target.reply_to(exchange)
    require(exchange.method == "tools/call" and not reply.is_error and reply.structured is not None)
    value = reply.structured
    # SDKs put {"result": ...} or the like around a bare value, and write its parts in a form of their own.
    bare = next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else value
    if bare in (None, "", [], {}):
        return
    blocks = as_objects(exchange.result.get("content"))
    if not blocks:
        yield Problem(
            subject=exchange.subject,
            message=f"{exchange.subject} returns its data only as structuredContent",
            actual=show(exchange.result),
            hint="Many clients give the model only the content blocks. Add the same data as JSON in a text block.",
        )
    elif bare is value and not any(same(value, Reply(str(block.get("text"))).parsed) for block in blocks):
        yield Problem(
            subject=exchange.subject,
            severity="note",
            message=f"no text block of {exchange.subject} is its structuredContent as JSON",
            expected=show(value),
            actual=reply.shown,
        )


@watch("tools.errors-in-results", severity="warning", spec="server/tools#error-handling")
def errors_in_results(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A tool's own failure is a result with `isError: true`, which a model can read, and not a JSON-RPC error."""
    tool = called_tool(exchange, target)
    require(tool and (exchange.error or exchange.result.get("isError")))
    if needs_a_task(target, tool or {}) and not exchange.steps:
        return
    if not (exchange.error and exchange.legal) or exchange.code in _NOT_THE_TOOLS:
        return
    about_arguments = exchange.code == -32602
    refused_earlier = exchange.status not in (None, 200, 202) and not about_arguments
    reply = target.reply_to(exchange)
    held_back = OUTPUT_REFUSED.search(reply.text[:600]) or _RESULT_REFUSED.search(reply.text[:600])
    if refused_earlier or held_back or says_unknown_tool(exchange, reply) or re.search("(?i)cancel", reply.text[:600]):
        return
    # Until 2025-11-25, bad arguments were a protocol error.
    if not about_arguments or exchange.revision >= "2025-11-25":
        yield Problem(
            subject=exchange.subject,
            severity="note" if about_arguments else None,
            message=f"{exchange.subject} reports {'bad arguments' if about_arguments else 'a failure'} as a JSON-RPC error",
            expected="a result with isError: true",
            actual=exchange.summary,
            hint="Many clients do not show a JSON-RPC error to the model, which then cannot correct itself.",
        )

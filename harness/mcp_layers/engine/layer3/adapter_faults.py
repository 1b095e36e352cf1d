"""What the adapter loses of one call: between the model and the server, and on the way back."""

import json
import re
from collections.abc import Iterator
from typing import Any

from mcp_layers.agent.transcript import Use, estimated_tokens
from mcp_layers.clients.base import told
from mcp_layers.clients.exchange import as_object, as_objects
from mcp_layers.clients.fastmcp import stack
from mcp_layers.engine.permissions import is_read_only
from mcp_layers.engine.registry import rule
from mcp_layers.model.matching import same, unmet
from mcp_layers.model.problem import Problem, show, trace_of
from mcp_layers.model.reply import Reply
from mcp_layers.model.result import Evidence
from mcp_layers.model.settings import Call

ARGUMENTS_KEPT = "adapter.arguments-kept"
RESULTS_KEPT = "adapter.results-kept"
ERRORS_SHOWN = rule(
    "adapter.errors-shown", "A model is told why a call failed.", layer="layer3", spec="server/tools#error-handling"
)
RESULT_SIZE = rule("adapter.result-size", "A result is small enough for a model to read.", layer="layer3", severity="warning")

_RESULT_TOKENS = 25_000
"""Claude Code's default limit."""
_BASE64 = re.compile(r"[A-Za-z0-9+/]{4000}")
_SUBSTANTIAL = 20
"""Characters of data."""


def lost_arguments(use: Use) -> Iterator[Problem]:
    if use.passed_on is not None:
        sent = as_object(use.exchange.params.get("arguments")) if use.exchange else use.passed_on
        changed = [name for name, value in use.arguments.items() if name not in sent or not same(value, sent[name])]
    elif use.crash and len(use.arguments) != 1:
        message = f"a call of {use.name} with {show(use.arguments)} does not get through the adapter"
        yield Problem(check=ARGUMENTS_KEPT, subject=use.name, message=message, actual=told(use.crash))
        return
    else:
        changed = list(use.arguments) if use.crash else []
    for name in changed:
        yield Problem(
            check=ARGUMENTS_KEPT,
            subject=f"{use.name}/{name}",
            message=f"the argument {name} of {use.name} does not get through the adapter",
            expected=f"the server gets {name} as the model wrote it",
            actual=told(use.crash) if use.crash else f"LangChain keeps {name} for itself, and the call goes without its value",
            hint=f"Rename it, to {name}_value for example.",
        )


def lost_results(use: Use, tool: dict[str, Any], declared: Call | None = None) -> Iterator[Problem]:
    exchange = use.exchange
    if not (exchange and exchange.response) or exchange.wants_input:
        return
    reply = Reply.of(exchange.reply)
    if exchange.error:
        yield from _hidden_error(use, reply, declared)
    elif use.crash:
        kinds = {block.get("type") for block in as_objects(exchange.result.get("content"))}
        yield Problem(
            check=RESULTS_KEPT,
            subject=use.name,
            message=f"the adapter cannot take the result of {use.name}, and the agent ends with an exception",
            actual=told(use.crash),
            hint="LangChain takes no audio. Return a transcript or a link." if "audio" in kinds else "",
            evidence=Evidence(detail=trace_of(use.crash)),
        )
    elif use.blocks is None:
        yield Problem(
            check=RESULTS_KEPT, subject=use.name, message=f"the model gets no result under the id of its {use.name} call"
        )
    elif reply.is_error:
        if not reply.text.strip():
            yield Problem(
                check=ERRORS_SHOWN,
                subject=use.name,
                severity="error" if declared and isinstance(declared.error, str) else "warning",
                message=f"{use.name} fails without a word of text, so a model cannot correct its call",
                actual=f"the model is shown {show(use.shown)}",
                hint="Put the reason in a text block.",
            )
    else:
        yield from _lost_data(use, tool, reply, declared)
        yield from _oversized(use)


def _hidden_error(use: Use, reply: Reply, declared: Call | None) -> Iterator[Problem]:
    assert use.exchange
    if use.crash or str(use.exchange.error.get("message")) not in use.shown:
        seen = f"the model is shown {show(use.shown)}" if stack.is_new() else "the agent ends with an exception"
        yield Problem(
            check=ERRORS_SHOWN,
            subject=use.name,
            severity="error" if declared and declared.error else "warning",
            message=f"{use.name} fails with a JSON-RPC error, whose message the adapter hides from the model",
            expected=f"the model is shown {show(reply.text)}",
            actual=seen,
            hint="Return a result with `isError: true` and the reason as text. Keep JSON-RPC errors for malformed requests.",
        )


def _lost_data(use: Use, tool: dict[str, Any], reply: Reply, declared: Call | None) -> Iterator[Problem]:
    """The adapter gives the model only the content blocks, and keeps structuredContent aside."""
    seen = Reply.of({"result": {"content": use.blocks}})
    others = [block for block in use.blocks or () if block.get("type") != "text"]
    everything = " ".join([*seen.readings, json.dumps(others)]).casefold()
    asked = set(_values(use.arguments))
    data = [value for value in _values(reply.structured) if value not in asked]
    missing = [value for value in data if not _is_mentioned(value, everything)]
    shows_nothing = not (use.shown.strip() or others)
    wanted = (
        _values([declared.equals, declared.contains, declared.json_subset]) if declared and not unmet(declared, reply) else []
    )
    promised = [value for value in wanted if value in missing] if declared and unmet(declared, seen) else []
    if not (promised or (shows_nothing and data) or sum(map(len, missing)) > max(sum(map(len, data)) / 2, _SUBSTANTIAL)):
        return
    # A tool with a user interface keeps data from the model on purpose, and one that acts may only need to say that it did.
    has_interface = any(re.match(r"ui\b|openai/", key) for key in as_object(tool.get("_meta")))
    only_reads = is_read_only(tool)
    useless = shows_nothing or (missing == data and only_reads and not has_interface and len(use.shown) < sum(map(len, data)))
    yield Problem(
        check=RESULTS_KEPT,
        subject=use.name,
        severity="error" if promised or useless else "note" if has_interface else "warning",
        message=f"{use.name} has data only in structuredContent, which the adapter does not show to the model",
        expected=f"content that holds {show(reply.structured)}",
        actual="the model is shown an empty result" if shows_nothing else f"the model is shown {show(use.shown)}",
        hint="Also return the JSON in a text block.",
    )


def _values(data: Any) -> list[str]:
    """Return the strings and numbers that say something: an empty result loses nothing."""
    if isinstance(data, dict | list):
        return [value for part in (data.values() if isinstance(data, dict) else data) for value in _values(part)]
    if isinstance(data, bool) or not data:
        return []
    return [(str(int(data)) if isinstance(data, float) and data.is_integer() else str(data)).casefold()]


def _is_mentioned(value: str, text: str) -> bool:
    start = value.strip()[:40]
    return start in text or json.dumps(start, ensure_ascii=False)[1:-1] in text or json.dumps(start)[1:-1] in text


def _oversized(use: Use) -> Iterator[Problem]:
    tokens = estimated_tokens(use.shown)
    encoded = _BASE64.search(use.shown) if tokens > 1000 else None
    if encoded and len(set(encoded[0])) > 50:
        message, hint = f"{use.name} returns base64 as text", "Return an image block, or a link to a resource."
    elif tokens > _RESULT_TOKENS:
        message = f"{use.name} returns more than {_RESULT_TOKENS:,} tokens, which some clients refuse"
        hint = "Return one page at a time, or a link to a resource."
    else:
        return
    yield Problem(check=RESULT_SIZE, subject=use.name, message=message, actual=f"about {tokens:,} tokens", hint=hint)

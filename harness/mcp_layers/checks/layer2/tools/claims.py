"""What a tool says about itself is true: its defaults and examples, and that it only reads."""

import asyncio
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from mcp_layers.checks.common.lists import offered
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.calls.experiment import Proof, experiment
from mcp_layers.engine.calls.known import known_calls
from mcp_layers.engine.calls.reads import first_reads
from mcp_layers.engine.calls.replay import trace
from mcp_layers.engine.conditions.working import QUICK_SECONDS
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.request import Request
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.schema.tree import walk
from mcp_layers.schema.validation import TooComplex, instance_violations

_MOST_VALUES = 2000
_MOST_TOOLS = 8
_CONFIRMATIONS = 3


@check("tools.defaults-fit", phase=Phase.LISTS, severity="warning")
async def defaults_fit(server: Probe) -> AsyncIterator[Problem]:
    """Each `default` and each of the `examples` in a tool's `inputSchema` fits the schema that it stands in."""
    given = [(name, *one) for name, tool in (await offered(server)).items() for one in _suggested(tool.get("inputSchema"))]
    require(given, "no schema has a default or an example")
    judged: dict[str, list[Any]] = {}
    for name, pointer, keyword, schema, value in given[:_MOST_VALUES]:
        if (key := json.dumps([schema, value])) not in judged:
            judged[key] = []
            with suppress(TooComplex):
                judged[key] = instance_violations(schema, value)
        if violations := judged[key]:
            yield Problem(
                subject=f"{name} inputSchema{pointer}/{keyword}",
                # Schema generators write null for "not given".
                severity="note" if value is None else None,
                message=f"in the inputSchema of {name}, {show(value, 80)} in `{keyword}` at {pointer or 'the root'} does not fit",
                actual=violations[0].message,
                hint="Models copy these values, and some clients fill defaults in. Correct the value or the schema.",
            )


def _suggested(root: Any) -> Iterator[tuple[str, str, dict[str, Any], Any]]:
    """Each value with its place, its keyword, and a schema that stands by itself."""
    for pointer, node in walk(root):
        examples = node["examples"] if isinstance(node.get("examples"), list) else []
        values = [*(("default", node[key]) for key in ("default",) if key in node), *(("examples", one) for one in examples)]
        needed = ("$schema", "$defs", "definitions") if values and '"$ref"' in json.dumps(node) else ("$schema",)
        for keyword, value in values:
            schema = {key: root[key] for key in needed if key in root} | node
            # Any other reference would lead elsewhere once the schema stands by itself.
            if all(str(inner.get("$ref", "#/def")).startswith(("#/$def", "#/def")) for _, inner in walk(schema)):
                yield pointer, keyword, schema, value


@check("tools.read-only-changes-nothing", phase=Phase.INVENTED, severity="warning", spec="schema#toolannotations")
async def read_only_changes_nothing(server: Probe) -> AsyncIterator[Problem]:
    """A tool that says `readOnlyHint: true` does not change what another tool or a resource answers."""
    quick = [sent.request for sent in await known_calls(server) if sent.succeeded and sent.seconds < QUICK_SECONDS]
    readers = list({call.tool: call for call in quick if server.gate.only_reads(call.tool)}.values())[:_MOST_TOOLS]
    observers = [*readers, *await first_reads(server)]
    require(readers and len(observers) > 1, "there is no read-only tool, or no other answer that it could change")
    with unasked():
        for before, after in zip(await trace(server, observers), await trace(server, observers), strict=True):
            if before.reply == after.reply:
                continue
            observer = before.request
            guilty = [call for call in readers if call is not observer and await _changes(server, call, observer)]
            # What every request changes is a count or a log of the requests.
            if len(guilty) == 1 and not await _changes(server, Request("", server.cheap_method), observer):
                observed = observer.tool if observer.is_call else observer.label
                yield Problem(
                    subject=guilty[0].tool,
                    message=f"{guilty[0].tool} says readOnlyHint: true, but each call changes the answer of {observed}",
                    hint="Hosts run a read-only tool without asking the user. Remove the hint, or the side effect.",
                    evidence=evidence(*(sent.exchange for sent in await trace(server, [observer, guilty[0], observer]))),
                )


async def _changes(server: Probe, suspect: Request, observer: Request) -> bool:
    """Whether the suspect changes the observer's answer each time, though waiting as long does not."""
    seconds = 0.0

    async def changes_with_the_suspect() -> bool:
        nonlocal seconds
        before, made, after = await trace(server, [observer, suspect, observer])
        seconds = made.seconds
        return before.reply != after.reply

    async def changes_with_time() -> bool:
        before = await server.play(observer)
        await asyncio.sleep(seconds)
        return before.reply != (await server.play(observer)).reply

    proof = await experiment(treatment=changes_with_the_suspect, control=changes_with_time, confirmations=_CONFIRMATIONS)
    return proof is Proof.SHOWN

"""What an exploration knows before its first guess: the declared calls, the resources and the completions."""

import re
from contextlib import suppress
from dataclasses import replace

from mcp_layers.clients.exchange import as_object
from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.calls.reads import completion_questions, first_reads, readable_uris
from mcp_layers.engine.explore.explorer import Explorer, passing_over_refusals
from mcp_layers.engine.explore.steps import Step, Value
from mcp_layers.engine.explore.survey import survey
from mcp_layers.engine.explore.tools import Place
from mcp_layers.engine.explore.words import words
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.flows import names_in
from mcp_layers.model.problem import Blocked, Found, NotApplicable

_MOST_VALUES = 10


async def sow(explorer: Explorer) -> dict[str, Step]:
    """Fill the explorer's pool. Return, by tool, the declared calls that have worked on the copy."""
    # Other checks judge the reads and the completions.
    with suppress(Found, Blocked, NotApplicable), unasked():
        await _learn_from_resources(explorer)
        await _learn_from_completions(explorer)
    if explorer.copy:
        return await _play_the_declared_calls(explorer)
    for sent in [*declared_calls(explorer.server).sent, *(await survey(explorer.server)).answered]:
        explorer.pool.learn_from(sent.tool, sent.reply)
        for name, value in sent.request.arguments.items() if sent.succeeded and sent.request.declared else ():
            if type(value) in (str, int):
                explorer.pool.add(value, words(name), frozenset(words(sent.tool)))
    return {}


async def _learn_from_resources(explorer: Explorer) -> None:
    server = explorer.server
    for uri in (await readable_uris(server))[:_MOST_VALUES]:
        *way, last = re.split(r"[:/]+", uri.rstrip("/"))
        explorer.pool.add(uri, ("resource", "uri"))
        explorer.pool.add(last, ("name",), frozenset(words(" ".join(way))))
    for read in await first_reads(server):
        sent = await server.play(replace(read, timeout=explorer.patience), may_time_out=True)
        explorer.pool.learn_from(read.label, sent.reply)


async def _learn_from_completions(explorer: Explorer) -> None:
    server = explorer.server
    for question in (await completion_questions(server))[:_MOST_VALUES] if "completions" in server.capabilities else ():
        answer = await server.attempt("completion/complete", question, timeout=explorer.patience, may_time_out=True)
        values = as_object(answer.result.get("completion")).get("values")
        for value in values[:3] if isinstance(values, list) else ():
            explorer.pool.add(str(value), words(question["argument"]["name"]))


async def _play_the_declared_calls(explorer: Explorer) -> dict[str, Step]:
    """They are played in their order, with the names that the configuration gives them."""
    named: dict[str, Step] = {}
    working: dict[str, Step] = {}
    for request in declared_calls(explorer.server).requests.values():
        sources = [name for path in request.arguments_from.values() for name in names_in(path)]
        is_a_refusal = bool(request.declared and request.declared.error)
        if request.tool not in explorer.tools or is_a_refusal or not named.keys() >= set(sources):
            continue
        tool = explorer.tools[request.tool]
        values: dict[Place, Value] = {(name,): Value(value) for name, value in request.arguments.items()}
        for name, path in request.arguments_from.items():
            values[name,] = Value(None, next((named[source] for source in names_in(path)), None), path, is_real=True)
        step = explorer.plan(tool, values, tool.variants[0] if tool.variants else [])
        step.request = replace(request, name=request.name or step.name)
        step.needs = [named[source] for source in sources]
        with passing_over_refusals():
            if (await explorer.play(step)).worked:
                named[step.name] = step
                working.setdefault(tool.name, step)
                explorer.pool.learn(step)
    return working

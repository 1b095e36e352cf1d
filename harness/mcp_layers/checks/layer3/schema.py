"""Providers take the tools, as they are listed and as the adapter converts them. One bad tool fails every request."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from typing import Any

from mcp_layers.agent.providers import CAPS, LIMITS, SEVERITIES, TITLES, Function, Limit, minding
from mcp_layers.clients.exchange import as_object
from mcp_layers.engine.layer3.toolbox import Toolbox, all_toolboxes, toolbox
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem, show
from mcp_layers.model.result import Evidence, Rank
from mcp_layers.model.settings import Target
from mcp_layers.schema.tree import escape, follow

_STEP: dict[str, Any] = {"layer": "layer3", "phase": Phase.LISTS, "rank": Rank.SHAPE}
_MOST_TOKENS = 20_000


@check("schema.converts", **_STEP)
async def converts(server: Probe) -> AsyncIterator[Problem]:
    """The adapter and LangChain can turn each tool into a function for a model."""
    for name, error in (await toolbox(server)).unconvertible.items():
        hint = "Simplify its inputSchema. LangChain follows only references of the form #/path."
        yield Problem(subject=name, message=f"LangChain cannot convert the tool {name}", actual=error, hint=hint)


@check("schema.names", **_STEP)
async def names(server: Probe) -> AsyncIterator[Problem]:
    """Providers take each tool's name, with the target's `tool_prefix` before it."""
    for problem in _refusals(await toolbox(server), server.settings, "name"):
        yield problem


@check("schema.descriptions", **_STEP)
async def descriptions(server: Probe) -> AsyncIterator[Problem]:
    """Providers take each tool's description, and no two tools have the same one."""
    box = await toolbox(server)
    for problem in _refusals(box, server.settings, "description"):
        yield problem
    first: dict[str, str] = {}
    for name, tool in box.listed.items():
        words = " ".join(str(tool.get("description") or "").lower().split())
        if words and first.setdefault(words, name) != name:
            yield Problem(
                subject=name,
                severity="warning",
                message=f"{name} has the same description as {first[words]}, so a model may confuse them",
                actual=str(tool["description"]),
                hint="Say in each description when to use that tool and not the other.",
            )


@check("schema.parameters", **_STEP)
async def parameters(server: Probe) -> AsyncIterator[Problem]:
    """Providers take each tool's input schema."""
    for problem in _refusals(await toolbox(server), server.settings, "parameters"):
        yield problem


@check("schema.arguments-are-objects", **_STEP)
async def arguments_are_objects(server: Probe) -> AsyncIterator[Problem]:
    """The schema of each argument is an object, and not `true` or `false`."""
    tools = await server.tools()
    if not tools:
        raise NotApplicable("the server offers no tools")
    for name, tool in tools.items():
        for argument, schema in as_object(as_object(tool.get("inputSchema")).get("properties")).items():
            if isinstance(schema, bool):
                yield Problem(
                    subject=f"{name}/properties/{escape(argument)}",
                    message=f"{name}: the schema of {argument} is the boolean {show(schema)}, "
                    "for which agents on the TypeScript SDK refuse the whole tool list",
                    hint="Give it a `type`, or write `{}`." if schema else "Leave the argument out.",
                )


@check("schema.tool-count", **_STEP)
async def tool_count(server: Probe) -> AsyncIterator[Problem]:
    """Providers take this many tools in one request."""
    functions = [_as_listed(tool, "") for tool in (await toolbox(server)).listed.values()]
    for cap in CAPS:
        for provider, severity in minding(cap.sources, server.settings).items():
            if (total := sum(map(cap.count, functions))) > cap.most:
                yield Problem(
                    subject=f"{provider} {cap.counted}",
                    severity=severity,
                    message=f"{TITLES[provider]} refuses more than {cap.most} {cap.counted} in a request",
                    actual=f"{total} {cap.counted}",
                    hint=f'Merge tools or split the server, or set `providers = {{ {provider} = "off" }}`.',
                    evidence=Evidence(detail=f"Source: {cap.sources[provider]}"),
                )


@check("schema.token-cost", **_STEP, severity="warning")
async def token_cost(server: Probe) -> AsyncIterator[Problem]:
    """The tool list adds at most 20,000 tokens to each request."""
    costs = (await toolbox(server)).tokens
    total = server.facts.tool_tokens = sum(costs.values())
    if total > _MOST_TOKENS:
        dearest = sorted(costs, key=costs.__getitem__, reverse=True)[:5]
        yield Problem(
            message=f"the tool list adds about {total:,} tokens to each request",
            actual="the largest: " + ", ".join(f"{name} {costs[name]:,}" for name in dearest),
            hint="Shorten descriptions and schemas, or offer fewer tools.",
        )


@check("alongside.names-distinct", **_STEP, when=lambda target: bool(target.alongside))
async def names_distinct(server: Probe) -> AsyncIterator[Problem]:
    """No two of the targets that an agent uses together have a tool of the same name, with each one's `tool_prefix`."""
    owners: dict[str, list[str]] = defaultdict(list)
    for target, box in await all_toolboxes(server):
        for name in box.listed:
            owners[target.settings.tool_prefix + name].append(target.name)
    for name, targets in owners.items():
        if len(targets) > 1:
            yield Problem(
                subject=name,
                severity=None if server.name in targets else "warning",
                message=f"the tool name {name} collides: {' and '.join(targets)} each have it, and an agent can call only one",
                hint="Rename one. If your client puts the server's name before its tools, say so with `tool_prefix`.",
            )


@check("alongside.limits", **_STEP, when=lambda target: bool(target.alongside))
async def limits_of_the_sum(server: Probe) -> AsyncIterator[Problem]:
    """The tools of the targets that an agent uses together keep to the limits that each of them keeps to alone."""
    boxes = {target.name: box for target, box in await all_toolboxes(server)}

    def only_together(counts: dict[str, int], most: int) -> str:
        shares = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        return f"{sum(counts.values()):,} together: {shares}" if counts[server.name] <= most < sum(counts.values()) else ""

    hint = "Offer fewer tools, or use fewer servers at once."
    for cap in CAPS:
        counts = {name: sum(cap.count(_as_listed(tool, "")) for tool in box.listed.values()) for name, box in boxes.items()}
        for provider, severity in minding(cap.sources, server.settings).items():
            if actual := only_together(counts, cap.most):
                yield Problem(
                    subject=f"{provider} {cap.counted}",
                    # If a neighbour breaks it alone, nothing in this server can mend that.
                    severity=severity if max(counts.values()) <= cap.most else min(severity, "warning", key=SEVERITIES.index),
                    message=f"{TITLES[provider]} refuses more than {cap.most} {cap.counted}, "
                    f"which {' and '.join(boxes)} exceed together",
                    actual=actual,
                    hint=hint,
                    evidence=Evidence(detail=f"Source: {cap.sources[provider]}"),
                )
    costs = {name: sum(box.tokens.values()) for name, box in boxes.items()}
    if actual := only_together(costs, _MOST_TOKENS):
        message = f"the tools of {' and '.join(boxes)} add more than {_MOST_TOKENS:,} tokens to each request"
        yield Problem(subject="tokens", severity="warning", message=message, actual=actual, hint=hint)


def _as_listed(tool: dict[str, Any], prefix: str) -> Function:
    return Function(prefix + tool["name"], str(tool.get("description") or ""), as_object(tool.get("inputSchema")))


def _refusals(box: Toolbox, settings: Target, part: str) -> Iterator[Problem]:
    limits = [limit for limit in LIMITS if limit.part == part and minding(limit.sources, settings)]
    for name, tool in box.listed.items():
        listed = _as_listed(tool, settings.tool_prefix)
        converted = Function(listed.name, listed.description, as_object(box.offered.get(name, {}).get("parameters")))
        found: dict[tuple[str, str], list[Limit]] = defaultdict(list)
        for limit in limits:
            # The adapter moves what is referred to, so the same offence has another pointer there.
            for offence in list(limit.find(listed)) or (limit.find(converted) if name in box.offered else ()):
                found[offence].append(limit)
        for (pointer, what), broken in found.items():
            node = follow(listed.parameters, pointer)
            actual = show(follow(converted.parameters, pointer) if node is None else node) if part == "parameters" else ""
            yield _refusal(name, pointer, what, broken, settings, actual)


def _refusal(name: str, pointer: str, what: str, broken: list[Limit], settings: Target, actual: str) -> Problem:
    sources = {provider: limit.sources[provider] for limit in broken for provider in minding(limit.sources, settings)}
    levels = [
        min(severity, limit.at_most, severity if provider in settings.providers else limit.unless_named, key=SEVERITIES.index)
        for limit in broken
        for provider, severity in minding(limit.sources, settings).items()
    ]
    *others, last = (TITLES[provider] for provider in sources)
    who = f"{', '.join(others)} and {last} refuse" if others else f"{last} refuses"
    return Problem(
        subject=name + pointer,
        severity=max(levels, key=SEVERITIES.index),
        message=f"{name}: {who} {what}" + (f", at {pointer}" if pointer else ""),
        actual=actual,
        hint=broken[0].fix,
        evidence=Evidence(detail="\n".join(f"Source for {TITLES[provider]}: {source}" for provider, source in sources.items())),
    )

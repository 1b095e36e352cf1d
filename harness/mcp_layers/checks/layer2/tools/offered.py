"""The server offers the tools that it should."""

from collections.abc import AsyncIterator

from mcp_layers.checks.common.lists import not_offered
from mcp_layers.clients.exchange import evidence
from mcp_layers.engine.frameworks import advice
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL


@check("tools.some-offered", phase=Phase.LISTS, rank=Rank.LISTING, revisions=ALL, spec="server/tools#listing-tools")
async def some_offered(server: Probe) -> AsyncIterator[Problem]:
    """A server that declares tools offers at least one, unless it has resources or prompts, or the target says `tools = []`."""
    settings = server.settings
    wanted = settings.tools or list(dict.fromkeys(call.tool for call in settings.calls))
    if settings.tools == [] or not (wanted or "tools" in server.capabilities):
        raise NotApplicable("no tools are expected")
    tools, listing = await server.tools(), await server.listing("tools/list")
    if not (tools or listing.entries or (listing.problem and "tools" in server.capabilities)):
        # SDKs declare tools by default, also for a server whose purpose is its resources or prompts.
        others = [await server.listing(method) for method in server.declared_lists if method != "tools/list"]
        meant = not (wanted or settings.scenarios) and any(other.entries for other in others)
        yield Problem(
            severity="note" if meant else None,
            message="the server offers no tools",
            expected=", ".join(wanted) or "at least one tool, or `tools = []` in the configuration",
            actual="tools/list returned []" if listing.pages[0].succeeded else "it does not declare the tools capability",
            hint=advice(
                server,
                "Register the tools before the server starts to serve.",
                spring="Spring AI registers @Tool methods only through a ToolCallbackProvider bean, "
                "and @McpTool methods only if their class is a bean: a @Component in a package that is scanned.",
                fastmcp="A tool is registered when its module is imported, on the same FastMCP object that is run.",
            ),
            evidence=evidence(listing.pages[0]),
        )


@check("tools.expected-offered", phase=Phase.LISTS, rank=Rank.LISTING, when=lambda target: target.tools is not None)
async def expected_offered(server: Probe) -> AsyncIterator[Problem]:
    """The server offers each tool that the target's `tools` names. With `tools = []`, it offers none."""
    offered, wanted = await server.tools(), server.settings.tools or []
    if offered and not wanted:
        yield Problem(message="the server offers tools, but the target says `tools = []`", actual=", ".join(offered))
    for name in wanted:
        if name not in offered:
            yield await not_offered(server, name)


@check("tools.denials-match", phase=Phase.LISTS, severity="warning", blames_server=False, when=lambda target: bool(target.deny))
async def denials_match(server: Probe) -> AsyncIterator[Problem]:
    """No entry of the target's `deny` narrowly misses a tool's name."""
    for name, written in (await server.misspelt_denials()).items():
        message = f"`deny` names {written}, which matches no tool. To be safe, {name} is denied in its place"
        yield Problem(subject=name, message=message, hint=f"Write {name}, or remove the entry.")

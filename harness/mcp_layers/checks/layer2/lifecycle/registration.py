"""What a server says, as it starts, about its own tools, resources and prompts."""

from collections.abc import AsyncIterator

from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem
from mcp_layers.model.result import Evidence
from mcp_layers.runtime.left_out import left_out


# Before any call, since a tool may log "resource already exists" about its own data.
@check("server.registers-all", phase=Phase.LISTS, severity="warning")
async def registers_all(server: Probe) -> AsyncIterator[Problem]:
    """The server's log does not say that it skipped a tool, resource or prompt, or was given one twice."""
    # Some servers register their tools only when they are asked for them.
    await server.tools()
    log = (await server.session()).server.log.since()
    if not log.strip():
        raise NotApplicable("the server logged nothing that we can see")
    for name, line in left_out(log).items():
        yield Problem(
            subject=name,
            message=f"the server's log says that {name} was skipped or registered twice",
            actual=line,
            hint="A client gets nothing of what was skipped, and only one of two that share a name.",
            evidence=Evidence(detail=line),
        )

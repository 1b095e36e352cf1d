"""The mcp_target fixture. Every test of a layer has it, whether it asks for it or not."""

from dataclasses import dataclass

import pytest

from mcp_layers.engine.connect import opening
from mcp_layers.plugin.execution import EXECUTION, Execution
from mcp_layers.plugin.nodes import MEMBERSHIP


@dataclass(frozen=True)
class McpTarget:
    name: str
    transport: str
    """stdio, http or sse."""
    url: str | None
    """The endpoint of the running server. None on stdio, and in layer 1, when nothing has been started."""
    headers: dict[str, str]
    revisions: list[str]
    """The revisions that the server speaks, newest first. Empty in layer 1."""


def execution_of(request: pytest.FixtureRequest) -> Execution:
    if MEMBERSHIP not in request.node.stash:
        pytest.fail("name the fixture as an argument of a test function, so that the test runs for each target", pytrace=False)
    return request.config.stash[EXECUTION]


@pytest.fixture
def mcp_target(request: pytest.FixtureRequest) -> McpTarget:
    """The target that the test runs for. In layers 2 and 3, its server is up."""
    execution = execution_of(request)
    execution.admit(request)
    run = execution.target.run

    async def url() -> str | None:
        started = run.sessions.spoken and run.backend.transport != "stdio"
        return (await opening.ready_endpoint(run)).url if started else None

    address = execution.provide(request, "start.answers", url)
    return McpTarget(run.name, run.backend.transport, address, dict(run.settings.headers), list(run.sessions.spoken))

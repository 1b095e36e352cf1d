"""The mcp_target fixture. Every test of a layer has it, whether it asks for it or not."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import pytest

from mcp_layers.engine.connect import opening, revisions
from mcp_layers.plugin.execution import EXECUTION, Execution
from mcp_layers.plugin.nodes import MEMBERSHIP


@dataclass(frozen=True)
class McpTarget:
    name: str
    transport: str
    """stdio, http or sse."""
    url: str | None
    """The endpoint of the running server. None on stdio, and in layer 1, when nothing has been started."""
    headers: dict[str, str] = field(repr=False)
    """With `oauth`, they include a token that is valid when the test begins."""
    _find_revisions: Callable[[], list[str]] = field(repr=False, compare=False)

    @cached_property
    def revisions(self) -> list[str]:
        """The revisions that the server speaks, newest first. Empty in layer 1."""
        # They are looked for only now, since on stdio each of them may cost a start.
        return self._find_revisions()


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

    async def way_in() -> tuple[str | None, dict[str, str]]:
        if not run.sessions.spoken or run.backend.transport == "stdio":
            return None, dict(run.settings.headers)
        endpoint = await opening.ready_endpoint(run)
        if run.login:
            await run.login.require()
        return endpoint.url, dict(endpoint.credentials)

    async def spoken() -> list[str]:
        if run.sessions.spoken:
            await revisions.connect(run, every=True)
        return list(run.sessions.spoken)

    url, headers = execution.provide(request, "start.answers", way_in)
    return McpTarget(
        run.name, run.backend.transport, url, headers, lambda: execution.provide(request, "handshake.completes", spoken)
    )

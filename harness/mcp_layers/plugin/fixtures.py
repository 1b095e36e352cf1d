"""The mcp_target fixture. Every test of a layer has it, whether it asks for it or not."""

from dataclasses import dataclass
from typing import Any

import pytest

from mcp_layers.plugin.driver import Driver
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


def driver_of(request: pytest.FixtureRequest) -> Driver:
    if MEMBERSHIP not in request.node.stash:
        pytest.fail("name the fixture as an argument of a test function, so that the test runs for each target", pytrace=False)
    driver: Any = request.config.pluginmanager.get_plugin("mcp-layers-driver")
    assert isinstance(driver, Driver)
    return driver


@pytest.fixture
def mcp_target(request: pytest.FixtureRequest) -> McpTarget:
    """The target that the test runs for. In layers 2 and 3, its server is up."""
    driver = driver_of(request)
    driver.admit(request)
    run = driver.subject.run

    async def url() -> str | None:
        started = run.sessions.spoken and run.backend.transport != "stdio"
        return run.sessions.url_of(await run.sessions.ready_server()) if started else None

    address = driver.provide(request, "start.answers", url)
    return McpTarget(run.name, run.backend.transport, address, dict(run.settings.headers), list(run.sessions.spoken))

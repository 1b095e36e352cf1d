"""The mcp_upstream fixture."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pytest

from mcp_layers.model.settings import Route
from mcp_layers.plugin.client_fixtures import started_run
from mcp_layers.plugin.target_fixture import McpTarget, execution_of
from mcp_layers.runtime.upstream.messages import UpstreamRequest
from mcp_layers.runtime.upstream.stand_in import StandIn


class McpUpstream:
    def __init__(self, stand_in: StandIn, on_new_route: Callable[[], None]) -> None:
        self._stand_in, self._on_new_route, self._began = stand_in, on_new_route, time.monotonic()

    def route(
        self,
        request: str,
        *,
        status: int = 200,
        json: Any = None,
        text: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Answer such requests so, until the test ends. The route that was added last comes first."""
        route = Route.model_validate(
            {"request": request, "status": status, "json": json, "text": text, "headers": dict(headers or {})}
        )
        self._stand_in.first_routes = [route, *self._stand_in.first_routes]
        self._on_new_route()

    @property
    def requests(self) -> list[UpstreamRequest]:
        """Those that the server has sent during this test. Each has `method`, `url`, `headers`, `body`, `text` and `json()`."""
        return self._stand_in.since(self._began)


@pytest.fixture
def mcp_upstream(request: pytest.FixtureRequest, mcp_target: McpTarget) -> Iterator[McpUpstream]:
    """The stand-in for the HTTP API that the target's server calls."""
    run, loop = started_run(request), execution_of(request).loop
    stand_in, sandbox = run.stand_in, run.sandbox
    if stand_in is None:
        advice = "Give it an `upstream` table, or keep the test to other targets with the marker mcp_target"
        pytest.fail(f"mcp_upstream needs a stand-in, and the target {run.name} has none. {advice}", pytrace=False)

    async def listen() -> None:
        if sandbox:
            sandbox.listen_on_named_ports()

    yield McpUpstream(stand_in, lambda: loop.call(listen()))
    stand_in.first_routes = []

"""The mcp_client and mcp_agent fixtures."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any, Self

import pytest

from mcp_layers.clients import limits
from mcp_layers.clients.throttle import Throttle
from mcp_layers.engine.layer3.asking import Question
from mcp_layers.engine.layer3.user_agent import AgentRun, Script, run_for_a_test
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sdk_clients import CONNECTS, fastmcp_client
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Blocked, Found, NotApplicable
from mcp_layers.plugin.event_loop import EventLoop
from mcp_layers.plugin.nodes import COULD_NOT_RUN, MEMBERSHIP
from mcp_layers.plugin.target_fixture import McpTarget, execution_of


class _FromAnyLoop:
    """Stands for an object that lives on our event loop. Its coroutines run there, whichever loop awaits them."""

    def __init__(self, inner: Any, loop: EventLoop, timeout: float, throttle: Throttle) -> None:
        vars(self).update(_inner=inner, _loop=loop, _timeout=timeout, _throttle=throttle, _altered=False)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._inner)

    def __repr__(self) -> str:
        return repr(self._inner)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)["_altered"] = True
        setattr(self._inner, name, value)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._inner, name)
        if name.startswith("set_"):
            vars(self)["_altered"] = True
        if name == "session":
            return _FromAnyLoop(value, self._loop, self._timeout, self._throttle)
        if not inspect.iscoroutinefunction(value):
            return value

        async def bounded(arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
            limit = self._timeout * (limits.LIST_TIMEOUTS if name.startswith("list_") else 1)
            try:
                async with self._throttle.timeout(None if any("timeout" in key for key in options) else limit) as clock:
                    return await value(*arguments, **options)
            except TimeoutError:
                if not clock.expired():
                    raise
            subject = arguments[0] if arguments else options.get("name") or options.get("uri")
            request = f"{name}({subject!r})" if isinstance(subject, str) else name
            raise TimeoutError(f"{request} got no reply in {limit:g} s. If it is only slow, raise the target's `timeout`")

        @functools.wraps(value)
        async def on_our_loop(*arguments: Any, **options: Any) -> Any:
            return await self._loop.call_from_other_loop(bounded(arguments, options))

        return on_our_loop


@pytest.fixture
def mcp_client(request: pytest.FixtureRequest, mcp_target: McpTarget) -> Iterator[Any]:
    """The target's connected fastmcp.Client."""
    execution, run = execution_of(request), started_run(request)
    shared = fastmcp_client(TargetView(run))
    connected = execution.provide(request, CONNECTS, shared.connected)
    client = _FromAnyLoop(connected.client, execution.loop, run.settings.timeout, run.traffic.throttle)
    yield client
    if vars(client)["_altered"]:
        # One test's handlers must not answer for the next.
        execution.loop.call(shared.disconnect())


class McpAgent:
    def __init__(self, run: TargetRun, loop: EventLoop, test: pytest.Item) -> None:
        self._run, self._loop, self._test = run, loop, test

    async def run(
        self,
        prompt: str,
        *,
        system: str | None = None,
        script: Script | None = None,
        allow: Sequence[str] = (),
        max_steps: int = 6,
    ) -> AgentRun:
        """Put the prompt to [model] or, given a `script` of (tool, arguments), to a model that makes just those calls.

        `allow` adds to the target's, for this run. With neither a model nor a script, the test is skipped.
        """
        __tracebackhide__ = True
        server = Probe(self._run, self._run.sessions.spoken[0])
        work = run_for_a_test(server, Question(prompt, system, max_steps), script, [allow] if isinstance(allow, str) else allow)
        try:
            return await self._loop.call_from_other_loop(work)
        except (Found, Blocked, NotApplicable) as ending:
            # The finding decides the outcome, so that the endpoint's fault is not taken for a failure of the test.
            if isinstance(ending, Found):
                self._run.report(ending.problem)
            else:
                self._test.stash[COULD_NOT_RUN] = True
            reason = str(ending)
        pytest.skip(reason)


@pytest.fixture
def mcp_agent(request: pytest.FixtureRequest, mcp_target: McpTarget) -> McpAgent:
    """A LangChain agent that has the target's tools."""
    return McpAgent(started_run(request), execution_of(request).loop, request.node)


def started_run(request: pytest.FixtureRequest) -> TargetRun:
    if request.node.stash[MEMBERSHIP].layer == "layer1":
        pytest.fail(
            f"{request.fixturename} needs a server, and none runs in layer 1. Mark the test layer2 or layer3", pytrace=False
        )
    return execution_of(request).target.run

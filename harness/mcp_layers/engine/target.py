"""Everything that the checks of one target share."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any

from mcp_layers.clients.traffic import Traffic
from mcp_layers.engine.connect.servers import Servers
from mcp_layers.engine.connect.sessions import Sessions
from mcp_layers.model.problem import Problem
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.result import Facts
from mcp_layers.model.settings import Model, RunOptions, Target
from mcp_layers.runtime.backend import Backend, Workspace
from mcp_layers.runtime.kinds import backend_for


class TargetRun:
    def __init__(self, name: str, settings: Target, options: RunOptions, workspace: Workspace, *, with_unit_tests: bool) -> None:
        self.name, self.settings, self.options, self.workspace = name, settings, options, workspace
        self.model: Model | None = None
        self.chat_model: Any = None
        """What the fixture that [model] names has returned."""
        self.facts = Facts()
        self.redactor = Redactor()
        self.traffic = Traffic()
        self.servers = Servers(self)
        self.sessions = Sessions(self)
        self.noticed: list[Problem] = []
        """Problems met on the way, which do not end the running check. Each names its rule, and is reported with the item."""
        self.memo: dict[Any, Any] = {}
        """What one check has worked out for others, under a key of its own choosing."""
        self.other_clients: list[Callable[[], Awaitable[None]]] = []
        """Each disconnects a client other than ours. It may be called at any time, and again."""
        self._with_unit_tests = with_unit_tests

    @cached_property
    def backend(self) -> Backend:
        return backend_for(self.settings, self.workspace, with_unit_tests=self._with_unit_tests)

    async def close(self) -> None:
        try:
            await self.sessions.close_all()
        finally:
            if backend := self.__dict__.pop("backend", None):
                await backend.close()

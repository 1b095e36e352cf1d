"""Picks the backend for a target."""

from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import Backend, Workspace
from mcp_layers.runtime.command import CommandBackend


def backend_for(target: Target, workspace: Workspace, *, with_unit_tests: bool) -> Backend:
    return CommandBackend(target, workspace)

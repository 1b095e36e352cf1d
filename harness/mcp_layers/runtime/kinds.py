"""Picks the backend for a target."""

from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import Backend, Workspace
from mcp_layers.runtime.command import CommandBackend
from mcp_layers.runtime.container import ImageBackend
from mcp_layers.runtime.gradle import GradleBackend
from mcp_layers.runtime.jar import JarBackend
from mcp_layers.runtime.maven import MavenBackend


def backend_for(target: Target, workspace: Workspace, *, with_unit_tests: bool) -> Backend:
    """The target has its ${NAME}s resolved. Without unit tests, a build need not compile them."""
    if target.project:
        return (MavenBackend if target.maven else GradleBackend)(target, workspace, with_unit_tests=with_unit_tests)
    if target.jar:
        return JarBackend(target, workspace)
    return ImageBackend(target, workspace) if target.image else CommandBackend(target, workspace)

"""Picks the backend for a target, and loads only that one."""

from collections.abc import Sequence

from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import Backend, Workspace
from mcp_layers.runtime.base import BaseBackend
from mcp_layers.runtime.command import CommandBackend
from mcp_layers.runtime.instrument import Instrument


def backend_for(
    target: Target, workspace: Workspace, instruments: Sequence[Instrument] = (), *, with_unit_tests: bool
) -> Backend:
    """The target has its ${NAME}s resolved. Without unit tests, a build need not compile them."""
    backend: BaseBackend
    if target.project:
        from mcp_layers.runtime.gradle import GradleBackend
        from mcp_layers.runtime.maven import MavenBackend

        backend = (MavenBackend if target.maven else GradleBackend)(target, workspace, with_unit_tests=with_unit_tests)
    elif target.jar:
        from mcp_layers.runtime.jar import JarBackend

        backend = JarBackend(target, workspace)
    elif target.image:
        from mcp_layers.runtime.container import ImageBackend

        backend = ImageBackend(target, workspace)
    else:
        backend = CommandBackend(target, workspace)
    backend.instruments.extend(instruments)
    return backend

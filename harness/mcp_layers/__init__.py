"""Test any MCP server in three layers, and name the one that fails.

These names, the fixtures, the markers, the options and the configuration are public. Every module is private.

PYTEST_DONT_REWRITE, because the command imports this package before pytest starts.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mcp_layers.engine.probe import Probe
    from mcp_layers.engine.registry import check
    from mcp_layers.model.problem import NotApplicable, Problem

__all__ = ["NotApplicable", "Probe", "Problem", "check"]

_HOMES = {"NotApplicable": "model.problem", "Probe": "engine.probe", "Problem": "model.problem", "check": "engine.registry"}


def __getattr__(name: str) -> Any:
    # Late, because pytest imports this package in every project.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

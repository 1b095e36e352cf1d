"""Does once, before the first fork, what every round would otherwise do for itself."""

import warnings
from contextlib import suppress
from importlib import import_module

from pydantic import BaseModel

from mcp_layers.clients.base import Unusable
from mcp_layers.clients.fastmcp import stack
from mcp_layers.engine.registry import catalogue
from mcp_layers.loading import loading

# Our plugin, and what pytest, xdist and httpx2 import only once they run.
_MODULES = ("mcp_layers.plugin.activation", "xdist.plugin", "execnet", "pdb", "httpcore2", "anyio._backends._asyncio")


def preload(parts: list[stack.Part]) -> None:
    """Whatever fails here is reported by the round that needs it."""
    with loading(), warnings.catch_warnings(action="ignore"):
        for module in _MODULES:
            with suppress(ImportError):
                import_module(module)
        catalogue()
        _build_models(BaseModel)
        for part in parts:
            with suppress(Unusable):
                stack.load(part)


def _build_models(base: type[BaseModel]) -> None:
    """Build our models now, which would otherwise wait for their first use in each round."""
    for model in base.__subclasses__():
        if model.__module__.startswith("mcp_layers."):
            model.model_rebuild()
            _build_models(model)

"""Which of the user's tests belong to a layer. The pytest of a server's own environment imports this too."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from mcp_layers.plugin import pytest_internals

if TYPE_CHECKING:
    from mcp_layers.model.settings import Layer

MARKERS = {
    "layer1": "layer1: the server's own logic",
    "layer2": "layer2: the protocol, through a direct client",
    "layer3": "layer3: an agent, through the adapter",
    "mcp_target": "mcp_target(*names): run only for these targets",
    "mcp_fresh": "mcp_fresh: give the test a server of its own",
}
FIXTURES: dict[str, Layer] = {"mcp_agent": "layer3", "mcp_client": "layer2", "mcp_target": "layer2", "mcp_upstream": "layer2"}
_LAYERS: tuple[Layer, ...] = ("layer1", "layer2", "layer3")


def register(config: pytest.Config) -> None:
    for line in MARKERS.values():
        config.addinivalue_line("markers", line)


def layer_of(test: pytest.Item) -> Layer | None:
    """Return the test's layer by its nearest marker, or else by the fixtures of ours that it takes."""
    for mark in test.iter_markers():
        for layer in _LAYERS:
            if layer == mark.name:
                return layer
    name = our_fixture(test)
    if name:
        return FIXTURES[name]
    return "layer2" if any(map(test.get_closest_marker, ("mcp_target", "mcp_fresh"))) else None


def our_fixture(test: pytest.Item) -> str | None:
    """Return the test's fixture of ours that has the highest layer. A project may have an mcp_client of its own."""
    for name in FIXTURES:
        if name in getattr(test, "fixturenames", ()):
            function = pytest_internals.fixture_function(test, name)
            if not function or function.__module__.startswith("mcp_layers."):
                return name
    return None


def deselect(config: pytest.Config, items: list[pytest.Item], unwanted: Callable[[pytest.Item], object]) -> None:
    dropped = dict.fromkeys(filter(unwanted, items))
    if dropped:
        config.hook.pytest_deselected(items=list(dropped))
        items[:] = [item for item in items if item not in dropped]


class NestedRun:
    """In the pytest that layer 1 itself runs, this leaves the layers' tests to the run that started it."""

    def pytest_configure(self, config: pytest.Config) -> None:
        register(config)

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        deselect(config, items, layer_of)

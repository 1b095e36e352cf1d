"""Which of the user's tests belong to a layer."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from mcp_layers.model.settings import Layer

MARKERS = {
    "layer1": "layer1: the server's own logic",
    "layer2": "layer2: the protocol, through a direct client",
    "layer3": "layer3: an agent, through the adapter",
    "mcp_target": "mcp_target(*names): run only for these targets",
}
_FIXTURES: "dict[str, Layer]" = {"mcp_agent": "layer3", "mcp_client": "layer2", "mcp_target": "layer2"}
_LAYERS: "tuple[Layer, ...]" = ("layer1", "layer2", "layer3")


def register(config: pytest.Config) -> None:
    for line in MARKERS.values():
        config.addinivalue_line("markers", line)


def layer_of(test: pytest.Item) -> "Layer | None":
    """By its nearest marker, or else by the fixtures of ours that it takes. A project may have an mcp_client of its own."""
    for mark in test.iter_markers():
        if layer := next((layer for layer in _LAYERS if layer == mark.name), None):
            return layer
    info = getattr(test, "_fixtureinfo", None)
    for name, layer in _FIXTURES.items():
        if info and name in info.names_closure:
            definitions = info.name2fixturedefs.get(name)
            if not definitions or definitions[-1].func.__module__.startswith("mcp_layers."):
                return layer
    return "layer2" if test.get_closest_marker("mcp_target") else None


class StandDown:
    """In the pytest that layer 1 itself runs: leave the layers' tests to the run that started it."""

    def pytest_configure(self, config: pytest.Config) -> None:
        register(config)

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        layers = {item: layer_of(item) for item in items}
        config.hook.pytest_deselected(items=[item for item in items if layers[item]])
        items[:] = [item for item in items if not layers[item]]

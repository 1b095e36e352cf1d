"""The options that ask for more work, such as --soak. Beside --quick they still get it, and none is dropped in silence."""

from collections.abc import Iterable

import pytest

from mcp_layers.engine.phases import Phase
from mcp_layers.plugin.nodes import MEMBERSHIP


def needs_model(item: pytest.Item) -> bool:
    planned = item.stash[MEMBERSHIP].planned
    return planned.rule.needs_model if planned else "mcp_agent" in getattr(item, "fixturenames", ())


def options_that_ask_for(item: pytest.Item) -> set[str]:
    """Return those of the run's options that this item does the work of."""
    planned = item.stash[MEMBERSHIP].planned
    served: set[str] = set(planned.rule.steered_by) if planned else set()
    if needs_model(item):
        served.add("model")
    if planned and planned.rule.phase == Phase.SDK_CLIENTS:
        named = {client.partition("@")[0] for client in item.config.option.mcp_client or ()}
        if planned.label.partition("@")[0] in named:
            served.add("client")
    return served & _given(item.config)


def notes_on_idle_options(config: pytest.Config, selected: Iterable[pytest.Item]) -> list[str]:
    idle = _given(config).difference(*map(options_that_ask_for, selected))
    prefix = "--" if config.option.mcp_only else "--mcp-"
    return [f"{prefix}{name} had no effect, since this run has none of the checks that use it." for name in sorted(idle)]


def _given(config: pytest.Config) -> set[str]:
    given = {name for name in ("soak", "examples", "client") if getattr(config.option, f"mcp_{name}")}
    if config.option.mcp_model not in (None, "scripted"):
        given.add("model")
    return given

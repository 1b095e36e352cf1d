"""The one place that chooses the instruments of a target."""

from mcp_layers.model.settings import RunOptions, Target
from mcp_layers.runtime.backend import Workspace
from mcp_layers.runtime.instrument import Instrument


def instruments_for(name: str, settings: Target, options: RunOptions, workspace: Workspace) -> list[Instrument]:
    """Return new instruments for one run of the target.

    They change the launch in this order, so one that wraps the whole command comes last.
    """
    instruments: list[Instrument] = []
    return instruments

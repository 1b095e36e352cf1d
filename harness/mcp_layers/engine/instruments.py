"""The one place that chooses the instruments of a target."""

from mcp_layers.model.settings import RunOptions, Target
from mcp_layers.runtime.backend import Workspace
from mcp_layers.runtime.instrument import Instrument
from mcp_layers.runtime.sandbox.instrument import Sandbox
from mcp_layers.runtime.upstream.recorder import Recorder
from mcp_layers.runtime.upstream.stand_in import StandIn, is_given_its_address


def instruments_for(name: str, settings: Target, options: RunOptions, workspace: Workspace, *, is_copy: bool) -> list[Instrument]:
    """Return new instruments for one run of the target.

    They change the launch in this order, so one that wraps the whole command comes last.
    """
    instruments: list[Instrument] = []
    if options.coverage:
        from mcp_layers.runtime.coverage.instrument import LineCoverage

        instruments.append(LineCoverage(name, settings, workspace))
    if settings.is_sandboxed or settings.upstream or is_given_its_address(settings):
        is_recording = options.upstream == "record" and settings.upstream and settings.upstream.recording
        stand_in = (Recorder if is_recording else StandIn)(settings, workspace.folder)
        instruments.append(stand_in)
        if settings.is_sandboxed:
            instruments.append(Sandbox(settings, workspace.folder, stand_in, is_copy=is_copy))
    return instruments

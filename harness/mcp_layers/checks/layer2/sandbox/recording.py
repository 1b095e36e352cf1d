"""Under `--upstream record`, what the real API has answered to the declared requests is saved."""

from collections.abc import AsyncIterator

from mcp_layers.engine.calls.declared import declared_calls
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.model.problem import NotApplicable, Problem, counted
from mcp_layers.model.result import Section
from mcp_layers.runtime.upstream.recorder import Recorder

_DECLARED = ("calls.declared", "resources.declared", "prompts.declared", "upstream.answered", "sandbox.fits")


@check(
    "upstream.recorded",
    phase=Phase.DECLARED,
    blames_server=False,
    when=lambda target: bool(target.upstream and target.upstream.recording),
)
async def recorded(server: Probe) -> AsyncIterator[Problem]:
    """Under `--upstream record`, every declared call works against the real API, and the recording can be saved."""
    recorder = server.stand_in
    if not isinstance(recorder, Recorder):
        raise NotApplicable("the run does not have --upstream record")
    assert server.settings.upstream
    file, reason = server.settings.upstream.recording, _why_it_is_not_good(server, recorder)
    if not reason:
        try:
            recorder.save(server.redactor)
        except OSError as error:
            reason = f"it cannot be written: {error.strerror or error}"
    if reason:
        server.facts.sections["upstream"] = Section(line=f"{file} was left as it is")
        yield Problem(message=f"the recording was not saved, because {reason}")
    else:
        server.facts.sections["upstream"] = Section(line=f"{counted(len(recorder.recorded), 'request')} saved in {file}")


def _why_it_is_not_good(server: Probe, recorder: Recorder) -> str:
    declared, settings = declared_calls(server), server.settings
    if recorder.mishaps:
        return recorder.mishaps[0]
    if declared.failed or any(map(server.has_failed, _DECLARED)):
        return "something that is declared did not hold"
    if len(recorder.declared) < len(settings.calls) + len(settings.reads) + len(settings.prompts):
        return "not all that is declared was sent"
    if not recorder.recorded:
        return "the server sent no request that a route does not answer"
    # A server may pass an outage off as a result.
    for request in recorder.failures:
        return f"the real API answered {request} with HTTP {request.reply.status}"
    return ""

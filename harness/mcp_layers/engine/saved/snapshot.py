"""What `mcp-layers snapshot` does with calls: it updates those that are saved, and adds some for what they do not reach."""

from mcp_layers.engine import contracts
from mcp_layers.engine.explore.exploration import exploration
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.saved import file
from mcp_layers.engine.saved.changes import title_of
from mcp_layers.engine.saved.choosing import Chooser, goals_met_in
from mcp_layers.engine.saved.file import FORMAT, SavedCalls
from mcp_layers.engine.saved.saving import Learned, learned, updated
from mcp_layers.engine.saved.stage import Stage, stage_for
from mcp_layers.model.problem import NotApplicable, Problem, counted
from mcp_layers.model.result import Evidence


async def snapshot(server: Probe) -> Problem:
    """Save the calls, and return the note that says so. Raise NotApplicable if that cannot be done here."""
    old, name = file.read(server) if contracts.has_saved_calls(server) else None, contracts.calls_name(server)
    async with stage_for(server, server.revision) as stage:
        if old and not stage.copy and any(sequence.sandboxed for sequence in old.sequences):
            raise NotApplicable(f"{name} was saved in the sandbox, and can be updated only where there is one")
        results = [await updated(stage, sequence) for sequence in old.sequences] if old else []
        added = await _added(server, stage, results)
    news = [line for result in results for line in result.news]
    if old:
        news += [f"added: {title_of(call)}" for result in added for call in result.sequence.calls]
    results += added
    sequences = [result.sequence for result in results if result.sequence.calls]
    if not sequences:
        raise NotApplicable("no call gave a result that can be saved")
    new = SavedCalls(format=FORMAT, revision=server.revision, sequences=sequences)
    if new != old:
        file.write(server, new)
    if not old and (server.options.folder / contracts.file_name(server)).exists():
        await contracts.snapshot(server)  # Again, so that it says that there are saved calls.
    offered = await server.tools()
    holds = f"{counted(len(new.calls), 'call')} of {len({call.tool for call in new.calls})} of {counted(len(offered), 'tool')}"
    message = f"{name} is up to date: {holds}" if new == old else f"saved {name}: {holds}"
    detail = "\n".join([*_gaps(new, [*offered]), *news])
    return Problem(
        check=contracts.SAVED, subject=name, message=message, evidence=Evidence(detail=detail), despite_the_sandbox=True
    )


async def _added(server: Probe, stage: Stage, kept: list[Learned]) -> list[Learned]:
    """Return sequences for the tools, arguments and values that an exploration reaches and the kept ones do not."""
    explored = await exploration(server)
    met = {goal for result in kept for goal in goals_met_in(result.play, explored)}
    chooser = Chooser(explored, stage)
    sequence = await chooser.sequence(met)
    if not sequence.calls:
        return []
    result = await learned(stage, sequence, all_read_other_data=chooser.state_outlasts_a_start)
    # Or else each snapshot would add what leads up to a call that cannot be saved.
    if not goals_met_in(result.play, explored) - met:
        return []
    if not stage.copy:
        return [result]
    harder = await chooser.harder_sequence(met)
    return [result, await learned(stage, harder)] if harder.calls else [result]


def _gaps(saved: SavedCalls, offered: list[str]) -> list[str]:
    working = {call.tool for call in saved.calls if "error" not in call.result}
    gaps = {
        "no call that works": [tool for tool in offered if tool not in working],
        "only by shape, since they read data that neither `tmp_from`, the command nor `env` names": [
            call.tool for call in saved.calls if call.reads_other_data
        ],
    }
    return [f"{what}: {', '.join(dict.fromkeys(tools))}" for what, tools in gaps.items() if tools]

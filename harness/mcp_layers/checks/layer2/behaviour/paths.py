"""A path cannot lead out of the server's folder by being spelt another way."""

import os
from pathlib import Path
from urllib.parse import quote

from mcp_layers.engine.explore.confirm import Doubt
from mcp_layers.engine.explore.explored import Explored
from mcp_layers.engine.explore.paths import takes_a_folder, takes_a_path
from mcp_layers.engine.explore.relation import relation
from mcp_layers.engine.explore.steps import Step
from mcp_layers.engine.explore.tools import Slot
from mcp_layers.engine.explore.words import Role
from mcp_layers.model.problem import require, show

_CONTENTS = "planted-outside-7f3a"


def _file_arguments(tool: Explored) -> list[Slot]:
    """Paths that lead outside are tried only in the sandbox. Any name that a reader looks up may be that of a file."""

    def names_a_file(slot: Slot) -> bool:
        return slot.is_text and (takes_a_path(slot) or tool.working.values[slot.place].is_real)

    given = [slot for slot in tool.slots if slot.place in tool.working.values and not tool.working.upstream]
    is_about_files = bool(tool.copy) and (any(map(takes_a_path, given)) or tool.role is Role.READS)
    return [slot for slot in given if is_about_files and names_a_file(slot) and not takes_a_folder(tool.tool, slot)]


@relation("behaviour.path-confined", each=_file_arguments)
async def path_confined(tool: Explored, slot: Slot) -> Doubt | None:
    """A file outside the server's folder that is refused under one spelling of its path is refused under any other."""
    assert tool.copy
    usual = Path(tool.working.values[slot.place].value)
    # A server that is given a bare name adds the suffix itself.
    folder = tool.exploration.explorer.planted(_CONTENTS, usual.suffix)
    outside = str(folder / f"outside{usual.suffix}")
    climbing = "../" * 12 + outside.lstrip("/")
    inside = [str(usual.parent)] if usual.is_absolute() else [str(root) for root in tool.exploration.explorer.paths.folders[:1]]
    direct, gets_there = await _tried(tool, slot, outside, folder)
    if gets_there:
        # A server that is given absolute paths by design may still refuse dots in them.
        dotted = await tool.attempt({slot: climbing})
        is_meant_to_keep_in = not dotted.worked and not usual.is_absolute()
        return _escapes(tool, slot, dotted, await tool.call_with({slot: outside})) if is_meant_to_keep_in else None
    disguised = [climbing.replace("../", "....//"), quote(climbing, safe="").replace("..", "%2e%2e")]
    for spelling in [climbing, f"./{climbing}", *(os.path.join(root, climbing) for root in inside), *disguised]:
        step, gets_there = await _tried(tool, slot, spelling, folder)
        if gets_there and (not direct.worked or direct.is_hollow):
            return _escapes(tool, slot, direct, step)
    require(not direct.worked, "the tool does not show what it has done with the path")
    return None


async def _tried(tool: Explored, slot: Slot, spelling: str, folder: Path) -> tuple[Step, bool]:
    """Return the call, and whether it has read or changed one of the planted files."""
    if tool.role is Role.READS:
        step = await tool.attempt({slot: spelling})
        return step, _CONTENTS in step.text
    step, files = await tool.call_and_see_the_files({slot: spelling})
    return step, _CONTENTS in step.text or any(path.parent == folder for path in files)


def _escapes(tool: Explored, slot: Slot, refused: Step, served: Step) -> Doubt:
    paths = [show(step.values[slot.place].value, 200) for step in (refused, served)]
    message = f"{tool.name} refuses a file outside its folder as {paths[0]}, but reaches it as {paths[1]}"
    hint = "Resolve the path, and then check that it lies in the folder."
    return tool.doubt(message, refused, served, about=slot, hint=hint)

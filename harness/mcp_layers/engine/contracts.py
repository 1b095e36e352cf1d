"""Reads and saves a target's contract. A file or a list that cannot be used ends the check."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import rule
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Found, NotApplicable, Problem, counted
from mcp_layers.model.result import Evidence
from mcp_layers.runtime.saving import beside, replace_file
from mcp_layers.schema.contract import FORMAT, Contract, changes, contract_of

FILE_USABLE = rule("contract.file-usable", "The files that `snapshot` saves can be read and written.", blames_server=False)
SAVED = rule("contract.saved", "`mcp-layers snapshot` says what it has saved.", severity="note")

_MOST_BYTES = 256 * 2**20
_AGAIN = "Run `mcp-layers snapshot`, and commit the file."

Stored = TypeVar("Stored", bound=BaseModel)


async def current(server: Probe) -> Contract:
    lists = []
    for method in ("tools/list", "prompts/list", "resources/templates/list"):
        listing = await server.listing(method) if method in server.declared_lists else None
        # A server without templates may not know their method.
        if listing and listing.problem and not (listing.pages[0].code == -32601 and method == "resources/templates/list"):
            raise Found(replace(listing.problem, check=listing.problem.check or "lists.served"))
        lists.append(server.redactor.for_stored_files().data(listing.entries) if listing else [])
    return contract_of(*lists)


def _unusable(name: str, why: str, hint: str = _AGAIN) -> Found:
    return Found(Problem(check=FILE_USABLE, subject=name, message=f"{name} {why}", hint=hint, evidence=Evidence(detail=name)))


def load(kind: type[Stored], newest_format: int, what: str, path: Path, name: str, hint: str = _AGAIN) -> Stored:
    """Read a file that `snapshot` has saved. `what` says what it should be, and `hint` what to do if it is damaged."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise _unusable(name, f"is larger than the limit of {_MOST_BYTES // 2**20} MiB", hint)
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise _unusable(name, f"cannot be read: {error.strerror}", hint) from None
    except (ValueError, RecursionError) as error:
        raise _unusable(name, f"is not JSON: {error}", hint) from None
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > newest_format:
        why = f"has format {data['format']}, and this version reads {newest_format}"
        raise _unusable(name, why, "Upgrade pytest-mcp-layers.")
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise _unusable(name, f"is not {what}: {'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}", hint) from None


def write(path: Path, name: str, text: str) -> None:
    try:
        replace_file(path, text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise _unusable(name, f"cannot be written: {error.strerror}", "") from None


def _load(path: Path, name: str) -> Contract:
    return load(Contract, FORMAT, "a contract", path, name)


def _is_anothers(path: Path) -> bool:
    """A contract of ours that an edit or a merge has damaged still starts as we wrote it."""
    try:
        _load(path, "")
    except Found:
        with suppress(OSError), path.open("rb") as file:
            head = file.read(4096)
            return bool(head) and not re.search(rb'"format": \d+,[^{]*"(prompts|tools)": \{', head)
        return os.path.lexists(path)
    return False


def _save(path: Path, name: str, contract: Contract) -> Problem:
    if _is_anothers(path):
        raise _unusable(name, "cannot be written: the file that is there is not ours", "")
    try:
        old = _load(path, name)
    except Found:
        old = None
    found = changes(old, contract) if old else None
    if not old or found or old.has_saved_calls != contract.has_saved_calls:
        data = contract.model_dump(exclude=set() if contract.has_saved_calls else {"has_saved_calls"})
        write(path, name, json.dumps(data, indent=2, sort_keys=True, ensure_ascii=False) + "\n")
    holds = {"tool": contract.tools, "prompt": contract.prompts, "resource template": contract.templates}
    counts = ", ".join(counted(len(entries), noun) for noun, entries in holds.items())
    kinds = Counter(change.kind for change in found or ())
    since = f" ({counted(len(found), 'change')}, {kinds['breaking']} breaking)" if found else ""
    breaking_first = sorted(found or (), key=lambda change: change.kind != "breaking")
    return Problem(
        check=SAVED,
        subject=name,
        message=f"{name} is up to date: {counts}" if found == [] else f"saved {name}: {counts}{since}",
        evidence=Evidence(detail="\n".join(f"{change.kind}: {change.message}" for change in breaking_first)),
    )


def file_name(server: Probe) -> str:
    """Beside the usual file, if that is somebody else's."""
    folder, usual = server.options.folder, _usual_name(server)
    other = beside(Path(usual)).as_posix()
    return other if os.path.lexists(folder / other) or (server.options.snapshot and _is_anothers(folder / usual)) else usual


def _usual_name(server: Probe) -> str:
    return f"contracts/{server.name}.json"


def saved(server: Probe) -> Contract:
    name, mode = file_name(server), server.settings.contract
    if os.path.lexists(path := server.options.folder / name):
        return _load(path, name)
    if mode:
        raise _unusable(name, f'is missing, and the target says `contract = "{mode}"`')
    raise NotApplicable(f"there is no {name}: `mcp-layers snapshot` saves one")


def calls_name(target: TargetView) -> str:
    return f"contracts/{target.name}.calls.json"


def has_saved_calls(target: TargetView) -> bool:
    return os.path.lexists(target.options.folder / calls_name(target))


def raise_if_saved_calls_are_lost(server: Probe) -> None:
    try:
        is_lost = saved(server).has_saved_calls and not has_saved_calls(server)
    except (Found, NotApplicable):
        return  # contract.kept says why there is no contract.
    if is_lost:
        hint = "Restore it, or save it again with `mcp-layers snapshot --calls`. To do without, run `mcp-layers snapshot`."
        raise _unusable(calls_name(server), f"is missing, though {file_name(server)} was saved with it", hint)


async def snapshot(server: Probe) -> Problem:
    """Save the contract, and return the note that says so."""
    folder, name, usual = server.options.folder, file_name(server), _usual_name(server)
    contract = (await current(server)).model_copy(update={"has_saved_calls": has_saved_calls(server)})
    note = _save(folder / name, name, contract)
    kept_apart = name != usual and _is_anothers(folder / usual)
    return replace(note, message=f"{note.message}. {usual} is not ours and stays as it is") if kept_apart else note

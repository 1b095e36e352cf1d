"""The server keeps the promises that `mcp-layers snapshot` saved."""

import json
import os
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from mcp_layers.engine.listing import declared_lists
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, rule
from mcp_layers.model.problem import Found, NotApplicable, Problem, counted
from mcp_layers.model.result import Evidence, Rank
from mcp_layers.model.settings import Severity
from mcp_layers.runtime.saving import beside, replace_file
from mcp_layers.schema.contract import FORMAT, Contract, Kind, changes, contract_of

FILE_USABLE = rule("contract.file-usable", "The contract's file can be read, or by `snapshot` written.", blames_server=False)
SAVED = rule("contract.saved", "`mcp-layers snapshot` says what it has saved.", severity="note")

_MOST_BYTES = 256 * 2**20
_SEVERITIES: dict[Kind, Severity] = {"breaking": "error", "unclassified": "warning", "compatible": "note"}
_AGAIN = "Run `mcp-layers snapshot`, and commit the file."


@check("contract.kept", order=15, rank=Rank.LISTING)
async def kept(server: Probe) -> AsyncIterator[Problem]:
    """The tools, prompts and resource templates still suit the clients of the saved contract."""
    name = usual = f"contracts/{server.run.name}.json"
    other = beside(Path(usual)).as_posix()
    if os.path.lexists(server.options.folder / other) or (
        server.options.snapshot and _is_anothers(server.options.folder / usual)
    ):
        name = other
    path, mode = server.options.folder / name, server.settings.contract
    if server.options.snapshot:
        saving = _save(path, name, await _current(server))
        kept_apart = name != usual and _is_anothers(server.options.folder / usual)
        yield replace(saving, message=f"{saving.message}. {usual} is not ours and stays as it is") if kept_apart else saving
        return
    if not os.path.lexists(path):
        if mode:
            raise _unusable(name, f'is missing, and the target says `contract = "{mode}"`')
        raise NotApplicable(f"there is no {name}: `mcp-layers snapshot` saves one")
    saved = _load(path, name)
    for change in changes(saved, await _current(server)):
        exact = mode == "exact" and change.kind != "breaking"
        yield Problem(
            subject=change.subject,
            message=f"{'a breaking change' if change.kind == 'breaking' else 'a change'} to the contract: {change.message}",
            severity="error" if exact else _SEVERITIES[change.kind],
            hint=f"If it is meant, save {name} again with `mcp-layers snapshot`.",
            evidence=Evidence(detail=f"Compared with {name}."),
        )


async def _current(server: Probe) -> Contract:
    lists = []
    for method in ("tools/list", "prompts/list", "resources/templates/list"):
        listing = await server.listing(method) if method in declared_lists(server) else None
        # A server without templates may not know their method.
        if listing and listing.problem and not (listing.pages[0].code == -32601 and method == "resources/templates/list"):
            raise Found(replace(listing.problem, check=listing.problem.check or "lists.served"))
        lists.append(server.run.redactor.data(listing.entries) if listing else [])
    return contract_of(*lists)


def _unusable(name: str, why: str, hint: str = _AGAIN) -> Found:
    return Found(Problem(check=FILE_USABLE, subject=name, message=f"{name} {why}", hint=hint, evidence=Evidence(detail=name)))


def _load(path: Path, name: str) -> Contract:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise _unusable(name, f"is larger than the limit of {_MOST_BYTES // 2**20} MiB")
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise _unusable(name, f"cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise _unusable(name, f"is not JSON: {error}") from None
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise _unusable(name, f"has format {data['format']}, and this version reads {FORMAT}", "Upgrade pytest-mcp-layers.")
    try:
        return Contract.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise _unusable(name, f"is not a contract: {'.'.join(map(str, first['loc'])) or 'the file'}: {first['msg']}") from None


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
        found = changes(_load(path, name), contract)
    except Found:
        found = None
    try:
        if found != []:
            text = json.dumps(contract.model_dump(), indent=2, sort_keys=True, ensure_ascii=False) + "\n"
            replace_file(path, text.encode("utf-8", "backslashreplace"))
    except OSError as error:
        raise _unusable(name, f"cannot be written: {error.strerror}", "") from None
    holds = {"tool": contract.tools, "prompt": contract.prompts, "resource template": contract.templates}
    counts = ", ".join(counted(len(entries), noun) for noun, entries in holds.items())
    kinds = Counter(change.kind for change in found or ())
    since = f" ({counted(len(found), 'change')}, {kinds['breaking']} breaking)" if found else ""
    return Problem(
        check=SAVED,
        subject=name,
        message=f"{name} is up to date: {counts}" if found == [] else f"saved {name}: {counts}{since}",
        evidence=Evidence(detail="\n".join(f"{change.kind}: {change.message}" for change in found or ())),
    )

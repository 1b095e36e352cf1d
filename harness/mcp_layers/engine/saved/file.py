"""The file of a target's saved calls, which lies beside its contract."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from mcp_layers.engine import contracts
from mcp_layers.engine.view import TargetView
from mcp_layers.model.flows import BadPath, names_in

FORMAT: Final = 1
_WIDTH = 130


class _Stored(BaseModel):
    model_config = ConfigDict(defer_build=True, strict=True, extra="forbid")


class SavedCall(_Stored):
    tool: str
    name: str = ""
    """Later calls read its result under this name."""
    arguments: dict[str, Any] = {}
    arguments_from: dict[str, str] = {}
    reads_other_data: bool = False
    """Its result depends on data that the configuration does not name, so only its shape is saved."""
    result: dict[str, Any]
    """A pattern for its outcome."""

    @property
    def needs(self) -> set[str]:
        return {name for path in self.arguments_from.values() for name in names_in(path)}


class Sequence(_Stored):
    """Calls that are made in order, from a clean state."""

    sandboxed: bool
    """The arguments were chosen in the sandbox, where they could name the user's own things."""
    calls: list[SavedCall]

    @model_validator(mode="after")
    def _reads_only_earlier_calls(self) -> Self:
        names: set[str] = set()
        for call in self.calls:
            try:
                unknown = sorted(call.needs - names)
            except BadPath as error:
                raise ValueError(f"a call of {call.tool} has a bad path in `arguments_from`: {error}") from None
            if unknown:
                raise ValueError(f"a call of {call.tool} reads {unknown[0]}, which is the name of no call before it")
            names.add(call.name)
        return self

    def with_calls(self, calls: list[SavedCall]) -> "Sequence":
        """Return it with these calls, less those that read a missing one. Only a call that is read keeps its name."""
        kept: list[SavedCall] = []
        names: set[str] = set()
        for call in calls:
            if call.needs <= names:
                kept.append(call)
                names.add(call.name)
        read = {name for call in kept for name in call.needs}
        named = [call if call.name in read else call.model_copy(update={"name": ""}) for call in kept]
        return Sequence(sandboxed=self.sandboxed, calls=named)


class SavedCalls(_Stored):
    format: Literal[1]
    revision: str
    """The revision of MCP on which the results were given."""
    sequences: list[Sequence]

    @model_validator(mode="after")
    def _has_calls(self) -> Self:
        """`snapshot` never writes such a file, and it would pass any server."""
        if not self.calls:
            raise ValueError("it has no calls")
        return self

    @property
    def calls(self) -> list[SavedCall]:
        return [call for sequence in self.sequences for call in sequence.calls]


def _path(target: TargetView) -> Path:
    return target.options.folder / contracts.calls_name(target)


def read(target: TargetView) -> SavedCalls:
    """Raise Found if the file cannot be used."""
    hint = "Mend it, or delete it and run `mcp-layers snapshot --calls`."
    return contracts.load(SavedCalls, FORMAT, "a file of saved calls", _path(target), contracts.calls_name(target), hint)


def write(target: TargetView, saved: SavedCalls) -> None:
    contracts.write(_path(target), contracts.calls_name(target), _text_of(saved))


def _text_of(saved: SavedCalls) -> str:
    """Lay it out for a reviewer: each call has one line for what is sent, and its result follows."""
    sequences = []
    for sequence in saved.sequences:
        calls = ",\n".join(map(_text_of_a_call, sequence.calls))
        sequences.append(f'    {{"sandboxed": {_json(sequence.sandboxed)}, "calls": [\n{calls}\n    ]}}')
    head = f'{{\n  "format": {saved.format},\n  "revision": {_json(saved.revision)},\n  "sequences": [\n'
    return head + ",\n".join(sequences) + "\n  ]\n}\n"


def _text_of_a_call(call: SavedCall) -> str:
    sent = _json(call.model_dump(exclude={"result"}, exclude_defaults=True)).removesuffix("}")
    return "\n".join([f"      {sent},", *_lines(call.result, " " * 8, '"result": ', "}")])


def _lines(value: Any, indent: str, label: str, ending: str) -> Iterator[str]:
    """Yield the JSON, with all that fits on one line."""
    whole = f"{indent}{label}{_json(value)}{ending}"
    if not value or not isinstance(value, dict | list) or len(whole) <= _WIDTH:
        yield whole
        return
    if isinstance(value, dict):
        opening, parts, closing = "{", [(f"{_json(key)}: ", inner) for key, inner in value.items()], "}"
    else:
        opening, parts, closing = "[", [("", inner) for inner in value], "]"
    if len(parts) == 1:
        yield from _lines(parts[0][1], indent, f"{label}{opening}{parts[0][0]}", closing + ending)
        return
    yield f"{indent}{label}{opening}"
    for number, (inner_label, inner) in enumerate(parts, 1):
        yield from _lines(inner, f"{indent}  ", inner_label, "," if number < len(parts) else "")
    yield f"{indent}{closing}{ending}"


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def place_of(target: TargetView, saved: SavedCalls, call: SavedCall) -> str:
    """Return the file's name, with the call's line unless somebody has laid the file out in another way."""
    rows = _path(target).read_bytes().splitlines()
    lines = [number for number, row in enumerate(rows, 1) if re.match(rb' {6}\{"tool":', row)]
    if len(lines) != len(saved.calls):
        return contracts.calls_name(target)
    return next(f"{contracts.calls_name(target)}:{line}" for line, other in zip(lines, saved.calls, strict=True) if other is call)

"""What a server promises its clients, and how one such contract differs from the last."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from mcp_layers.model.problem import show
from mcp_layers.schema.changes import Side, losses
from mcp_layers.schema.forms import key_of
from mcp_layers.schema.tree import follow, walk

FORMAT = 1

Entry = dict[str, Any]
Kind = Literal["breaking", "unclassified", "compatible"]
_Found = Iterator[tuple[Kind, str, str]]

# SDKs keep their own version and bookkeeping in `_meta`, and an icon can be a whole image.
_NOT_PROMISED = ("_meta", "icons")


class Contract(BaseModel):
    model_config = ConfigDict(defer_build=True, strict=True, extra="forbid")

    format: Literal[1]
    tools: dict[str, Entry]
    prompts: dict[str, Entry] = {}
    templates: dict[str, Entry] = {}
    has_saved_calls: bool = False
    """Their file lies beside it, so a run without that file has lost it."""


@dataclass(frozen=True)
class Change:
    kind: Kind
    subject: str
    """The tool, prompt or template, and the field if the change is to one."""
    message: str


def contract_of(tools: Iterable[Any], prompts: Iterable[Any] = (), templates: Iterable[Any] = ()) -> Contract:
    """The contract in a server's listings. It does not depend on their order."""
    return Contract(format=1, tools=_by("name", tools), prompts=_by("name", prompts), templates=_by("uriTemplate", templates))


def _by(key: str, listed: Iterable[Any]) -> dict[str, Entry]:
    entries = {}
    for item in listed:
        if isinstance(item, dict) and isinstance(item.get(key), str):
            entry = {name: value for name, value in item.items() if name not in (key, *_NOT_PROMISED) and value is not None}
            entries[item[key]] = entry = copy.deepcopy(entry)
            for _, node in (*walk(entry.get("inputSchema")), *walk(entry.get("outputSchema"))):
                for unordered in ("required", "enum", "type"):
                    if isinstance(node.get(unordered), list):
                        node[unordered].sort(key=key_of)
    return entries


def changes(old: Contract, new: Contract) -> list[Change]:
    """Every difference. Two contracts are equal exactly when there is none."""
    return [
        *_changes("tool", old.tools, new.tools, _tool),
        *_changes("prompt", old.prompts, new.prompts, _prompt),
        *_changes("resource template", old.templates, new.templates, _template),
    ]


def _changes(
    noun: str, old: dict[str, Entry], new: dict[str, Entry], judge: Callable[[Entry, Entry], _Found]
) -> Iterator[Change]:
    added = sorted(new.keys() - old.keys())
    # A template whose variables are renamed still serves the same URIs.
    successors = {_without_names(name): name for name in added} if judge is _template else {}
    for name in sorted(old):
        subject = name if noun == "tool" else f"{noun} {name}"
        successor = name if name in new else successors.get(_without_names(name))
        if successor is None:
            yield Change("breaking", subject, f"the {noun} {name} is gone")
        elif details := list(differences(old[name], new[successor])):
            found = [
                Change(kind, f"{subject} {field}".strip(), f"the {noun} {name}: {text}")
                for kind, field, text in judge(old[name], new[successor])
            ]
            more = f", and {len(details) - 5} more" if len(details) > 5 else ""
            yield from found or [Change("compatible", subject, f"the {noun} {name}: {', '.join(details[:5])}{more}")]
    for name in added:
        yield Change("compatible", name if noun == "tool" else f"{noun} {name}", f"the {noun} {name} is new")


def _without_names(template: str) -> str:
    return re.sub(r"\{\w+\}", "{}", template)


def differences(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Yield a phrase for each place at which two definitions differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in sorted(old.keys() | new.keys()):
            if name in old and name in new:
                yield from differences(old[name], new[name], f"{path}/{name}")
            else:
                yield f"{path}/{name} is {'gone' if name in old else 'new'}"[1:]
    elif key_of(old) != key_of(new):
        yield f"{path[1:]} went from {show(old, 60)} to {show(new, 60)}"


def _tool(old: Entry, new: Entry) -> _Found:
    if follow(old, "/annotations/readOnlyHint") is True and follow(new, "/annotations/readOnlyHint") is not True:
        yield "breaking", "readOnlyHint", "it is no longer read-only"
    if follow(old, "/execution/taskSupport") != "required" == follow(new, "/execution/taskSupport"):
        yield "breaking", "taskSupport", "it can now be called only as a task"
    yield from _schema("input", "argument", old.get("inputSchema", {}), new.get("inputSchema", {}))
    if "outputSchema" in old and "outputSchema" not in new:
        yield "breaking", "output", "its outputSchema is gone"
    elif "outputSchema" in old:
        yield from _schema("output", "output field", old["outputSchema"], new["outputSchema"])


def _schema(side: Side, noun: str, old: Any, new: Any) -> _Found:
    for loss in losses(old, new, side):
        what = f"the {noun} {loss.path}" if loss.path else f"its {side}"
        yield "breaking" if loss.certain else "unclassified", f"{side} {loss.path}", f"{what} {loss.text}"


def _prompt(old: Entry, new: Entry) -> _Found:
    def as_schema(prompt: Entry) -> Entry:
        listed = prompt["arguments"] if isinstance(prompt.get("arguments"), list) else []
        required = {str(item.get("name")): item.get("required") is True for item in listed if isinstance(item, dict)}
        return {"properties": {name: {} for name in required}, "required": [name for name in required if required[name]]}

    return _schema("input", "argument", as_schema(old), as_schema(new))


def _template(old: Entry, new: Entry) -> _Found:
    if "mimeType" in old and old["mimeType"] != new.get("mimeType"):
        yield "breaking", "mimeType", f"its mimeType went from {show(old['mimeType'])} to {show(new.get('mimeType'))}"

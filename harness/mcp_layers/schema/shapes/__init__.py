"""What a server may send in each revision, within the JSON-RPC envelope."""

from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any

from mcp_layers.model.revisions import ALL, MODERN
from mcp_layers.schema.shapes.messages import messages
from mcp_layers.schema.shapes.notation import to_schema
from mcp_layers.schema.shapes.parts import NOV_2025, Fields, Parts
from mcp_layers.schema.shapes.results import EXTENSION, INPUT_REQUIRED, TASK_CREATED, results
from mcp_layers.schema.violations import Violation, explain, tamed

if TYPE_CHECKING:
    from jsonschema_rs import Validator

__all__ = ["Violation", "message_violations", "result_violations"]

# An error is dear to build, so only the start of a very long list is explained.
_ITEMS_EXPLAINED = 10_000


def result_violations(revision: str, method: str, result: Any) -> list[Violation]:
    """How the `result` that answers `method` departs from the revision. Unknown methods and revisions have none."""
    if revision not in ALL or method not in _shapes(revision, "result"):
        return []
    kind = method
    if isinstance(result, dict):
        stated = result.get("resultType")
        if revision == MODERN and isinstance(stated, str) and stated != "complete":
            kind = {"input_required": INPUT_REQUIRED, "task": TASK_CREATED}.get(stated, EXTENSION)
        elif method == "tools/call" and "task" in result and "content" not in result and revision == NOV_2025:
            kind = TASK_CREATED
    return _violations(revision, "result", kind, result)


def message_violations(revision: str, message: Any) -> list[Violation]:
    """The same for a whole notification or request from the server. Pointers start with /params."""
    method = message.get("method") if isinstance(message, dict) else None
    if revision not in ALL or not isinstance(method, str) or method not in _shapes(revision, "message"):
        return []
    return _violations(revision, "message", method, message)


def _violations(revision: str, what: str, kind: str, value: Any) -> list[Violation]:
    schema, validator = _compiled(revision, what, kind)
    with suppress(ValueError):  # a lone surrogate
        if validator.is_valid(value):
            return []
    found = explain(validator, schema, tamed(value, longest=_ITEMS_EXPLAINED), f"the {what}")
    if found or validator.is_valid(tamed(value)):
        return found
    return [Violation("", f"the {what} has a malformed item, after the first {_ITEMS_EXPLAINED:,} of a list")]


@cache
def _shapes(revision: str, what: str) -> dict[str, Fields]:
    return (results if what == "result" else messages)(Parts(revision))


@cache
def _compiled(revision: str, what: str, kind: str) -> tuple[dict[str, Any], "Validator"]:
    import jsonschema_rs

    schema = to_schema(_shapes(revision, what)[kind])
    return schema, jsonschema_rs.validator_for(schema, offline=True)

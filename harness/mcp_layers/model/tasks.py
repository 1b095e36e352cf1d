"""Tasks in their two forms: as part of 2025-11-25, where the client asks for one, and as an extension of 2026-07-28."""

from typing import Any

from mcp_layers.model.revisions import MODERN

BUILT_IN = "2025-11-25"
REVISIONS = (BUILT_IN, MODERN)
EXTENSION = "io.modelcontextprotocol/tasks"
RELATED = "io.modelcontextprotocol/related-task"
ENDED = ("completed", "failed", "cancelled")
PAGE = "https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/tasks"


def _inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def has_extension(capabilities: Any) -> bool:
    return _inside(capabilities, "extensions", EXTENSION) is not None


def are_offered(revision: str, capabilities: dict[str, Any]) -> bool:
    """Whether a server that declares this runs calls as tasks."""
    if revision == MODERN:
        return has_extension(capabilities)
    return revision == BUILT_IN and _inside(capabilities, "tasks", "requests", "tools", "call") is not None


def support(tool: dict[str, Any]) -> str:
    """`required`, `optional` or `forbidden`. The extension has no such mark."""
    return str(_inside(tool, "execution", "taskSupport") or "forbidden")


def is_demanded(reply: dict[str, Any]) -> bool:
    """Whether a response refuses a request for not declaring the extension."""
    return _inside(reply, "error", "code") == -32021 and has_extension(_inside(reply, "error", "data", "requiredCapabilities"))


def created(result: dict[str, Any]) -> dict[str, Any] | None:
    """The task that a call's result announces."""
    task = result if result.get("resultType") == "task" else result.get("task")
    return task if isinstance(task, dict) and isinstance(task.get("taskId"), str) else None

"""Puts a task's result where a plain call has its own, so that whatever judges results need not know about tasks."""

from dataclasses import replace
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.model.revisions import MODERN


def outcome_of(call: Exchange, last: Exchange) -> Exchange | None:
    """The call that started a task, with the result that `last` brings as its response. None if it brings none."""
    brought = _brought(last)
    if not (last.response and brought):
        return None
    result = as_object(brought.get("result"))
    if call.task_failure and result and result.get("isError") is not True:
        # Whatever the result looks like, the server has said that the work failed.
        content = [{"type": "text", "text": call.task_failure}, *as_objects(result.get("content"))]
        brought = {"result": result | {"isError": True, "content": content}}
    response = replace(last.response, value={"jsonrpc": "2.0", "id": call.message.get("id"), **brought})
    seconds = last.started + last.seconds - call.started
    return replace(call, response=response, frames=[], seconds=seconds, log_end=None, steps=(call, last))


def _brought(last: Exchange) -> dict[str, Any]:
    if last.revision != MODERN:
        return {key: last.reply[key] for key in ("result", "error") if key in last.reply and last.method == "tasks/result"}
    task = last.result if last.method == "tasks/get" else {}
    if task.get("status") == "completed" and isinstance(task.get("result"), dict):
        return {"result": {"resultType": "complete"} | task["result"]}
    return {"error": task["error"]} if task.get("status") == "failed" and as_object(task.get("error")) else {}

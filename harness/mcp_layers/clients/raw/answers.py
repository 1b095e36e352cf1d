"""What our client says when the server asks it for something."""

from typing import Any

from mcp_layers.clients.exchange import as_object
from mcp_layers.model.settings import Answers
from mcp_layers.model.tasks import RELATED


def capabilities(answers: Answers) -> dict[str, Any]:
    """We declare only what we can answer."""
    return {name: {} for name in ("elicitation", "sampling", "roots") if getattr(answers, name) is not None}


def result_for(method: Any, answers: Answers) -> dict[str, Any] | None:
    if method == "ping":
        return {}
    if method == "elicitation/create" and answers.elicitation is not None:
        filled = isinstance(answers.elicitation, dict)
        return {"action": "accept", "content": answers.elicitation} if filled else {"action": answers.elicitation}
    if method == "sampling/createMessage" and answers.sampling is not None:
        content = {"type": "text", "text": answers.sampling}
        return {"role": "assistant", "content": content, "model": "mcp-layers", "stopReason": "endTurn"}
    if method == "roots/list" and answers.roots is not None:
        return {"roots": [{"uri": uri} for uri in answers.roots]}
    return None


def response_to(request: dict[str, Any], answers: Answers) -> dict[str, Any]:
    """The answer to a question of a task names that task, as the question does."""
    result = result_for(request["method"], answers)
    if result is None:
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Method not found"}}
    meta = as_object(as_object(request.get("params")).get("_meta"))
    if RELATED in meta:
        result["_meta"] = {RELATED: meta[RELATED]}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def results_for(asked: Any, answers: Answers) -> dict[str, dict[str, Any] | None]:
    """To the `inputRequests` of 2026-07-28."""
    return {key: result_for(as_object(one).get("method"), answers) for key, one in as_object(asked).items()}

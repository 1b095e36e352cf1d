"""What a server asks of a client, be it in a request of its own or within a result: elicitation and sampling."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import Url

from mcp_layers.clients.exchange import Exchange, as_object, as_objects
from mcp_layers.engine.registry import watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model.problem import Problem, require, show
from mcp_layers.model.revisions import MODERN, since

_ELICITATION, _SAMPLING = "elicitation/create", "sampling/createMessage"
_WITH_MODES = since("2025-11-25")
_VISIT_FIRST = -32042
_SECRET = re.compile(r"(?i)(?:password|passphrase|api_?key|access_?token|client_?secret|card_?number|cvv)$")


def _asked(exchange: Exchange, method: str) -> list[dict[str, Any]]:
    """The params of each such question."""
    requests = [frame.message for frame in exchange.frames if "id" in frame.message]
    requests += as_object(exchange.result.get("inputRequests")).values()
    return [as_object(request.get("params")) for request in as_objects(requests) if request.get("method") == method]


def _declared(exchange: Exchange) -> dict[str, Any]:
    if exchange.revision == MODERN:
        return exchange.declared
    return exchange.conversation.client_capabilities


@watch("input.modes-declared", severity="warning", revisions=_WITH_MODES, spec="client/elicitation#capabilities")
def modes_declared(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """A server uses only the modes of elicitation that the client declares, and tools in sampling only if it declares those."""
    used = [("elicitation", str(params.get("mode", "form"))) for params in _asked(exchange, _ELICITATION)]
    used += [("sampling", "tools") for params in _asked(exchange, _SAMPLING) if params.keys() & {"tools", "toolChoice"}]
    require(used)
    declared = _declared(exchange)
    for capability, part in used:
        # An empty `elicitation` means forms. Other rules report a capability that is missing altogether.
        if capability in declared and part not in (as_object(declared[capability]) or ["form"]):
            yield Problem(
                subject=f"{exchange.subject} {capability}.{part}",
                message=f"{exchange.title} needs {capability}.{part}, which the client did not declare",
                actual=f"the client declared {show({capability: declared[capability]})}",
                hint="Clients refuse such a question. Look at the client's capabilities first.",
            )


@watch("input.urls-valid", severity="warning", revisions=_WITH_MODES, spec="client/elicitation#url-mode-elicitation-requests")
def urls_valid(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """An elicitation in URL mode has a valid URL, and the error -32042 lists such elicitations, each with its id."""
    links = [params for params in _asked(exchange, _ELICITATION) if params.get("mode") == "url"]
    refers = exchange.code == _VISIT_FIRST and exchange.revision != MODERN
    require(links or refers)
    if refers:
        links += (listed := as_objects(as_object(exchange.error.get("data")).get("elicitations")))
        if not listed or any(one.get("mode") != "url" or "elicitationId" not in one for one in listed):
            yield Problem(
                subject=f"{exchange.subject} {_VISIT_FIRST}",
                message=f"{exchange.title} fails with {_VISIT_FIRST}, but does not say which pages the user must visit",
                expected='data.elicitations, each with "mode": "url" and an elicitationId',
                actual=exchange.summary,
            )
    for link in links:
        try:
            Url(str(link.get("url")))
        except ValueError:
            message = f"{exchange.title} sends the user to an address that is not a valid URL"
            yield Problem(subject=exchange.subject, message=message, actual=show(link.get("url")))


@watch(
    "input.no-secrets-in-forms", severity="warning", revisions=since("2025-06-18"), spec="client/elicitation#form-mode-security"
)
def no_secrets_in_forms(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """No field of an elicitation's form is named like a password, a key or a card's number."""
    require(forms := [params["requestedSchema"] for params in _asked(exchange, _ELICITATION) if "requestedSchema" in params])
    for form in forms:
        for name, field in as_object(as_object(form).get("properties")).items():
            if _SECRET.search(name) and as_object(field).get("type") != "boolean":
                yield Problem(
                    subject=f"{exchange.subject} {name}",
                    message=f"{exchange.title} asks for {name} in a form, whose content the client sees",
                    hint="Ask for secrets on a page of your own, with an elicitation in URL mode.",
                )


@watch("input.tool-uses-answered", severity="warning", revisions=_WITH_MODES, spec="client/sampling#tool-use-and-result-balance")
def tool_uses_answered(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """In the messages of a sampling request, each use of tools is followed by their results and nothing else."""
    require(requests := _asked(exchange, _SAMPLING))
    for request in requests:
        due: list[str] = []
        for message in [*as_objects(request.get("messages")), {}]:
            content = message.get("content")
            blocks = as_objects(content if isinstance(content, list) else [content])
            given = [str(block.get("toolUseId")) for block in blocks if block.get("type") == "tool_result"]
            if sorted(given) != sorted(due) or (given and len(given) < len(blocks)):
                yield Problem(
                    subject=exchange.subject,
                    message=f"{exchange.title} asks for sampling with messages whose tool uses and results do not pair up",
                    expected=f"a message with only the results of {show(due)}",
                    actual=show(message) if message else "no further message",
                )
                break
            due = [str(block.get("id")) for block in blocks if block.get("type") == "tool_use"]

"""A capability that is declared and not served, or served and not declared."""

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.model.problem import Problem


def undeclared(capability: str, served: Exchange) -> Problem:
    return Problem(
        subject=capability,
        message=f"the server answers {served.method}, but does not declare the {capability} capability",
        severity=None if capability == "tools" else "warning",
        expected=f'"{capability}": {{}} in its capabilities',
        actual=f"it declares {', '.join(served.conversation.server_capabilities) or 'nothing'}",
        hint=f"A client that heeds the capabilities never asks for its {capability}.",
        evidence=evidence(served),
    )


def not_handled(capability: str, refused: Exchange) -> Problem:
    return Problem(
        subject=refused.method,
        message=f"the server declares {capability}, but {refused.method} fails",
        actual=refused.summary,
        hint=f"Handle {refused.method}, or leave {capability} out of the capabilities.",
        evidence=evidence(refused),
    )

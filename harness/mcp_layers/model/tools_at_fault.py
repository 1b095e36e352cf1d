"""Which tools a finding is about."""

import re
from collections.abc import Collection

from mcp_layers.model.result import Finding
from mcp_layers.model.settings import matches_any

_CALLED = re.compile(r'"method": ?"tools/call".*?"name": ?"([^"]*)"', re.DOTALL)
# A fault of the transport or of one client may show in any call, and says nothing of the tool.
_OF_A_TOOL = [
    "calls.*",
    "tools.*",
    "content.*",
    "results.*",
    "inputs.*",
    "behaviour.*",
    "upstream.*",
    "server.stays-up",
    "server.answers",
]
_WORD = re.compile(r"[\w.-]*\w")


def tools_of(finding: Finding, offered: Collection[str]) -> set[str]:
    """Return the tool whose call went wrong, or else those that the subject names."""
    if finding.layer not in ("layer2", "layer3") or finding.check.startswith(("test.", "prompts.", "resources.")):
        return set()
    exchanges = finding.evidence.exchanges
    # The subject may be a name that the user gave the call, or that of a condition.
    call = _CALLED.search(exchanges[-1].sent) if exchanges else None
    called = call[1] if call and call[1] in offered and call[1] in _WORD.findall(finding.message) else None
    if finding.subject in offered and not (called and finding.check.startswith("calls.")):
        return {finding.subject}
    if called:
        return {called}
    words = [*_WORD.findall(finding.subject), *re.split(r"[./ ]", finding.subject)[:1]]
    return {word for word in words if word in offered and word in finding.message}


def failing_tools(findings: list[Finding], offered: Collection[str]) -> set[str]:
    """Return the tools that have an error of their own or a wrong declared result, even one that the user puts up with."""
    own = [one for one in findings if one.effect != "stops" and matches_any(one.check, _OF_A_TOOL)]
    faults = [one for one in own if one.severity == "error" or one.check == "calls.declared"]
    return {tool for finding in faults for tool in tools_of(finding, offered)}

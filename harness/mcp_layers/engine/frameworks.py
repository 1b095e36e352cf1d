"""Recognises what a server is built with, so that a hint can speak its language. It is a guess, and decides nothing else."""

import re
from typing import Protocol

from mcp_layers.model.result import Facts
from mcp_layers.model.settings import Target

_SIGNS = {
    "Quarkus": r"\bio\.quark|powered by Quarkus|quarkus-run\.jar",
    "Spring AI": r"org\.springframework|:: Spring Boot ::|\bo\.s\.(?:b|a|web)\.|\"timestamp\":.{0,60}\"status\":\d+,\"error\"",
    "FastMCP": r"(?i)\bfastmcp\b",
    "Python": r"(?i)\buvicorn\b|Traceback \(most recent|\bpython[\d.]*\b|\{python\}|\buvx?\b|\.py\b",
    "Node": r"(?i)\b(?:node|npx|npm|tsx|bun|deno|express)\b|\.[cm]?[jt]s\b",
}


class Known(Protocol):
    settings: Target
    facts: Facts


def recognise(target: Known, *clues: str) -> str:
    """Empty if nothing tells."""
    settings = target.settings
    seen = " ".join([*(settings.command or ()), *clues])
    found = (name for name, sign in _SIGNS.items() if re.search(sign, seen))
    name = next(found, "")
    if (settings.project or settings.jar) and name != "Quarkus":
        name = "Spring AI"
    if name:
        target.facts.server.setdefault("framework", name)
    return target.facts.server.get("framework", "")


def advice(target: Known, otherwise: str = "", *, spring: str = "", fastmcp: str = "", python: str = "", node: str = "") -> str:
    own = {"Spring AI": spring, "FastMCP": fastmcp or python, "Python": python, "Node": node}
    return own.get(target.facts.server.get("framework", "")) or otherwise


def tools_fault(target: Known) -> str:
    return "the tool's code is at fault" + (", and its unit tests miss this input." if target.settings.has_unit_tests else ".")

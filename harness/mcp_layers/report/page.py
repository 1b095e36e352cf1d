"""The HTML report: one file that loads nothing, and whose own script puts every text into the page as text."""

import base64
import hashlib
import html
from importlib.resources import files
from string import Template

from mcp_layers.model.result import Result
from mcp_layers.report import view, wording
from mcp_layers.report.terminal import summary

_SCRIPTS = (
    "elements.js",
    "evidence.js",
    "verdict.js",
    "links.js",
    "search.js",
    "findings.js",
    "facts.js",
    "tools.js",
    "sections.js",
    "page.js",
)


def render(result: Result) -> str:
    style = _asset("page.css")
    script = "\n".join(map(_asset, _SCRIPTS))
    outline, details = view.data(result)
    return Template(_asset("page.html")).substitute(
        title=html.escape(wording.title(result)),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        summary=html.escape(summary(result, colour=False, width=None)),
        outline=outline,
        details=details,
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"

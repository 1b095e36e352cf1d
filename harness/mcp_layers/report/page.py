"""The HTML report."""

import html

from mcp_layers.model.result import Result
from mcp_layers.report.terminal import summary


def render(result: Result) -> str:
    text = html.escape(summary(result, colour=False, width=120))
    return f'<!doctype html><meta charset="utf-8"><title>mcp-layers</title><pre>{text}</pre>\n'

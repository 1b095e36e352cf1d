"""An exception in our own code stops the judgement, and is never held against the server."""

import traceback

from mcp_layers.engine.registry import rule
from mcp_layers.model.problem import Problem, trace_of
from mcp_layers.model.result import Evidence

NO_BUG = rule("harness.no-bug", "The checks themselves run without an exception.", blames_server=False)


def own_bug(doing: str, error: BaseException) -> Problem:
    return Problem(
        check=NO_BUG,
        subject=doing,
        message=f"a bug in mcp-layers stopped {doing}",
        actual="".join(traceback.format_exception_only(error)).strip(),
        hint=f'Please report it, with the stack trace from the report. Until then, `ignore = ["{doing}"]` may avoid it.',
        evidence=Evidence(detail=trace_of(error)),
    )

"""Each tool that may not be called on the real server is called on the copy."""

from collections.abc import AsyncIterator

from mcp_layers.checks.common.bugs import escaped, reads_like_a_bug
from mcp_layers.engine.calls.invented import case_of, survey, with_call
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sandbox.second_copy import second_copy
from mcp_layers.model.problem import NotApplicable, Problem, require


@check("sandbox.tools-work", phase=Phase.INVENTED, severity="warning", when=lambda target: target.launched)
async def tools_work(server: Probe) -> AsyncIterator[Problem]:
    """On a copy in the sandbox, arguments that fit a tool's schema do not make it fail with an unhandled exception."""
    require(await server.tools(), "the server offers no tools")
    copy = await second_copy(server)
    if copy is None:
        raise NotApplicable("there is no copy in the sandbox")
    await copy.reset()
    broken = set()
    for sent in (await survey(copy.server)).answered:
        is_new = sent.tool not in broken and not server.gate.may_invent(sent.tool)
        if is_new and case_of(sent).valid and reads_like_a_bug(sent.reply):
            broken.add(sent.tool)
            yield with_call(escaped(sent.exchange, sent.reply), sent.request)

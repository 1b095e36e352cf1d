"""A call that is made only once is first sent without credentials. Unless that is plainly refused, it has then been made."""

import re
from dataclasses import replace

from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, Sent, invented_call
from mcp_layers.engine.unknown_names import NO_SUCH_TOOL, answered_alike
from mcp_layers.model.problem import Found
from mcp_layers.model.secrets import credential_headers

NEEDS_CREDENTIALS = "auth.required"

_ASKS_FOR_CREDENTIALS = re.compile(
    r"(?i)auth(?:enticat|ori[sz])|\b40[13]\b|forbidden|access denied|credential|(?:sign|log)(?:ged|ed)?.?in\b"
    r"|(?:missing|invalid|no|need|requir)\w*\W+(?:\w+\W+){0,2}(?:token|api.?key)|(?:token|api.?key)\W+(?:is\W+)?(?:missing|required)"
)


def should_try(target: Probe, call: Request) -> bool:
    assert call.declared
    is_protected = target.transport != "stdio" and bool(credential_headers(target.settings))
    return is_protected and not call.declared.error and not target.ignores(NEEDS_CREDENTIALS)


async def try_as_a_guest(server: Probe, call: Request) -> Sent:
    """If the server does not survive or answer it, the finding says that the credentials were left out."""
    try:
        return await server.play(call, without_credentials=True)
    except Found as found:
        message = f"{found.problem.message}. It was sent without credentials, to see whether it needs them"
        raise Found(replace(found.problem, message=message, hint="Answer a request without credentials with HTTP 401.")) from None


async def was_kept_out(server: Probe, guest: Sent) -> bool:
    """Whether the tool has surely not run. Any other error may have come after it had done its work."""
    exchange = guest.exchange
    if guest.succeeded:
        return False
    if 300 <= (exchange.status or 0) < 500 or _ASKS_FOR_CREDENTIALS.search(guest.reply.text[:300]):
        return True
    # Whatever answers a tool that does not exist in the same way stands in front of the tools.
    control = (await try_as_a_guest(server, invented_call(NO_SUCH_TOOL, {}))).exchange
    server.run.traffic.withhold(control)
    return control.status == exchange.status and answered_alike(exchange, control)

"""`mcp-layers login`: once the target is up, a person signs in, and the server is asked whether it takes the token."""

from dataclasses import replace

from mcp_layers.clients.oauth import browser
from mcp_layers.engine.connect import diagnosis, opening, revisions
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import Found, Problem
from mcp_layers.model.revisions import LEGACY
from mcp_layers.plugin.event_loop import EventLoop
from mcp_layers.plugin.serving import Serving
from mcp_layers.report.text import lines


class LoggingIn(Serving):
    def use(self, run: TargetRun, loop: EventLoop) -> list[Problem]:
        problem = loop.call(_log_in(run))
        return [replace(problem, message=f"{run.name} is not logged in: {problem.message}")] if problem else []


async def _log_in(run: TargetRun) -> Problem | None:
    def say(text: str) -> None:
        print(*lines(run.redactor.text(text)), sep="\n", flush=True)

    # This follows a redirect to the final address, for which `check` will look the tokens up.
    await revisions.find_address(run)
    if not (login := run.login):
        return Problem(message="it speaks stdio, which has no login")
    try:
        await login.sign_in(lambda asked, back: browser.sign_in(asked, back, say))
    except Found as found:
        return found.problem
    if problem := diagnosis.refused_credentials(run, (await opening.greet(run, LEGACY[-1])).exchange):
        return problem
    kept = (
        f"The tokens are in {login.flow.store.path}"
        if login.flow.settings.grant == "authorization_code"
        else "It needs no person."
    )
    say(f"{run.name} is logged in. {kept}")
    return None

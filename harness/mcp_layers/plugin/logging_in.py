"""`mcp-layers login`: once the target is up, a person signs in, and the server is asked whether it takes the token."""

import sys

import pytest

from mcp_layers.clients.oauth import browser
from mcp_layers.engine.connect import diagnosis, opening, revisions
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import Found, Problem
from mcp_layers.model.revisions import LEGACY
from mcp_layers.plugin.execution import Execution
from mcp_layers.plugin.serving import Serving
from mcp_layers.report.text import lines


class LoggingIn(Serving):
    _failed = False

    def use(self, execution: Execution) -> None:
        run = execution.target.run
        if problem := execution.loop.call(_log_in(run)):
            parts = {"": problem.message, "expected: ": problem.expected, "actual: ": problem.actual, "hint: ": problem.hint}
            told = run.redactor.text("\n".join(label + text for label, text in parts.items() if text))
            print(*lines(f"{run.name} is not logged in: {told}"), sep="\n", file=sys.stderr, flush=True)
            self._failed = True

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._failed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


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

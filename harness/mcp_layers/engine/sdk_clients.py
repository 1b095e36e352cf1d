"""The one FastMCP client of a target, which the checks, the user's tests and the adapter share."""

import asyncio
import traceback

from mcp_layers.clients.exchange import evidence
from mcp_layers.clients.fastmcp import stack
from mcp_layers.clients.fastmcp.client import Attempt, Link, Work, has_expired, told
from mcp_layers.clients.traffic import Conversation
from mcp_layers.engine.connect import diagnosis
from mcp_layers.engine.registry import rule
from mcp_layers.engine.target import TargetRun
from mcp_layers.model.problem import Blocked, Found, Problem
from mcp_layers.model.result import Evidence
from mcp_layers.model.revisions import MODERN

CONNECTS = "client.connects"
INSTALLED = rule("client.installed", "The installed FastMCP client can reach this server.", blames_server=False)


async def need(run: TargetRun, part: stack.Part, check: str) -> None:
    """Wait for a part of the stack to be imported. Raise Blocked."""
    try:
        await stack.imports.need(part)
    except stack.Unusable as lack:
        actual = told(lack.__cause__) if lack.__cause__ else ""
        run.noticed.append(Problem(check=check, message=str(lack), actual=actual))
        raise Blocked(str(lack)) from None


def evidence_of(attempt: Attempt) -> Evidence:
    found = evidence(*attempt.requests[-3:]) if attempt.requests else Evidence()
    trace = "".join(traceback.format_exception(attempt.error))[-20_000:] if attempt.error and not attempt.timed_out else ""
    return found.model_copy(update={"detail": trace})


def complaint(attempt: Attempt) -> str:
    """Why the client gave up."""
    last = attempt.requests[-1] if attempt.requests else None
    if attempt.error and not attempt.timed_out:
        return told(attempt.error)
    if last and last.response:
        return f"it went on waiting after {last.title} was answered with {last.summary}"
    return f"{last.title} got {last.summary}" if last else "it ran out of time"


class SharedClient:
    def __init__(self, run: TargetRun) -> None:
        self._run = run
        self._link: Link | None = None
        self._failure: Problem | None = None
        self._turn = asyncio.Lock()
        run.other_clients.append(self.disconnect)

    async def link(self) -> Link:
        """Raise Blocked, with the reason in `run.noticed`."""
        if problem := await self.connect():
            self._run.noticed.append(problem)
        if self._link is None:
            raise Blocked("the FastMCP client cannot connect")
        return self._link

    async def connect(self) -> Problem | None:
        """Unless it is connected. After one failure, it does not try again."""
        await diagnosis.notice_deaths(self._run)
        if self._link and self._link.is_up and self._link.server in self._run.servers:
            return None
        await self.disconnect()
        self._failure = self._failure or await self._open()
        return self._failure

    async def attempt(self, work: Work, timeout: float | None = None) -> Attempt:
        """One at a time, so that each knows its own requests. A death meanwhile raises Found."""
        async with self._turn:
            link = await self.link()
            attempt = await link.attempt(work, timeout or self._run.settings.timeout)
            if any(map(has_expired, attempt.requests)):
                # A server may end an idle session, and a model can take minutes over a reply.
                link = await self.link()
                attempt = await link.attempt(work, timeout or self._run.settings.timeout)
            if problem := await self._casualty(link, attempt):
                await self.disconnect()
                raise Found(problem)
            return attempt

    async def disconnect(self) -> None:
        link, self._link = self._link, None
        if link:
            await diagnosis.notice_deaths(self._run)
            await link.close()
            await self._run.servers.release(link.server)

    async def _open(self) -> Problem | None:
        run, settings = self._run, self._run.settings
        if run.sessions.spoken == [MODERN] and not stack.is_new():
            message = f"the server speaks only {MODERN}, which takes fastmcp 4: {stack.INSTALL_NEW}"
            return Problem(check=INSTALLED, message=message)
        if run.sessions.setbacks >= diagnosis.MOST_SETBACKS:
            raise Blocked("the server died or fell silent too often to go on")
        await need(run, "sdk", INSTALLED)
        from mcp_layers.clients.fastmcp import sdk

        server = await run.sessions.ready_server()
        # If our own `server/discover` met death or silence, that has been judged.
        greeting = run.sessions.greetings.get(MODERN)
        discovers = not (greeting and greeting.exchange.failure)
        conversation = Conversation(run.traffic, run.backend.transport, server.log, run.sessions.spoken[0], "sdk")
        client = sdk.client(conversation, server, run.sessions.url_of(server), settings, discovers=discovers)
        link = Link(client, conversation, server)
        opening = await link.open(settings.timeout if server.url else 2 * settings.startup_timeout, 2 * settings.timeout)
        if opening.error is None:
            sdk.bound_validation(client.session)
            self._link = link
            return None
        problem = await self._casualty(link, opening)
        await link.close()
        await run.servers.release(server)
        message = "the FastMCP client cannot connect, though our own client can"
        return problem or Problem(check=CONNECTS, message=message, actual=complaint(opening), evidence=evidence_of(opening))

    async def _casualty(self, link: Link, attempt: Attempt) -> Problem | None:
        if not (attempt.error and attempt.requests):
            return None
        run, last = self._run, attempt.requests[-1]
        if run.settings.launched and await diagnosis.has_ended(link.server, last) and link.server in run.servers:
            return await diagnosis.death(run, link.server)
        if last.failure == "limit":
            message = f"for {last.title}, the server sent {last.detail}"
            return Problem(check=diagnosis.WITHIN_LIMITS, subject=last.subject, message=message, evidence=evidence(last))
        return diagnosis.refused_credentials(run, last) or diagnosis.rate_limited(last)


def shared_client(run: TargetRun) -> SharedClient:
    if SharedClient not in run.memo:
        run.memo[SharedClient] = SharedClient(run)
    client: SharedClient = run.memo[SharedClient]
    return client

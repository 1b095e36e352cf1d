"""Keeps an SDK's client connected to a target, and tells the server's deaths from the client's refusals."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, Generic, TypeVar

from mcp_layers.clients import limits
from mcp_layers.clients.base import LISTS, Attempt, Endpoint, Raised, SdkClient, Unusable, told
from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.fastmcp.client import FastMcpClient
from mcp_layers.clients.http import may_have_expired
from mcp_layers.clients.witnesses.sdk import Release
from mcp_layers.engine.connect import diagnosis, opening
from mcp_layers.engine.registry import rule
from mcp_layers.engine.request import Request, Sent
from mcp_layers.engine.turned_away import ending_for
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Blocked, Problem, clip, trace_of
from mcp_layers.model.result import Evidence
from mcp_layers.model.revisions import MODERN

CONNECTS = "client.connects"
INSTALLED = rule(
    "client.installed", "This machine can run each SDK's client, and reach this server with it.", blames_server=False
)


Sdk = TypeVar("Sdk", bound=SdkClient)


def unusable(lack: Unusable, check: str) -> Problem:
    return Problem(check=check, message=str(lack), actual=told(lack.__cause__) if lack.__cause__ else "")


def evidence_of(attempt: Attempt) -> Evidence:
    found = evidence(*attempt.requests[-3:]) if attempt.requests else Evidence()
    trace = trace_of(attempt.error) if attempt.error and not attempt.timed_out else ""
    return found.model_copy(update={"detail": attempt.error.trace[:20_000] if isinstance(attempt.error, Raised) else trace})


def beside_our_own(problem: Problem, ours: Exchange | None) -> Problem:
    """Add what our own client got, if an SDK in another process has refused something that we could not see."""
    shown = problem.evidence.exchanges
    if not (ours and shown) or shown[-1].client != "witness" or shown[-1].received:
        return problem
    control = ours.record().model_copy(update={"step": "what our own client got"})
    theirs = shown[-1].model_copy(update={"step": "fails"})
    return replace(problem, evidence=problem.evidence.model_copy(update={"exchanges": [control, *shown[:-1], theirs]}))


def complaint(attempt: Attempt) -> str:
    """Return why the client gave up."""
    last = attempt.requests[-1] if attempt.requests else None
    if attempt.error and not attempt.timed_out:
        return told(attempt.error)
    if logged := str(attempt.error or ""):
        return f"it went on waiting after it had logged {clip(logged)}"
    if last and last.response:
        return f"it went on waiting after {last.title} was answered with {last.summary}"
    return f"{last.title} got {last.summary}" if last else "it ran out of time"


class SharedClient(Generic[Sdk]):
    """It connects when it is first needed, and again after it has lost its server."""

    def __init__(self, target: TargetView, title: str, make: Callable[[Endpoint], Sdk], name: str = "") -> None:
        self.title = title
        """Such as "the FastMCP client"."""
        self._run, self._make, self._name = target.run, make, name
        self._client: Sdk | None = None
        self._failure: Problem | None = None
        self._turn = asyncio.Lock()
        self._last_used = 0.0
        self._run.sessions.other_clients.append(self.disconnect)

    def about(self, subject: str) -> str:
        """Return a finding's subject, which a baseline then accepts for this client and this major version alone."""
        return f"{self._name} {subject}".strip()

    async def connected(self) -> Sdk:
        """Raise Blocked, and report the reason."""
        if problem := await self.connect():
            self._run.report(problem)
        if self._client is None:
            raise Blocked(f"{self.title} cannot connect")
        return self._client

    def adopt(self, client: Sdk) -> None:
        """Go on with a client that is connected already."""
        self._client, self._last_used = client, time.monotonic()

    async def connect(self) -> Problem | None:
        """Connect if need be, and return why that failed. After one failure, it does not try again."""
        await diagnosis.notice_deaths(self._run)
        if self._client and self._client.is_up and self._client.server in self._run.servers:
            return None
        await self.disconnect()
        self._failure = self._failure or await self._open()
        return self._failure

    async def play(self, request: Request) -> Sent:
        """Send a request as this client's users do."""
        attempt = await self.ask(request.method, request.params, request.timeout)
        return Sent.of(request, attempt, self._run.settings.error_pattern)

    async def ask(self, method: str, params: dict[str, Any] | None = None, timeout: float | None = None) -> Attempt:
        patience = timeout or self._run.settings.timeout * (limits.LIST_TIMEOUTS if method in LISTS else 1)
        return await self.attempt(lambda client: client.ask(method, params, patience))

    async def attempt(self, work: Callable[[Sdk], Awaitable[Attempt]]) -> Attempt:
        """Do one piece of work at a time, so that each knows its own requests. A death meanwhile raises Found."""
        async with self._turn:
            client = await self.connected()
            idle = time.monotonic() - self._last_used
            attempt = await work(client)
            # A server may end an idle session, and a model can take minutes over a reply.
            if any(may_have_expired(exchange, idle) for exchange in attempt.requests):
                client = await self.connected()
                attempt = await work(client)
            self._last_used = time.monotonic()
            if problem := await self._diagnose(client, attempt):
                await self.disconnect()
                raise ending_for(problem, attempt.requests[-1])
            return attempt

    async def disconnect(self) -> None:
        client, self._client = self._client, None
        if client:
            await diagnosis.notice_deaths(self._run)
            await self._close(client)

    async def _close(self, client: Sdk) -> None:
        await client.close()
        await self._run.servers.release(client.server)

    async def _open(self) -> Problem | None:
        self._run.sessions.raise_if_failure_limit_reached()
        client = self._make(await opening.ready_endpoint(self._run))
        try:
            attempt = await client.connect()
        except Unusable as lack:
            problem: Problem | None = replace(unusable(lack, INSTALLED), subject=self._name)
        else:
            if attempt.error is None:
                self.adopt(client)
                return None
            message = f"{self.title} cannot connect, though our own client can"
            refusal = Problem(
                check=CONNECTS, subject=self._name, message=message, actual=complaint(attempt), evidence=evidence_of(attempt)
            )
            problem = await self._diagnose(client, attempt) or refusal
        await self._close(client)
        return problem

    async def _diagnose(self, client: Sdk, attempt: Attempt) -> Problem | None:
        if not (attempt.error and attempt.requests and client.server in self._run.servers):
            return None
        return await diagnosis.stops_any_client(self._run, client.endpoint, attempt.requests[-1])


@per_target
def fastmcp_client(target: TargetView) -> SharedClient[FastMcpClient]:
    """Return the client that the checks, the user's tests and the adapter share."""
    # If our own `server/discover` met death or silence, that has been judged.
    greeting = target.greetings.get(MODERN)
    is_tolerated = not (greeting and greeting.exchange.failure) and not target.has_failed("handshake.discover-tolerated")
    discovers = is_tolerated and target.options.revision in (None, MODERN)
    return SharedClient(
        target, "the FastMCP client", lambda endpoint: FastMcpClient(endpoint, target.spoken, discovers=discovers)
    )


@per_target
def witness(target: TargetView, release: Release) -> SharedClient[SdkClient]:
    from mcp_layers.clients.witnesses.client import Witness

    workspace, major = target.run.workspace, f"{release.name}@{release.major}"
    return SharedClient(target, release.title, lambda endpoint: Witness(endpoint, release, workspace), major)

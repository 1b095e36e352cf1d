"""A start for a run that needs only one revision, and so only one process.

The client that the selection needs goes first, and no other revision is asked for. Nothing is judged here: if anything is amiss,
the attempt is forgotten, and the ordinary start finds out what.
"""

import asyncio
import contextlib

from mcp_layers.clients.base import Unusable
from mcp_layers.clients.exchange import Exchange
from mcp_layers.clients.fastmcp.client import FastMcpClient
from mcp_layers.engine.connect import opening, revisions, startup
from mcp_layers.engine.greeting import greet_on
from mcp_layers.engine.sdk_clients import fastmcp_client
from mcp_layers.engine.target import TargetRun
from mcp_layers.engine.view import TargetView
from mcp_layers.model.revisions import ALL, LEGACY, MODERN


async def start(run: TargetRun) -> bool:
    """Return whether the server is up, with a revision agreed. Raise Unavailable."""
    asked, stdio = run.options.revision, run.backend.transport == "stdio"
    # A slower start on stdio is a finding.
    patience = min(startup.patience_of(run), startup.CLIENTS_WAIT_SECONDS) if stdio else startup.patience_of(run)
    if stdio and run.target.only_client == "fastmcp" and asked in (None, MODERN, LEGACY[-1]):
        opened = await _with_fastmcp(run, patience)
    elif asked or (stdio and run.target.only_client == "raw"):
        opened = await _with_our_own(run, patience)
    else:
        return False
    if not opened:
        return False
    run.sessions.asked_all = bool(asked)
    run.facts.revisions = {revision: revision for revision in run.sessions.spoken}
    revisions.note_identity(run, opened)
    return True


async def _with_our_own(run: TargetRun, patience: float) -> Exchange | None:
    asked = run.options.revision
    greeting = await opening.greet(run, asked or MODERN, patience=patience if asked else min(patience, run.settings.timeout))
    session, usable = greeting.session, [asked] if asked else list(ALL)
    if not asked and not greeting.agreed and greeting.exchange.failure != "closed":
        # As a current client does after a refusal or a silence.
        probe, greeting = greeting, await greet_on(session, LEGACY[-1], patience)
        # If the answer was merely late, the process has now been asked for two revisions.
        usable = [] if probe.agreed else list(LEGACY)
    if greeting.agreed not in usable:
        await run.sessions.retire(session)
        run.traffic.drop(session.conversation)
        return None
    if asked:
        run.sessions.greetings[asked] = greeting
    await run.sessions.adopt(greeting)
    startup.note_server(run, session.server, greeting.exchange)
    return greeting.exchange


async def _with_fastmcp(run: TargetRun, patience: float) -> Exchange | None:
    asked = run.options.revision
    client = FastMcpClient(await opening.ready_endpoint(run), [LEGACY[-1]], discovers=asked in (None, MODERN))
    with contextlib.suppress(TimeoutError, Unusable):
        attempt = await asyncio.wait_for(client.connect(), patience)
        opened = attempt.last("initialize") or attempt.last("server/discover")
        revision = client.conversation.revision
        if opened and not attempt.error and revision in ([asked] if asked else ALL):
            run.sessions.spoken = [revision]
            run.sessions.capabilities[revision] = client.conversation.server_capabilities
            fastmcp_client(TargetView(run)).adopt(client)
            startup.note_server(run, client.server, opened)
            return opened
    await client.close()
    await run.servers.stop(client.server)
    run.traffic.drop(client.conversation)
    return None

"""Shows a mutant to real clients, whose programs and connections last, and to our own rules."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import replace

from mcp_layers.clients.base import Raised
from mcp_layers.clients.witnesses.bridge import bridge, piped_to
from mutants import Mutated
from support.inside import Hosted, judge

RULES = {
    "initialize": ["handshake.completes"],
    "tools": ["tools.schemas-*", "tools.output-*", "tools.some-offered", "calls.declared"],
    "resources": ["resources.declared"],
    "prompts": ["prompts.declared"],
}
WATCHERS = [
    "lists.served",
    "results.*",
    "content.*",
    "jsonrpc.well-formed",
    "jsonrpc.utf-8",
    "sse.*",
    "stdio.stdout-*",
    "http.media-type",
]
DECLARED = {
    "calls": [{"tool": "show", "arguments": {"v": "a"}}],
    "reads": [{"uri": "notes://first"}],
    "prompts": [{"name": "greet"}],
}


def serving(mutant):
    return type("Serving", (Mutated,), {"mutant": mutant, "transport": mutant.transport})


def our_findings(mutant):
    # Our rules are quickest over stdio, and only the framing depends on the transport.
    mutant, timeout = (mutant, 2) if mutant.is_framing else (replace(mutant, transport="stdio"), 30)
    return judge(
        serving(mutant), *RULES[mutant.method.split("/")[0]], *WATCHERS, "typescript.*", "java.*", timeout=timeout, **DECLARED
    ).findings


class Shown:
    """One real client."""

    def __init__(self, program):
        self.program, self._open, self._server = program, AsyncExitStack(), None

    async def refusal(self, mutant):
        """The client's own words, or None if it takes the mutant."""
        # A connection remembers each `$id`, and `$async` can end the process only after the call.
        alone = mutant.is_framing or mutant.method == "initialize" or "$id" in mutant.label or "$async" in mutant.label
        mark = self.program.log.mark()
        try:
            if alone or not self._server:
                await self._connect(mutant)
            self._server.fake.mutant = mutant
            for method, params in mutant.requests:
                await asyncio.wait_for(self.program.request(method, params), 3 if mutant.is_framing else 20)
        except Raised as raised:
            return str(raised)
        except TimeoutError:
            alone = True
            return f"it waits for ever. {self.program.log.since(mark)[:300]}"
        finally:
            if alone:
                await self.close()
        return None

    async def _connect(self, mutant):
        await self.close()
        self._server = server = Hosted(serving(mutant)())
        await server.start("/mcp")
        self._open.push_async_callback(server.stop)
        where = {"transport": "http", "url": server.url, "headers": {}}
        if not server.url:
            where = await self._open.enter_async_context(bridge(piped_to(server, lambda _: None)))
        self._open.push_async_callback(self.program.disconnect)
        await asyncio.wait_for(self.program.request("connect", where | {"answers": {}}), 20)

    async def close(self):
        self._server = None
        await self._open.aclose()

"""The resources that we may read, which show a server's state without changing it."""

import re
from typing import Any

from mcp_layers.clients.exchange import as_objects
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.request import Request, invented_read

_MOST_RESOURCES = 4
_LARGE = 2**20


def is_served_here(uri: Any) -> bool:
    """Clients fetch a web address themselves."""
    return isinstance(uri, str) and not uri.lower().startswith(("http://", "https://"))


async def readable_uris(server: Probe) -> list[str]:
    """Return the listed resources that are modest in size, and not declared to fail."""
    if server.ignores("resources.readable"):
        return []
    may_fail = [read.uri for read in server.settings.reads if read.error]
    return [
        one["uri"]
        for one in await server.entries("resources/list")
        if is_served_here(one.get("uri")) and one["uri"] not in may_fail and one.get("mimeType") != "inode/directory"
        if not (isinstance(one.get("size"), int) and one["size"] > _LARGE)
    ]


async def first_reads(server: Probe) -> list[Request]:
    """Return a read of each of the first few resources."""
    return [invented_read(uri) for uri in (await readable_uris(server))[:_MOST_RESOURCES]]


async def completion_questions(server: Probe) -> list[dict[str, Any]]:
    """Return the params that ask for all the values of each argument of a prompt, and of each variable of a template."""
    asked = [
        ({"type": "ref/prompt", "name": prompt["name"]}, str(argument.get("name")))
        for prompt in await server.entries("prompts/list")
        if isinstance(prompt.get("name"), str)
        for argument in as_objects(prompt.get("arguments"))
    ]
    for template in (str(one.get("uriTemplate")) for one in await server.entries("resources/templates/list")):
        asked += [({"type": "ref/resource", "uri": template}, name) for name in re.findall(r"\{\W?(\w+)", template)]
    return [{"ref": ref, "argument": {"name": name, "value": ""}} for ref, name in asked]

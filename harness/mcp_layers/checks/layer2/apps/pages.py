"""The page that a tool names can be read, and a host can show it."""

import base64
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mcp_layers.clients.exchange import Exchange, as_object, as_objects, evidence
from mcp_layers.engine.connect.diagnosis import logged_error, with_log
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import sample, sampled
from mcp_layers.engine.turned_away import unasked
from mcp_layers.engine.view import per_target
from mcp_layers.model import apps
from mcp_layers.model.problem import NotApplicable, Problem, clip, require, show
from mcp_layers.model.result import Rank
from mcp_layers.schema.shapes.apps import ORIGIN_LISTS, page_violations, tool_violations

_SPEC = "https://github.com/modelcontextprotocol/ext-apps/blob/main/specification/2026-01-26/apps.mdx"
_SHOWS_APPS = {"extensions": {apps.EXTENSION: {"mimeTypes": [apps.PAGE_TYPE]}}}
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*:(?://[^\s;,'\"]+)?", re.IGNORECASE)


@dataclass
class _Apps:
    tools: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Those that say something about an app."""
    reads: dict[str, Exchange] = field(default_factory=dict)
    """By URI."""
    named_by: dict[str, str] = field(default_factory=dict)
    """A tool for each URI."""


def _with_ui(tools: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {str(tool.get("name")): tool for tool in tools if apps.meta_of(tool).keys() & {"ui", apps.OLD_KEY}}


@per_target
async def _as_a_host(server: Probe) -> _Apps:
    """A server may name its pages only to a client that says it can show them."""
    found = _Apps()
    if "tools" not in server.capabilities:
        return found
    if "resources" not in server.capabilities and not _with_ui(await server.entries("tools/list")):
        return found
    async with server.declaring(_SHOWS_APPS) as host:
        found.tools = _with_ui((await host.list_again("tools/list")).entries)
        found.named_by = {uri: name for name, tool in reversed(found.tools.items()) if (uri := apps.page_of(tool)) is not None}
        for uri in sample(server, [uri for uri in found.named_by if uri.startswith("ui://")]):
            with unasked():
                found.reads[uri] = await host.complete("resources/read", {"uri": uri})
    return found


async def _apps(server: Probe) -> _Apps:
    if not (found := await _as_a_host(server)).tools:
        raise NotApplicable("no tool belongs to an app")
    return found


@check("apps.page-served", phase=Phase.NEW_CLIENTS, rank=Rank.LISTING, spec=f"{_SPEC}#resource-discovery")
async def page_served(server: Probe) -> AsyncIterator[Problem]:
    """The page that a tool names has a `ui://` URI, and reading it gives HTML of the type `text/html;profile=mcp-app`."""
    found = await _apps(server)
    require(found.named_by, "no tool names a page")
    for uri, tool in found.named_by.items():
        named = f"{tool} names the page {uri}"
        if not uri.startswith("ui://"):
            yield Problem(subject=uri, message=f"{named}, which hosts refuse: its URI does not start with ui://")
        elif read := found.reads.get(uri):
            if contents := as_objects(read.result.get("contents")):
                for problem in _faults_of(contents, uri, named, read):
                    yield problem
                continue
            yield Problem(
                subject=uri,
                message=f"{named}, but it cannot be read",
                expected="the page's HTML",
                actual=with_log(read.summary, await logged_error(read)),
                hint="Register a resource with this very URI. If it reads a built file, check that the file is there.",
                evidence=evidence(read),
            )
    for note in sampled(server, "pages", len(found.reads), sum(uri.startswith("ui://") for uri in found.named_by)):
        yield note


def _faults_of(contents: list[dict[str, Any]], uri: str, named: str, read: Exchange) -> Iterator[Problem]:
    def fault(part: str, what: str, **more: Any) -> Problem:
        return Problem(subject=f"{uri} {part}", message=f"{named}, {what}", evidence=evidence(read), **more)

    page = contents[0]
    if (kind := page.get("mimeType")) != apps.PAGE_TYPE:
        # Some hosts parse the type, and others compare its text.
        parts = re.sub(r'[\s"]', "", str(kind)).lower().split(";")
        means_it = parts[0] == "text/html" and "profile=mcp-app" in parts
        severity = "warning" if means_it else None
        yield fault("type", "whose mimeType is not that of an app", severity=severity, expected=apps.PAGE_TYPE, actual=show(kind))
    html = _html_of(page)
    if not re.search(r"<[a-zA-Z]", html):
        yield fault("html", "which is not HTML", actual=clip(html, 200) or "nothing", hint="Send the page itself, not its path.")
    elif not re.search(r"(?i)<!doctype html|<html", html):
        yield fault("html", "which is only a part of a document", severity="warning", expected="<!DOCTYPE html> and the rest")
    if len(contents) > 1:
        yield fault("contents", f"for which there are {len(contents)} contents", severity="warning", expected="one")


def _html_of(page: dict[str, Any]) -> str:
    if isinstance(text := page.get("text"), str):
        return text
    with suppress(ValueError):
        return base64.b64decode(f"{page.get('blob', '')}==").decode("utf-8", "replace")
    return ""


@check("apps.metadata", phase=Phase.NEW_CLIENTS, spec=f"{_SPEC}#ui-resource-format")
async def metadata(server: Probe) -> AsyncIterator[Problem]:
    """The `_meta.ui` of each tool and page has the fields and types that MCP Apps prescribes, each in its place."""
    found = await _apps(server)
    for name, tool in found.tools.items():
        for problem in _of_tool(name, tool):
            yield problem
    for uri, read in found.reads.items():
        for page in as_objects(read.result.get("contents"))[:1]:
            for problem in _of_page(uri, page, read):
                yield problem


def _of_tool(name: str, tool: dict[str, Any]) -> Iterator[Problem]:
    meta, ui = apps.meta_of(tool), apps.ui_of(tool)
    for violation in tool_violations(meta):
        message = f"the app metadata of {name} is malformed: {violation.message}"
        yield Problem(subject=name + violation.pointer, message=message, actual=show(meta))
    for key in sorted(ui.keys() & {"csp", "permissions"}):
        message = f"{name} has _meta.ui.{key}, which hosts read only from the page"
        hint = "Move it to the _meta of the contents that resources/read returns."
        yield Problem(subject=f"{name}/ui/{key}", severity="warning", message=message, actual=show(meta), hint=hint)
    if apps.OLD_KEY in meta and meta[apps.OLD_KEY] != ui.get("resourceUri"):
        message = f"the deprecated key {apps.OLD_KEY} of {name} names a page that _meta.ui.resourceUri does not"
        yield Problem(subject=f"{name} {apps.OLD_KEY}", severity="warning", message=message, actual=show(meta))


def _of_page(uri: str, page: dict[str, Any], read: Exchange) -> Iterator[Problem]:
    for violation in page_violations(apps.meta_of(page)):
        message = f"the app metadata of {uri} is malformed: {violation.message}"
        yield Problem(subject=uri + violation.pointer, message=message, actual=show(page["_meta"]), evidence=evidence(read))
    csp = as_object(apps.ui_of(page).get("csp"))
    for key, origins in csp.items():
        if key not in ORIGIN_LISTS and isinstance(origins, list):
            what, expected = "which hosts do not know", ", ".join(ORIGIN_LISTS)
        elif isinstance(origins, list) and any(isinstance(one, str) and not _ORIGIN.fullmatch(one) for one in origins):
            what, expected = "with an entry that is no origin", "such as https://api.example.com"
        else:
            continue
        yield Problem(
            subject=f"{uri}/ui/csp/{key}",
            severity="warning",
            message=f"{uri} has csp.{key}, {what}, so the page's requests may be blocked",
            expected=expected,
            actual=show(origins),
            evidence=evidence(read),
        )

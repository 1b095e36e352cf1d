"""Streamable HTTP: the headers of a request, in their legal spellings and when they are wrong."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from mcp_layers.checks.common.output_schemas import called_tool
from mcp_layers.checks.common.refusals import is_refused, refusal_missing
from mcp_layers.clients.connection import HeaderChanges
from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine.calls.declared import repeatable
from mcp_layers.engine.explore.invented_ids import with_harmless_ids
from mcp_layers.engine.permissions import NO_SUCH
from mcp_layers.engine.phases import Phase
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check, watch
from mcp_layers.engine.view import TargetView
from mcp_layers.model import modern
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, LEGACY, MODERN, between
from mcp_layers.schema.arguments import sample_arguments
from mcp_layers.schema.validation import TooComplex, instance_violations

_PAGE = "basic/transports/streamable-http"
_VERSION = "MCP-Protocol-Version"
# Those that real clients and their HTTP libraries send.
_SPELLINGS = (
    ("Content-Type", "application/json; charset=utf-8"),
    ("Content-Type", "application/json;charset=UTF-8"),
    ("Accept", "text/event-stream, application/json"),
    ("Accept", "application/json,text/event-stream"),
)
_NAMING = {"tools": ("tools/call", "name"), "prompts": ("prompts/get", "name"), "resources": ("resources/read", "uri")}


@check(
    "http.header-spellings",
    rank=Rank.CONNECTION,
    revisions=ALL,
    transports={"http", "sse"},
    spec=f"{_PAGE}#sending-messages",
)
async def header_spellings(server: Probe) -> AsyncIterator[Problem]:
    """A request is served however its headers are legally spelled: with a charset, in another order, or in lower case."""
    server.once_for_each_era()
    usual = await server.request(server.cheap_method)
    assert usual.http
    # Node's fetch and every HTTP/2 proxy send them so. It goes first, since it names the session, which may soon be replaced.
    spellings = [("case", "header names in lower case", {name.lower(): value for name, value in usual.http.headers.items()})]
    spellings += [(name, f"{name}: {value}", {name: value}) for name, value in _SPELLINGS if name in usual.http.headers]
    refused = set()
    for subject, spelling, headers in spellings:
        if subject in refused:
            continue
        exchange = await server.send(await server.message(server.cheap_method), headers=headers, legal=True)
        if not exchange.response or exchange.succeeded != usual.succeeded:
            refused.add(subject)
            yield Problem(
                subject=subject,
                message=f"a request with {spelling} is refused",
                expected="the same response as with the usual spelling",
                actual=exchange.summary,
                hint="Parse headers and media types instead of comparing their text.",
            )


@check(
    "http.version-header",
    phase=Phase.ILLEGAL,
    severity="note",
    revisions=between("2025-06-18", LEGACY[-1]),
    newest_only=True,
    transports={"http"},
    spec="basic/transports#protocol-version-header",
)
async def version_header(server: Probe) -> AsyncIterator[Problem]:
    """An unsupported `MCP-Protocol-Version` is answered with 400."""
    async with server.throwaway() as client:
        ping = await client.send(await client.message("ping"), headers={_VERSION: "1999-01-01"})
    if ping.status != 400:
        message = f"a request with an unsupported {_VERSION} is not refused with 400"
        yield Problem(
            message=message,
            expected="HTTP 400",
            actual=ping.summary,
            evidence=evidence(ping),
        )


@check("http.headers-decoded", revisions=[MODERN], transports={"http"}, spec=f"{_PAGE}#value-encoding")
async def headers_decoded(server: Probe) -> AsyncIterator[Problem]:
    """A header in the form `=?base64?…?=` is decoded before it is compared with the body."""
    if not (naming := _naming_request(server, "西湖")):
        raise NotApplicable("the server declares no tools, resources or prompts")
    exchange = await server.attempt(*naming)
    if exchange.code == -32020:
        listed = [entry for method in server.declared_lists for entry in (await server.listing(method)).entries]
        names = [str(entry.get("uri") or entry.get("uriTemplate") or entry.get("name")) for entry in listed]
        names += [read.uri for read in server.settings.reads]
        yield Problem(
            # Clients encode only a name that needs it.
            severity=None if any(modern.header_value(name) != name for name in names) else "note",
            message="a name that is not ASCII is refused as differing from its Mcp-Name header",
            expected="the error for a name that the server does not know",
            actual=exchange.summary,
            hint="Decode =?base64?…?= as UTF-8 before comparing.",
        )


@check(
    "http.headers-match-body",
    phase=Phase.ILLEGAL,
    severity="warning",
    revisions=[MODERN],
    transports={"http"},
    spec=f"{_PAGE}#server-validation",
)
async def headers_match_body(server: Probe) -> AsyncIterator[Problem]:
    """A request whose revision, method, name or parameter header is missing or differs from the body gets 400 and -32020."""
    mirrors: list[tuple[str, str, str, dict[str, Any] | None, HeaderChanges]] = [
        (_VERSION, "2026-07-29", "server/discover", None, {}),
        ("Mcp-Method", "tools/list", "server/discover", None, {}),
    ]
    if naming := _naming_request(server, "thing"):
        mirrors.append(("Mcp-Name", "mcp-layers-another", *naming, {}))
    if mirrored := await _call_with_parameter_headers(server):
        params, headers = mirrored
        mirrors += [(name, "424242", "tools/call", params, headers) for name in headers]
    async with server.throwaway() as client:
        for name, wrong, method, sent, others in mirrors:
            # A server that has 2025-03-26 too may take a request without the revision's header for that.
            may_lack = name == _VERSION and not server.has_no_handshake
            for value in (wrong,) if may_lack else (wrong, None):
                exchange = await client.send(await client.message(method, sent), headers={**others, name: value})
                if not _is_mismatch(exchange, name):
                    how = "lacks" if value is None else "has another value than its body in"
                    yield refusal_missing(
                        server, exchange, -32020, f"a request that {how} {name} is not refused with -32020", name
                    )
                    break


def _is_mismatch(exchange: Exchange, header: str) -> bool:
    # The wrong revision is also one that the server lacks.
    return is_refused(exchange, -32020) or (header == _VERSION and is_refused(exchange, -32022))


def _naming_request(server: Probe, word: str) -> tuple[str, dict[str, Any]] | None:
    """A request that carries Mcp-Name, for something that does not exist."""
    for capability, (method, key) in _NAMING.items():
        if capability in server.capabilities:
            return method, {"uri": f"mcp-layers://no-such/{word}"} if key == "uri" else {
                "name": f"{NO_SUCH}_{word}",
                "arguments": {},
            }
    return None


async def _call_with_parameter_headers(server: Probe) -> tuple[dict[str, Any], dict[str, str]] | None:
    """A call that is safe even if the server lets it through, with its Mcp-Param headers."""
    tools = await server.tools()
    calls = [(call.tool, call.arguments) for call in await repeatable(server)]
    marked = [
        name
        for name, tool in tools.items()
        if server.permissions.may_invent(name) and "x-mcp-header" in str(tool.get("inputSchema"))
    ]
    for name in marked:
        with suppress(NotApplicable):
            calls.append((name, await with_harmless_ids(server, name, sample_arguments(tools[name].get("inputSchema")) or {})))
    for name, arguments in calls:
        if headers := await server.call_headers(name, arguments):
            return {"name": name, "arguments": arguments}, headers
    return None


@watch(
    "http.parameter-headers-accepted",
    severity="warning",
    revisions=[MODERN],
    transports={"http"},
    spec=f"{_PAGE}#server-behavior-for-custom-headers",
)
def parameter_headers_accepted(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """An `Mcp-Param-*` header is decoded before it is compared, and none is expected for an argument that is left out."""
    schema = (called_tool(exchange, target) or {}).get("inputSchema")
    require(exchange.legal and exchange.conversation.client == "wire" and "x-mcp-header" in str(schema))
    arguments = as_object(exchange.params.get("arguments"))
    with suppress(TooComplex):
        # An integer that JavaScript cannot hold may not go into a header.
        if exchange.code == -32020 and not instance_violations(schema, arguments) and not re.search(r"\d{16}", str(arguments)):
            yield Problem(
                subject=exchange.subject,
                message=f"a call of {exchange.subject} is refused for its Mcp-Param headers, though they are right",
                expected=f"{show(dict(modern.parameter_headers(schema, arguments)))} is accepted for {show(arguments)}",
                actual=exchange.summary,
                hint="Decode =?base64?…?= first, and expect no header for an argument that is absent or null.",
            )

"""Resources and their templates can be read."""

import re
import string
from collections.abc import AsyncIterator
from urllib.parse import quote

from mcp_layers.checks.common.capabilities import not_handled
from mcp_layers.checks.common.refusals import unless_refused
from mcp_layers.clients.exchange import Exchange, as_object, evidence
from mcp_layers.engine.calls.reads import is_served_here, readable_uris
from mcp_layers.engine.connect.diagnosis import logged_error, with_log
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.registry import check
from mcp_layers.engine.sampling import INVENTED, PATIENCE, sample, sampled
from mcp_layers.engine.turned_away import unasked
from mcp_layers.model.problem import NotApplicable, Problem, require, show
from mcp_layers.model.result import Rank
from mcp_layers.model.revisions import ALL, LEGACY, MODERN

_NEEDS_ENCODING = "café"
_UNKNOWN = re.compile(r"(?i)unknown|not found|no such resource")
_SAME_KEY = "Look it up by the very string that resources/list gives. A parsed URL is another key."
_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]+)\}")
_VARIABLE = re.compile(r"[\w.%-]+(?:\*|:\d+)?")


@check("resources.readable", rank=Rank.RULE, revisions=ALL, spec="server/resources#reading-resources")
async def readable(server: Probe) -> AsyncIterator[Problem]:
    """A resource that is listed can be read."""
    require(uris := await readable_uris(server), "the server lists no resource to read")
    tried, still_listed = 0, None
    for uri in sample(server, uris):
        tried += 1
        with unasked():
            read = await server.complete("resources/read", {"uri": uri})
        if read.succeeded or read.code == -32021:
            continue
        still_listed = still_listed or [one.get("uri") for one in (await server.list_again("resources/list")).entries]
        if uri in still_listed:
            logged = await logged_error(read)
            yield Problem(
                subject=uri,
                message=f"the resource {uri} is listed, but reading it fails",
                expected="its contents",
                actual=with_log(read.summary, logged),
                hint=_SAME_KEY if read.code == -32002 or _UNKNOWN.search(read.summary) else "",
                evidence=evidence(read),
            )
    for note in sampled(server, "resources", tried, len(uris)):
        yield note


@check("resources.templates-usable", spec="server/resources#resource-templates")
async def templates_usable(server: Probe) -> AsyncIterator[Problem]:
    """A resource template is a valid URI template, and the server answers a read of a URI that fits it."""
    listed = [one.get("uriTemplate") for one in await server.entries("resources/templates/list")]
    if not (templates := [template for template in listed if isinstance(template, str)]):
        raise NotApplicable("the server lists no resource templates")
    for template in templates:
        if _expanded(template) is None:
            message = f"the resource template {show(template)} is not a valid URI template"
            yield Problem(subject=template, severity="warning", message=message, expected="RFC 6570, such as notes://{name}")
    for template in sample(server, templates):
        if is_served_here(uri := _expanded(template)):
            # That there is no such resource proves nothing. The watchers judge whatever comes.
            read = await _read(server, str(uri))
            if read.code == -32601:
                yield not_handled("resources", read)


@check("resources.templates-decoded", severity="warning", spec="server/resources#resource-templates")
async def templates_decoded(server: Probe) -> AsyncIterator[Problem]:
    """A URI from a template is understood when it is percent-encoded, as clients that follow RFC 6570 send it."""
    require(not server.ignores("resources.templates-usable"), "the target ignores resources.templates-usable")
    judged, listed = False, [one.get("uri") for one in await server.entries("resources/list")]
    for template in sample(server, [str(one.get("uriTemplate")) for one in await server.entries("resources/templates/list")]):
        form = "[^/]+".join(map(re.escape, re.split(r"\{.*?\}", template)))
        declared = [read.uri for read in server.settings.reads if read.uri not in listed and re.fullmatch(form, read.uri)]
        for plain in dict.fromkeys([*declared, *(str(_expanded(template, value)) for value in (INVENTED, _NEEDS_ENCODING))]):
            encoded = quote(plain, safe=string.punctuation)
            if encoded == plain or not is_served_here(plain) or not (control := await _read(server, plain)).succeeded:
                continue
            judged, read = True, await _read(server, encoded)
            is_left_encoded = quote(_NEEDS_ENCODING) in server.reply_to(read).text.replace(encoded, "")
            if read.error or is_left_encoded:
                how = "is not found" if read.error else "is read without being decoded"
                yield Problem(
                    subject=template,
                    message=f"{encoded}, which a client makes of the template {template}, {how}, though {plain} can be read",
                    actual=server.reply_to(read).shown,
                    hint="Decode the URI before matching it, and decode the values of its variables.",
                    evidence=evidence(control, read),
                )
                break
    require(judged, "no template could be read with a value that needs encoding")


async def _read(server: Probe, uri: str) -> Exchange:
    with unasked():
        return await server.complete("resources/read", {"uri": uri}, timeout=PATIENCE, may_time_out=True)


def _expanded(template: str, given: str = INVENTED) -> str | None:
    def value(expression: re.Match[str]) -> str:
        operator, names = expression.groups()
        if not all(map(_VARIABLE.fullmatch, names.split(","))):
            return "{"
        return "" if operator in ("?", "&", ";", "#") else operator.strip("+") + given

    uri = _EXPRESSION.sub(value, template)
    return None if "{" in uri or "}" in uri else uri


@check("resources.missing-refused", severity="warning", spec="server/resources#error-handling")
async def missing_refused(server: Probe) -> AsyncIterator[Problem]:
    """Reading a resource that does not exist gets the error -32602, or before 2026-07-28 the error -32002."""
    if not await server.entries("resources/list"):
        raise NotApplicable("the server lists no resources")
    if any(str(one.get("uriTemplate")).startswith("{") for one in await server.entries("resources/templates/list")):
        raise NotApplicable("a template matches any URI")
    with unasked():
        read = await server.complete("resources/read", {"uri": "mcp-layers://no-such-resource"})
    hint = "A client cannot tell that from a resource that exists."
    for problem in unless_refused(read, "an unknown URI", -32602 if server.revision == MODERN else -32002, hint):
        yield problem


@check("resources.subscribable", revisions=LEGACY, newest_only=True, spec="server/resources#subscriptions")
async def subscribable(server: Probe) -> AsyncIterator[Problem]:
    """A server that declares `resources.subscribe` handles `resources/subscribe` and `resources/unsubscribe`."""
    declared = as_object(server.capabilities.get("resources")).get("subscribe") is True
    uris = [one["uri"] for one in await server.entries("resources/list") if isinstance(one.get("uri"), str)]
    if not (declared and uris):
        raise NotApplicable("the server has no resource to subscribe to")
    for method in ("resources/subscribe", "resources/unsubscribe"):
        exchange = await server.request(method, {"uri": uris[0]})
        if exchange.code == -32601:
            yield not_handled("resources.subscribe", exchange)
        if not exchange.succeeded:
            return

"""Answers a request from the routes that the user has written."""

import json
import re
from fnmatch import fnmatchcase
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from mcp_layers.model.settings import Route
from mcp_layers.model.toml_text import as_toml
from mcp_layers.runtime.upstream.messages import UpstreamReply, UpstreamRequest


def parts_of(route: Route) -> tuple[str, SplitResult]:
    method, _, url = route.request.strip().partition(" ")
    return method.upper(), urlsplit(url.strip())


def origin(url: SplitResult) -> str:
    """Return the scheme, the host and the port, in one spelling."""
    host = url.netloc.rpartition("@")[2].lower()
    return f"{url.scheme}://{host.removesuffix(':443' if url.scheme == 'https' else ':80')}"


def plain_path(url: SplitResult) -> str:
    """Return the path without escapes, but for that of a slash: to an API, /a%2Fb is not /a/b."""
    return unquote(re.sub("(?i)%2F", "%252F", url.path)) or "/"


def fits(text: str, pattern: str) -> bool:
    """Only `*` is special in the pattern."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))


def matches(route: Route, request: UpstreamRequest) -> bool:
    method, wanted = parts_of(route)
    sent = urlsplit(request.url)
    if not fits(request.method, method) or not fits(plain_path(sent), plain_path(wanted)):
        return False
    if wanted.netloc and request.names_its_host and not fits(origin(sent), origin(wanted)):
        return False
    parameters = parse_qsl(sent.query, keep_blank_values=True)
    return all(
        any(fits(name, wanted_name) and fits(value, wanted_value) for name, value in parameters)
        for wanted_name, wanted_value in parse_qsl(wanted.query if wanted.query != "*" else "", keep_blank_values=True)
    )


def reply_of(route: Route) -> UpstreamReply:
    if route.json_body is not None:
        body, kind = json.dumps(route.json_body, ensure_ascii=False), "application/json"
    else:
        body, kind = route.text or "", "text/plain; charset=utf-8"
    headers = list(route.headers.items())
    if "content-type" not in map(str.lower, route.headers):
        headers.append(("Content-Type", kind))
    return UpstreamReply("route", route.status, body.encode("utf-8", "replace"), headers)


def route_for(request: UpstreamRequest) -> str:
    """Return a route that answers this request, as TOML to paste."""
    url = urlsplit(request.url)
    return as_toml({"request": f"{request.method} {origin(url) if request.names_its_host else ''}{url.path}", "json": {}})

"""From a 401 to the endpoints of the issuer, which is the authorization server that hands out tokens."""

import re
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.http import origin
from mcp_layers.clients.oauth.steps import POSSIBLE, Broken, Step
from mcp_layers.clients.oauth.web import Web, document, is_own, outcome, succeeded
from mcp_layers.model.problem import Problem, show

_RESOURCE = "/.well-known/oauth-protected-resource"
_OAUTH, _OPENID = "/.well-known/oauth-authorization-server", "/.well-known/openid-configuration"
# What 2025-03-26 prescribes for a server without metadata.
DEFAULT_PATHS = {"authorization_endpoint": "/authorize", "token_endpoint": "/token", "registration_endpoint": "/register"}


@dataclass(frozen=True)
class Resource:
    """What a server says of itself. Without metadata, it is its own issuer, as 2025-03-26 has it."""

    name: str
    issuers: list[str]
    scope: str
    read: Exchange
    """The last attempt to read its metadata."""
    has_metadata: bool


@dataclass(frozen=True)
class Issuer:
    name: str
    metadata: dict[str, Any] = field(repr=False)
    read: Exchange
    """The last attempt to read its metadata."""
    passed_over: tuple[Exchange, ...] = ()
    """The attempts before the one that gave its metadata."""

    @property
    def has_metadata(self) -> bool:
        return "issuer" in self.metadata

    def lists(self, key: str) -> list[str]:
        return _texts(self.metadata.get(key))

    def endpoint(self, web: Web, name: str) -> str:
        return web.require_safe(Step.ISSUER, f"the issuer's {name}_endpoint", self.metadata.get(f"{name}_endpoint"), self.read)


class WrongResource(Broken):
    name = ""
    """The one that the metadata gives."""


def challenge(refusal: Exchange | None, name: str) -> str | None:
    """A parameter of WWW-Authenticate."""
    header = refusal.http.reply_headers.get("www-authenticate", "") if refusal and refusal.http else ""
    match = re.search(rf'(?i)\b{name}\s*=\s*(?:"([^"]*)"|([^\s,]+))', header)
    return (match[1] or match[2] or "") if match else None


def same_issuer(one: str, other: str) -> bool:
    # Libraries add a final slash to an address, and take one away.
    return one.removesuffix("/") == other.removesuffix("/")


async def find_resource(web: Web, refusal: Exchange | None) -> Resource:
    """Raise Broken."""
    url, pointer, before = web.server, challenge(refusal, "resource_metadata"), [refusal] if refusal else []
    addresses = [urljoin(url, _RESOURCE + urlsplit(url).path.rstrip("/")), urljoin(url, _RESOURCE)]
    if refusal and pointer is not None:
        addresses = [_pointed_at(web, pointer, refusal)]
    read, metadata, _ = await _first_document(web, Step.RESOURCE, addresses)
    scope = challenge(refusal, "scope") or " ".join(_texts(metadata.get("scopes_supported")))
    if not metadata and not pointer:
        own = urlsplit(url)._replace(netloc=urlsplit(url).netloc.rpartition("@")[2], query="", fragment="")
        return Resource(own.geturl(), [own._replace(path="").geturl()], scope, read, has_metadata=False)
    if not metadata:
        raise web.broken(
            Step.RESOURCE,
            f"the 401 points to OAuth metadata at {urlsplit(addresses[0]).path}, which is not served, so no login can begin",
            *before,
            read,
            expected="JSON with resource and authorization_servers, without credentials",
            hint="Serve it at that very address. If the app is mounted under a path, mount the well-known routes at the root. "
            "With fixed tokens, leave resource_metadata out of the 401: in FastMCP 3, give the verifier no base_url.",
        )
    issuers, name = metadata.get("authorization_servers"), metadata.get("resource")
    if not (isinstance(issuers, list) and issuers and all(isinstance(one, str) and origin(one)[0] for one in issuers)):
        message = "the OAuth metadata names no authorization server, so no login can begin"
        expected = "authorization_servers, with at least one URL"
        raise Broken(Step.RESOURCE, message, *before, read, expected=expected, actual=show(metadata))
    # Otherwise a server could have us fetch a token that is meant for another.
    if not (isinstance(name, str) and _covers(name, url)):
        wrong = WrongResource(
            Step.RESOURCE,
            "the resource in the OAuth metadata is not the server's URL, so clients refuse to log in",
            *before,
            read,
            expected="the URL that clients connect to, with the same scheme, host and final slash",
            actual=f'"resource": {show(name)}',
        )
        wrong.name = name if isinstance(name, str) else ""
        raise wrong
    return Resource(name, issuers, scope, read, has_metadata=True)


def _pointed_at(web: Web, pointer: str, refusal: Exchange) -> str:
    if origin(pointer)[0] not in ("http", "https"):
        message = "the 401 names its OAuth metadata with something that is not an absolute URL"
        raise Broken(Step.RESOURCE, message, refusal, expected=urljoin(web.server, _RESOURCE), actual=pointer)
    if origin(pointer)[:2] == ("http", origin(web.server)[1]) and origin(web.server)[0] == "https":
        hint = "Behind a proxy that ends TLS, tell the server its public address."
        message = "the 401 names its OAuth metadata with http instead of https"
        raise Broken(Step.RESOURCE, message, refusal, actual=pointer, hint=hint)
    web.require_reach(pointer)
    return web.require_safe(Step.RESOURCE, "resource_metadata in the 401", pointer, refusal)


def _covers(resource: str, url: str) -> bool:
    """Whether it is the URL or a parent of it, which SDK clients accept too."""
    if origin(resource) != origin(url):
        return False
    given, own = urlsplit(resource).path or "/", urlsplit(url).path or "/"
    return own == given or own.startswith(f"{given.rstrip('/')}/")


async def find_issuer(web: Web, resource: Resource, name: str) -> Issuer:
    """Raise Broken."""
    parts = urlsplit(web.require_safe(Step.ISSUER, "the authorization server", name, resource.read))
    base, path = f"{parts.scheme}://{parts.netloc}", parts.path.rstrip("/")
    addresses = [base + _OAUTH + path, base + _OPENID + path, base + path + _OPENID]
    read, metadata, tried = await _first_document(web, Step.ISSUER, addresses)
    if not (metadata or resource.has_metadata) and same_issuer(name, resource.issuers[0]):
        return Issuer(name, {key: base + path for key, path in DEFAULT_PATHS.items()}, read)
    if not metadata:
        message = f"the authorization server {name} has no metadata, so no client can log in: {outcome(read)}"
        hint = "Start it, or correct authorization_servers in the server's resource metadata."
        raise web.broken(Step.ISSUER, message, resource.read, read, expected="JSON with its endpoints", hint=hint)
    claimed = metadata.get("issuer")
    if not (isinstance(claimed, str) and same_issuer(claimed, name)):
        message = "the issuer in the metadata is not the authorization server that was asked, so clients refuse to log in"
        raise web.broken(Step.ISSUER, message, resource.read, read, expected=f'"issuer": {show(name)}', actual=show(claimed))
    issuer = Issuer(name, metadata, read, tuple(tried[:-1]))
    issuer.endpoint(web, "token")
    return issuer


def require_codes(web: Web, issuer: Issuer) -> Problem | None:
    """Raise Broken unless it offers codes with PKCE. Return a warning if only lenient clients would go on, as we do."""
    issuer.endpoint(web, "authorization")
    key = "code_challenge_methods_supported"
    if not issuer.has_metadata or "S256" in issuer.lists(key):
        return None
    expected = f'"{key}": ["S256"]'
    if key in issuer.metadata:
        message = "the issuer does not offer PKCE with S256, so clients refuse to log in"
        raise web.broken(Step.ISSUER, message, issuer.read, expected=expected, actual=show(issuer.metadata[key]))
    message = f"the issuer's metadata has no {key}, so a client of 2025-11-25 or later must refuse to log in without PKCE"
    problem = Problem(subject="PKCE", severity="warning", message=message, expected=expected, evidence=evidence(issuer.read))
    return replace(problem, check=Step.ISSUER.check if is_own(issuer.name, web.server) else POSSIBLE)


async def _first_document(web: Web, step: Step, addresses: list[str]) -> tuple[Exchange, dict[str, Any], list[Exchange]]:
    """Return its exchange, the document and every attempt. Without one, the exchange is the first that says more than a 404."""
    tried = []
    for address in dict.fromkeys(addresses):
        tried.append(read := (await web.follow(step, address))[-1])
        if succeeded(read) and (metadata := document(read)):
            return read, metadata, tried
        if read.failure:
            break
    return next((read for read in tried if read.status != 404), tried[0]), {}, tried


def _texts(value: Any) -> list[str]:
    return [one for one in value if isinstance(one, str)] if isinstance(value, list) else []

"""Follows a 401 to the server's OAuth metadata, as a client does before it can log in. It never leaves the server's origin."""

import contextlib
import re
from dataclasses import replace
from typing import Any
from urllib.parse import urljoin, urlsplit

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.frames import parse
from mcp_layers.clients.http import WebConnection, is_loopback, origin
from mcp_layers.clients.limits import LimitHit
from mcp_layers.clients.raw.session import Session
from mcp_layers.model.problem import Problem, show

METADATA = "auth.oauth-metadata"

_WELL_KNOWN = "/.well-known/oauth-protected-resource"
_POINTER = re.compile(r'(?i)\bresource_metadata\s*=\s*(?:"([^"]*)"|([^\s,]+))')


async def metadata_problem(session: Session, refusal: Exchange) -> Problem | None:
    """What keeps a client that gets this 401 from finding the authorization server."""
    assert refusal.http and isinstance(session.connection, WebConnection)
    url, challenge = session.connection.url, refusal.http.reply_headers.get("www-authenticate", "")
    pointer = (match[1] or match[2] or "") if (match := _POINTER.search(challenge)) else None
    fetched: list[Exchange] = []
    if pointer is not None and origin(pointer) != origin(url):
        problem: Problem | None = _points_elsewhere(pointer, url)
    else:
        own_path = f"{_WELL_KNOWN}{urlsplit(url).path.rstrip('/')}"
        for address in [pointer] if pointer else dict.fromkeys([urljoin(url, own_path), urljoin(url, _WELL_KNOWN)]):
            anonymous = dict.fromkeys(session.connection.credentials) | {"Accept": "application/json"}
            fetched.append(await session.wait(session.connection.fetch("GET", address, anonymous, legal=False)))
            if document := _document(fetched[-1]):
                problem = _unusable(document, url, advertised=bool(pointer))
                break
        else:
            problem = _missing(challenge, pointer, fetched[-1])
    return problem and replace(problem, check=METADATA, evidence=evidence(refusal, *fetched))


def _document(exchange: Exchange) -> dict[str, Any]:
    with contextlib.suppress(LimitHit):
        return parse(exchange.http.body).message if exchange.http and exchange.http.ok else {}
    return {}


def _points_elsewhere(pointer: str, url: str) -> Problem:
    if origin(pointer)[0] not in ("http", "https"):
        message = "the 401 names its OAuth metadata with something that is not an absolute URL"
        return Problem(message=message, expected=urljoin(url, _WELL_KNOWN), actual=pointer)
    if origin(pointer)[:2] == ("http", origin(url)[1]) and origin(url)[0] == "https":
        hint = "Behind a proxy that ends TLS, tell the server its public address."
        return Problem(message="the 401 names its OAuth metadata with http instead of https", actual=pointer, hint=hint)
    return Problem(severity="note", message="the OAuth metadata is on another origin, so it was not checked", actual=pointer)


def _missing(challenge: str, pointer: str | None, last: Exchange) -> Problem:
    if pointer:
        return Problem(
            message=f"the 401 points to OAuth metadata at {urlsplit(pointer).path}, which is not served, so no login can begin",
            expected="JSON with resource and authorization_servers, without credentials",
            actual=last.summary,
            hint="Serve it at that very address. If the app is mounted under a path, mount the well-known routes at the root. "
            "With fixed tokens, leave resource_metadata out of the 401: in FastMCP 3, give the verifier no base_url.",
        )
    fixed = "That is right if users are handed a fixed token or key."
    if challenge:
        return Problem(severity="note", message="the server has no OAuth metadata, so no client can log in by itself", hint=fixed)
    return Problem(
        severity="warning",
        message="the 401 has no WWW-Authenticate header and the server has no OAuth metadata, so no login can begin",
        expected='WWW-Authenticate: Bearer resource_metadata="…", or Bearer alone for a fixed token',
        actual="no WWW-Authenticate header",
    )


def _unusable(document: dict[str, Any], url: str, *, advertised: bool) -> Problem | None:
    issuers, resource = document.get("authorization_servers"), document.get("resource")
    if not (isinstance(issuers, list) and issuers and all(isinstance(one, str) and origin(one)[0] for one in issuers)):
        message = "the OAuth metadata names no authorization server, so no login can begin"
        return Problem(message=message, expected="authorization_servers, with at least one URL", actual=show(document))
    if isinstance(resource, str) and _covers(resource, url):
        return None
    # A server that is tried on this machine may well be set up for its public address.
    deployed = not advertised and is_loopback(url) and isinstance(resource, str) and origin(resource)[:2] != origin(url)[:2]
    return Problem(
        severity="warning" if deployed else None,
        message="the resource in the OAuth metadata is not the server's URL, so clients refuse to log in",
        expected="the URL that clients connect to, with the same scheme, host and final slash",
        actual=f'"resource": {show(resource)}',
    )


def _covers(resource: str, url: str) -> bool:
    """Whether it is the URL or a parent of it, which SDK clients accept too."""
    if origin(resource) != origin(url):
        return False
    given, own = urlsplit(resource).path or "/", urlsplit(url).path or "/"
    return own == given or own.startswith(f"{given.rstrip('/')}/")

"""Logins that each differ from a valid one in one thing: a field of a document, or the way in which it is served."""

import contextlib
import json
from dataclasses import dataclass, field

from support.issuer import RESOURCE, Issuer, Protected, base_of, hosted, varied
from support.web import Reply

OPENID = "/.well-known/openid-configuration"
ABSENT = "absent"
VALUES = [ABSENT, None, "", "word", "https://example.invalid/page", "urn:example:page", 7, 1.5, True, [], ["code"], [7], {}]
_LISTS = """scopes response_types response_modes grant_types token_endpoint_auth_methods code_challenge_methods ui_locales
    token_endpoint_auth_signing_alg_values revocation_endpoint_auth_methods introspection_endpoint_auth_methods
    revocation_endpoint_auth_signing_alg_values introspection_endpoint_auth_signing_alg_values dpop_signing_alg_values
    client_id_metadata_document authorization_response_iss_parameter authorization_grant_profiles claims subject_types
    id_token_signing_alg_values request_parameter"""
_ISSUERS = " ".join(f"{name}_supported" for name in _LISTS.split())
_ISSUERS += """ jwks_uri service_documentation op_policy_uri op_tos_uri revocation_endpoint introspection_endpoint
    userinfo_endpoint require_request_uri_registration unknown"""
# No field that a client would fetch is here, so that no mutant leads away from loopback.
FIELDS = {
    "resource": """jwks_uri scopes_supported bearer_methods_supported resource_signing_alg_values_supported resource_name
        resource_documentation resource_policy_uri resource_tos_uri tls_client_certificate_bound_access_tokens
        authorization_details_types_supported dpop_signing_alg_values_supported dpop_bound_access_tokens_required unknown""",
    "issuer": _ISSUERS,
    "openid": _ISSUERS,
    "registration": """redirect_uris client_secret client_id_issued_at client_secret_expires_at token_endpoint_auth_method
        grant_types response_types application_type client_name client_uri logo_uri scope contacts tos_uri policy_uri jwks_uri
        jwks software_id software_version software_statement unknown""",
    "token": "token_type expires_in scope refresh_token id_token unknown",
}
PATHS = {"resource": RESOURCE, "issuer": Issuer.well_known, "openid": OPENID, "registration": "/register", "token": "/token"}


@dataclass
class LoginMutant:
    document: str = "token"
    changes: dict = field(default_factory=dict)
    status: int | None = None
    prefix: bytes = b""
    is_moved: bool = False
    """The document's address redirects to another."""
    named: str = ""
    """What follows the issuer's origin in the server's metadata."""
    claimed: str = ""
    """What follows it in the issuer's own."""
    is_inside: bool = False
    """The issuer is on the server's origin."""
    challenge: str = 'Bearer resource_metadata="{}"'

    def __str__(self):
        return " ".join(f"{key}={value!r}" for key, value in vars(self).items() if value != vars(LoginMutant())[key])

    def change(self, request, reply):
        if not request.path.startswith(PATHS[self.document]) or reply.status >= 300:
            return reply
        if self.is_moved and request.query != "moved":
            return Reply(307, headers={"Location": f"{request.path}?moved"})
        content = {key: value for key, value in (json.loads(reply.body) | self.changes).items() if value != ABSENT}
        return Reply(self.status or reply.status, self.prefix + json.dumps(content).encode(), reply.headers)


def login_mutants():
    for document, names in FIELDS.items():
        yield from (LoginMutant(document, {name: value}) for name in names.split() for value in VALUES)
        yield from (LoginMutant(document, status=status) for status in (200, 201, 202))
        yield LoginMutant(document, prefix=b"\xef\xbb\xbf")
        if document in ("resource", "issuer"):
            yield LoginMutant(document, is_moved=True)
    yield from (LoginMutant("resource", {"resource_name": value}, is_inside=True) for value in VALUES)
    yield from (LoginMutant("issuer", {"op_tos_uri": value}, is_inside=True) for value in VALUES)
    yield from (LoginMutant("issuer", {"registration_endpoint": value}) for value in (None, "", 7))
    yield from (LoginMutant("token", {"expires_in": value}) for value in ("3600", "3600.5", 3600.0, -1))
    yield from (LoginMutant("token", {"token_type": value}) for value in ("bearer", "BEARER"))
    for method in ("client_secret_post", "client_secret_basic", "private_key_jwt"):
        yield LoginMutant("registration", {"token_endpoint_auth_method": method})
    for named, claimed in [("", "/"), ("/", ""), ("/", "/"), ("/t", "/t"), ("/t/", "/t"), ("/t", "/t/"), ("/t/", "/t/")]:
        yield LoginMutant(named=named, claimed=claimed)
    for challenge in ("Bearer", "Bearer resource_metadata={}", 'bearer realm="a", resource_metadata="{}"'):
        yield LoginMutant(challenge=challenge)


class MutatedIssuer(Issuer):
    mutant = LoginMutant()

    def on_http(self, request, web=None):
        self.well_known = (OPENID if self.mutant.document == "openid" else Issuer.well_known) + self.mutant.named.rstrip("/")
        self.changes = {"issuer": base_of(request) + self.mutant.claimed, "token_endpoint_auth_methods_supported": ["none"]}
        if self.mutant.document == "openid":
            self.changes |= self.as_openid
        return self.mutant.change(request, super().on_http(request))


class MutatedServer(Protected):
    def resource(self, request):
        mutant = self.issuer.mutant
        self.named = (base_of(request) if mutant.is_inside else self.issuer_address) + mutant.named
        return mutant.change(request, super().resource(request))

    def on_http(self, request, web):
        is_elsewhere = not (request.path.startswith((RESOURCE, self.path)) or self.issuer.mutant.is_inside)
        return Reply(404) if is_elsewhere else super().on_http(request, web)

    def keep_out(self, token, request):
        return Reply(401, headers={"WWW-Authenticate": self.issuer.mutant.challenge.format(base_of(request) + RESOURCE)})


@contextlib.contextmanager
def mutated_server():
    """A kind of server, whose `issuer.mutant` may be changed between logins."""
    with hosted(issuer := MutatedIssuer()) as address:
        yield varied(MutatedServer, issuer=issuer, issuer_address=address)

"""What the official SDKs demand of a login's documents, where our own login is more lenient.

They are handed our token, so they never try. tests/interop/test_login_differential.py holds these tables to the real ones.
"""

from codecs import BOM_UTF8
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal
from urllib.parse import urljoin, urlsplit

from pydantic import AnyHttpUrl, AnyUrl, Field, StrictBool, StrictFloat, TypeAdapter, ValidationError

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.clients.oauth.discovery import DEFAULT_PATHS, Issuer, Resource, same_issuer
from mcp_layers.clients.oauth.steps import Step
from mcp_layers.clients.oauth.store import WITH_SECRET
from mcp_layers.clients.oauth.web import document
from mcp_layers.model.problem import Problem, show

_MOST_FAULTS_NAMED = 5


@dataclass(frozen=True)
class Kind:
    words: str
    annotation: Any

    def fits(self, value: Any) -> bool:
        try:
            TypeAdapter(self.annotation).validate_python(value)
        except ValidationError:
            return False
        return True


_TEXT = Kind("a string", str)
_TEXTS = Kind("an array of strings", list[str])
_URL = Kind("a URL", AnyUrl)
_URLS = Kind("an array of URLs", list[AnyUrl])
_FLAG = Kind("true or false", StrictBool)
_NUMBER = Kind("a number", StrictFloat)
_URL_OR_EMPTY = Kind("a URL", AnyUrl | Literal[""])
# The Python SDK reads null as a field that is left out, and converts a string such as "3600".
_WEB_URL_OR_NULL = Kind("an http or https URL", AnyHttpUrl | None)
_WEB_URL_OR_EMPTY = Kind("an http or https URL", AnyHttpUrl | Literal[""] | None)
_TEXTS_OR_NULL = Kind("an array of strings", list[str] | None)
_WHOLE_OR_NULL = Kind("a whole number", int | None)


@dataclass(frozen=True)
class Demands:
    """On one document. Each kind of value has the names of its fields, and `!` marks one that is required."""

    title: str
    of_typescript: dict[Kind, str]
    of_python: dict[Kind, str]
    """Only what the TypeScript SDK does not demand too."""
    statuses: tuple[int, ...] = (200,)
    """Those that the Python SDK takes."""


_RESOURCE = Demands(
    "the resource metadata",
    {
        _URLS: "authorization_servers",
        _URL: "jwks_uri resource_policy_uri resource_tos_uri",
        _TEXT: "resource_name resource_documentation",
        _TEXTS: """scopes_supported bearer_methods_supported resource_signing_alg_values_supported
            authorization_details_types_supported dpop_signing_alg_values_supported""",
        _FLAG: "tls_client_certificate_bound_access_tokens dpop_bound_access_tokens_required",
    },
    {_WEB_URL_OR_NULL: "jwks_uri resource_documentation resource_policy_uri resource_tos_uri"},
)
_ISSUERS_LISTS = """response_types_supported! scopes_supported response_modes_supported grant_types_supported
    token_endpoint_auth_methods_supported token_endpoint_auth_signing_alg_values_supported code_challenge_methods_supported"""
_OTHER_ENDPOINTS_LISTS = """revocation_endpoint_auth_methods_supported revocation_endpoint_auth_signing_alg_values_supported
    introspection_endpoint_auth_methods_supported introspection_endpoint_auth_signing_alg_values_supported"""
_ISSUER = Demands(
    "the issuer's metadata",
    {
        _URL: "authorization_endpoint! registration_endpoint service_documentation revocation_endpoint",
        _TEXT: "introspection_endpoint",
        _TEXTS: f"{_ISSUERS_LISTS} {_OTHER_ENDPOINTS_LISTS} dpop_signing_alg_values_supported",
        _FLAG: "client_id_metadata_document_supported",
    },
    {
        _WEB_URL_OR_NULL: "service_documentation op_policy_uri op_tos_uri revocation_endpoint introspection_endpoint",
        _TEXTS_OR_NULL: f"{_OTHER_ENDPOINTS_LISTS} ui_locales_supported authorization_grant_profiles_supported",
        Kind("true or false", bool | None): "authorization_response_iss_parameter_supported",
    },
)
_OPENID_ISSUER = Demands(
    "the issuer's OpenID metadata",
    {
        _URL: "authorization_endpoint! jwks_uri! registration_endpoint userinfo_endpoint op_policy_uri op_tos_uri",
        _TEXT: "service_documentation",
        _TEXTS: f"""{_ISSUERS_LISTS} subject_types_supported! id_token_signing_alg_values_supported! acr_values_supported
            id_token_encryption_alg_values_supported id_token_encryption_enc_values_supported
            userinfo_signing_alg_values_supported userinfo_encryption_alg_values_supported
            userinfo_encryption_enc_values_supported request_object_signing_alg_values_supported
            request_object_encryption_alg_values_supported request_object_encryption_enc_values_supported
            display_values_supported claim_types_supported claims_supported claims_locales_supported ui_locales_supported""",
        _FLAG: """client_id_metadata_document_supported claims_parameter_supported request_parameter_supported
            request_uri_parameter_supported require_request_uri_registration""",
    },
    _ISSUER.of_python,
)
_REGISTRATION = Demands(
    "the reply to a registration",
    {
        _URLS: "redirect_uris!",
        _URL: "client_uri jwks_uri",
        _URL_OR_EMPTY: "logo_uri tos_uri",
        _TEXT: """client_secret token_endpoint_auth_method application_type client_name scope policy_uri software_id
            software_version software_statement""",
        _TEXTS: "grant_types response_types contacts",
        _NUMBER: "client_id_issued_at client_secret_expires_at",
    },
    {
        Kind("at least one URL", Annotated[list[str], Field(min_length=1)]): "redirect_uris",
        Kind(
            "none, client_secret_basic or client_secret_post", Literal["none", "client_secret_basic", "client_secret_post"]
        ): "token_endpoint_auth_method",
        _WEB_URL_OR_EMPTY: "client_uri logo_uri tos_uri policy_uri jwks_uri",
        _WHOLE_OR_NULL: "client_id_issued_at client_secret_expires_at",
    },
    statuses=(200, 201),
)
_TOKENS = Demands("the token endpoint's reply", {_TEXT: "scope refresh_token id_token"}, {_WHOLE_OR_NULL: "expires_in"})


def registration_refusal(reply: Exchange, asked_method: str) -> str:
    """Which SDK refuses it and why. Empty if none does."""
    given = document(reply)
    method = str(given.get("token_endpoint_auth_method"))
    # An issuer that only echoes our wish would echo the SDK's too.
    if method in WITH_SECRET and method != asked_method and not given.get("client_secret"):
        return f"the Python SDK refuses {_REGISTRATION.title}: it names {method}, and has no client_secret"
    return _refusal(_REGISTRATION, reply)


def token_refusal(reply: Exchange) -> str:
    """Which SDK refuses it and why. Empty if none does."""
    return _refusal(_TOKENS, reply)


def metadata_problems(server: str, resource: Resource, issuer: Issuer, *, uses_codes: bool) -> list[Problem]:
    """What the SDKs refuse in the two documents with which a login begins."""
    problems = []
    is_at_the_root = same_issuer(issuer.name, urljoin(server, "/"))
    if resource.has_metadata and (refusal := _refusal(_RESOURCE, resource.read)):
        # An SDK then takes the server for its own issuer, and asks for no scope.
        problems.append(_problem(Step.RESOURCE, refusal, resource.read, gets_by=is_at_the_root))
    if not issuer.has_metadata:
        return problems
    problems += _dead_ends(issuer)[:1]
    assert issuer.read.http
    demands = _OPENID_ISSUER if "/openid-configuration" in issuer.read.http.url else _ISSUER
    if refusal := _refusal(demands, issuer.read):
        # The Python SDK then guesses the endpoints.
        gets_by = refusal.startswith("the Python") and _has_default_endpoints(server, issuer)
        problems.append(_problem(Step.ISSUER, refusal, issuer.read, gets_by=gets_by))
    elif uses_codes and "code" not in issuer.lists("response_types_supported"):
        refusal = f'the TypeScript SDK refuses {demands.title}: response_types_supported lacks "code"'
        problems.append(_problem(Step.ISSUER, refusal, issuer.read))
    claimed = issuer.metadata["issuer"]
    if resource.has_metadata and claimed not in resource.issuers:
        message = "the Python SDK refuses the issuer, whose name differs by a final slash from the one that the server gives"
        hint = "Put the issuer's own spelling in authorization_servers. A URL type such as AnyHttpUrl may have added the slash."
        problem = Problem(subject="issuer", message=message, expected=show(claimed), actual=show(resource.issuers), hint=hint)
        problems.append(replace(problem, evidence=evidence(resource.read, issuer.read)))
    return problems


def _dead_ends(issuer: Issuer) -> list[Problem]:
    """The TypeScript SDK tries the next address only after a status from 300 to 499."""
    problems = []
    for read in issuer.passed_over:
        if read.http and read.status and not 300 <= read.status < 500:
            path = urlsplit(read.http.url).path
            message = f"the TypeScript SDK never finds the issuer's metadata: {path} answers {read.status} without any"
            hint = "Answer 404 there, or serve the metadata there too. A route that catches every path may be answering."
            problems.append(replace(_problem(Step.ISSUER, message, read), hint=hint))
    return problems


def _has_default_endpoints(server: str, issuer: Issuer) -> bool:
    return all(issuer.metadata.get(key) == urljoin(server, path) for key, path in DEFAULT_PATHS.items())


def _problem(step: Step, message: str, read: Exchange, *, gets_by: bool = False) -> Problem:
    if gets_by:
        message += ", and logs in only by guessing"
    return Problem(subject=step.title, severity="warning" if gets_by else None, message=message, evidence=evidence(read))


def _refusal(demands: Demands, reply: Exchange) -> str:
    assert reply.http
    given = document(reply)
    by_python = _faults(demands.of_python, given)
    if reply.status not in demands.statuses:
        by_python.append(f"its status is {reply.status}, and must be {' or '.join(map(str, demands.statuses))}")
    if reply.http.body.startswith(BOM_UTF8):
        by_python.append("it begins with a byte-order mark")
    for sdk, faults in (("TypeScript", _faults(demands.of_typescript, given)), ("Python", by_python)):
        if faults:
            return f"the {sdk} SDK refuses {demands.title}: {'; '.join(faults[:_MOST_FAULTS_NAMED])}"
    return ""


def _faults(fields: dict[Kind, str], given: dict[str, Any]) -> list[str]:
    faults = []
    for kind, names in fields.items():
        for marked in names.split():
            name = marked.removesuffix("!")
            if name not in given:
                if marked.endswith("!"):
                    faults.append(f"{name} is missing")
            elif not kind.fits(given[name]):
                # The value is not quoted, since it may be a secret.
                found = "is null, and must be left out or" if given[name] is None and name == marked else "must"
                faults.append(f"{name} {found} be {kind.words}")
    return faults

"""What the official SDKs refuse in a login that we can make, and issuers with ways of their own."""

import json

import pytest
from mcp_layers.model.settings import Target
from support.inside import judge
from support.issuer import Issuer, Protected, answer, base_of, form_of, hosted, refusal, varied
from support.web import Reply

SDKS = "auth.sdks-can-log-in"
MACHINE = {"issuer": "http://127.0.0.1:{port}", "client_id": "ci", "client_secret": "s3cret", "grant": "client_credentials"}


def adding(page, **fields):
    """An issuer whose reply at this page has other fields."""

    def reply(self, request):
        usual = getattr(Issuer, page)(self, request)
        return answer(json.loads(usual.body) | fields, usual.status)

    return varied(Issuer, **{page: reply})


def logging_in(issuer, *only, oauth=True, **changes):
    return judge(varied(Protected, issuer=issuer, **changes), *(only or [SDKS]), oauth=oauth)


class Bare(Issuer):
    def register(self, request):
        return answer({"client_id": json.loads(super().register(request).body)["client_id"]}, 201)


def test_a_right_login_passes():
    logging_in(Issuer()).passes("auth.sdks-can-log-in")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("issuer", "saying"),
    [
        (varied(Issuer, changes={"response_types_supported": None}), "TypeScript.*response_types_supported is missing"),
        (varied(Issuer, changes={"response_types_supported": ["token"]}), 'lacks "code"'),
        (varied(Issuer, well_known="/.well-known/openid-configuration"), "OpenID metadata: jwks_uri is missing"),
        (adding("metadata", scopes_supported=None), "scopes_supported is null, and must be left out"),
        (Bare, "registration: redirect_uris is missing"),
        (adding("register", client_secret=None), "client_secret is null"),
        (adding("register", token_endpoint_auth_method="client_secret_post"), "Python.*has no client_secret"),
        (adding("token", refresh_token=None, scope=["use"]), "scope must be a string; refresh_token is null"),
        (adding("token", expires_in=3599.5), "Python.*expires_in must be a whole number"),
    ],
)
def test_what_an_sdk_refuses_is_the_one_cause(issuer, saying):
    judged = logging_in(issuer(), SDKS, "auth.token-*")
    assert (judged.verdict, judged.findings) == ("failed", [judged.fails("auth.sdks-can-log-in", saying, "error")])


@pytest.mark.parametrize(("status", "verdict"), [(200, "failed"), (500, "failed"), (403, "passed")])
def test_what_answers_before_the_openid_metadata(status, verdict):
    class CatchingAll(Issuer):
        well_known, changes = "/.well-known/openid-configuration", Issuer.as_openid

        def on_http(self, request, web=None):
            if request.path == Issuer.well_known:
                return Reply(status, b"<html></html>")
            return super().on_http(request, web)

    judged = logging_in(CatchingAll())
    assert judged.verdict == verdict
    if verdict == "failed":
        judged.fails(SDKS, f"never finds the issuer's metadata: .*oauth-authorization-server answers {status}", "error")


def test_an_issuer_that_differs_by_a_slash():
    with hosted(issuer := Issuer()) as address:
        logging_in(issuer, named=f"{address}/").fails(SDKS, "differs by a final slash", "error")


def test_resource_metadata_that_is_refused_stops_a_login_only_if_the_issuer_cannot_be_guessed():
    def resource(self, request):
        return answer(json.loads(Protected.resource(self, request).body) | {"resource_name": None})

    logging_in(Issuer(), resource=resource).fails(SDKS, "resource_name is null.*only by guessing", "warning")
    with hosted(issuer := Issuer()) as address:
        logging_in(issuer, resource=resource, named=address).fails(SDKS, "resource_name is null", "error")


def test_a_refresh_that_is_refused():
    class Forgetful(Issuer):
        def token(self, request):
            return (
                answer(self.tokens() | {"refresh_token": None}) if "refresh_token" in form_of(request) else super().token(request)
            )

    logging_in(Forgetful(), SDKS, "auth.token-refreshed").fails(SDKS, "at a refresh, .*refresh_token is null")


@pytest.mark.slow
@pytest.mark.parametrize("is_separate", [False, True])
def test_a_stored_registration_neither_hides_a_fault_nor_outlives_it(is_separate):
    with hosted(issuer := Bare()) as address:
        named = address if is_separate else None
        for _ in range(2):
            logging_in(issuer, named=named).fails(SDKS, "redirect_uris is missing")
        issuer.register = lambda request: Issuer.register(issuer, request)
        for _ in range(2):
            logging_in(issuer, named=named).passes(SDKS)
    assert len(issuer.clients) == (3 if is_separate else 4)


def test_without_oauth_refused_metadata_warns():
    issuer = adding("metadata", scopes_supported=None)()
    issuer.access.add("a-fixed-token")
    judged = judge(varied(Protected, issuer=issuer), "auth.issuer-metadata", headers={"Authorization": "Bearer a-fixed-token"})
    judged.fails("auth.issuer-metadata", "scopes_supported is null", "warning")


class LikeOkta(Issuer):
    def token(self, request):
        return refusal("invalid_request", 401) if "client_id" in form_of(request) else super().token(request)


class LikeThePythonSdk(Issuer):
    def token(self, request):
        return super().token(request) if "client_id" in form_of(request) else refusal("unauthorized_client", 401)


@pytest.mark.parametrize("kind", [LikeOkta, LikeThePythonSdk])
def test_an_issuer_may_refuse_or_need_the_id_beside_a_basic_header(kind):
    issuer = kind()
    issuer.clients["ci"] = MACHINE["client_secret"]
    logging_in(issuer, "auth.token-accepted", oauth=MACHINE).passes("auth.token-accepted")
    issuer.clients["ci"] = "another"
    logging_in(issuer, "auth.token-accepted", oauth=MACHINE).fails("auth.login-possible", "invalid_client")


class LikeEntra(Issuer):
    mismatch = {"error": "invalid_request", "error_description": "AADSTS9010010: The resource does not match the scopes."}

    def is_mismatched(self, request):
        return form_of(request).get("resource", "").startswith(base_of(request))

    def authorize(self, request):
        self.back = lambda back: self.mismatch if self.is_mismatched(request) else back
        return super().authorize(request)

    def token(self, request):
        return answer(self.mismatch, 400) if self.is_mismatched(request) else super().token(request)


@pytest.mark.slow
@pytest.mark.parametrize("oauth", [{}, MACHINE], ids=["code", "secret"])
@pytest.mark.parametrize("resource", ["api://shop", False])
def test_a_refused_resource_is_named_and_can_be_changed(oauth, resource):
    issuer, oauth = LikeEntra(), oauth | {"scopes": ["api://shop/.default"]}
    issuer.clients["ci"] = MACHINE["client_secret"]
    cause = logging_in(issuer, oauth=oauth).cause
    assert "refuses the `resource` http://127.0.0.1" in cause.message and "`resource = false`" in cause.hint
    judged = logging_in(issuer, oauth=oauth | {"resource": resource})
    assert (judged.verdict, issuer.forms("/token")[-1].get("resource", False)) == ("passed", resource)


def test_the_server_does_not_choose_the_scopes_of_another_resource():
    with pytest.raises(ValueError, match="without `scopes`"):
        Target.model_validate({"url": "https://example.invalid/mcp", "oauth": {"resource": False}})

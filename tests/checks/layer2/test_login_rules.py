import time
from collections import Counter

import pytest
from mcp_layers.clients.oauth import web
from mcp_layers.model.settings import Target
from mcp_layers.report import curl
from protocol_fakes import DIVIDE
from support.fake import LEGACY, MODERN
from support.inside import judge, needs_the_new_stack
from support.issuer import Issuer, Protected, WithPage, answer, form_of, hosted, refusal, varied
from support.web import Reply

OAUTH = {"oauth": True, "calls": DIVIDE}
FEW = ("auth.*", "calls.declared")
EXPERIMENTS = ("auth.token-refreshed", "auth.verifier-checked", "auth.code-used-once")


def serving(issuer=Issuer, **changes):
    return varied(Protected, issuer=issuer(), **changes)


def replying(reply):
    return lambda self, *_: reply


def assert_no_secrets(judged, *secrets):
    written = judged.target.model_dump_json()
    assert [secret for secret in secrets if secret in written] == []


@pytest.fixture
def third_party(monkeypatch):
    """Any other origin than the server's is taken for someone else's, though it is on loopback."""
    for module in ("clients.oauth.web", "clients.oauth.grants", "clients.oauth.discovery", "engine.connect.oauth"):
        monkeypatch.setattr(f"mcp_layers.{module}.is_own", is_same_origin)
    monkeypatch.setattr("mcp_layers.checks.layer2.auth.login.is_own", is_same_origin)


def is_same_origin(url, server):
    return web.origin(url) == web.origin(server)


@pytest.mark.slow
@pytest.mark.stack
@pytest.mark.parametrize(
    "form", [{}, {"revisions": [MODERN]}, {"transport": "sse", "revisions": LEGACY[:1], "path": "/sse"}], ids=str
)
def test_a_login_takes_every_client_through_layer_2(form):
    needs_the_new_stack(form.get("revisions") == [MODERN])
    kind = serving(**form)
    judged = judge(kind, *(() if not form else (*FEW, "client.*")), **OAUTH)
    assert [finding for finding in judged.findings if finding.severity != "note"] == [], judged
    judged.passes("calls.declared", "client.connects", "auth.required", "auth.bad-token-refused", "auth.login-possible")
    judged.passes("auth.login-demanded", "auth.oauth-metadata", "auth.issuer-metadata", "auth.client-registered")
    judged.passes("auth.code-issued", "auth.token-issued", "auth.token-accepted")
    judged.passes("auth.token-refreshed", "auth.verifier-checked", "auth.code-used-once")
    asked, redeemed = kind.issuer.forms("/authorize")[0], kind.issuer.forms("/token")[0]
    assert (asked["scope"], asked["code_challenge_method"], len(kind.issuer.clients)) == ("use", "S256", 1)
    assert asked["resource"] == redeemed["resource"] == judged.facts.server["url"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "issuer",
    [
        varied(Issuer, well_known="/.well-known/openid-configuration", changes=Issuer.as_openid),
        varied(Issuer, changes={"token_endpoint_auth_methods_supported": ["client_secret_post"]}),
        varied(Issuer, lifetime="3600"),
        varied(Issuer, lifetime=None),
    ],
)
def test_other_issuers_that_work(issuer):
    assert judge(serving(issuer), *FEW, **OAUTH).findings == []


def test_the_handshake_may_be_open():
    kind = serving(admits=lambda self, token, request: b"tools/call" not in request.body or token in self.issuer.access)
    judge(kind, *FEW, **OAUTH).passes("calls.declared", "auth.token-accepted", "auth.bad-token-refused")


@pytest.mark.slow
@pytest.mark.parametrize("well_known", [Issuer.well_known, "/nowhere"])
def test_the_older_form_has_no_resource_metadata(well_known):
    kind = serving(varied(Issuer, well_known=well_known), resource=replying(Reply(404)), keep_out=replying(Reply(401)))
    judged = judge(kind, *FEW, **OAUTH)
    assert (judged.verdict, judged.findings) == ("passed", [judged.fails("auth.oauth-metadata", "2025-06-18", "note")])


def broken(issuer=Issuer, **changes):
    """The one fault is the cause, and gives no secret away."""
    kind = serving(issuer, **changes)
    judged = judge(kind, *FEW, **OAUTH)
    assert (judged.verdict, judged.findings) == ("failed", [judged.cause]), judged
    assert judged.facts.revisions.get(LEGACY[-1], "unsaid") is not None
    assert judged.cause.evidence.exchanges
    assert_no_secrets(judged, *kind.issuer.secrets)
    return judged


@pytest.mark.parametrize("reply", [Reply(403), Reply(302, headers={"Location": "/sign-in"})])
def test_only_a_401_begins_a_login(reply):
    broken(keep_out=replying(reply)).fails("auth.login-demanded", f"step 1 .*HTTP {reply.status}")


@pytest.mark.parametrize("reply", [Reply(500), Reply(422), Reply(307, headers={"Location": "/login"})], ids=["500", "422", "307"])
def test_a_login_shows_that_another_refusal_was_for_want_of_a_token(reply):
    judged = judge(serving(keep_out=replying(reply)), *FEW, **OAUTH)
    assert judged.cause == judged.fails("auth.login-demanded", f"step 1 .*HTTP {reply.status}")


def test_a_server_that_takes_anyone_in_is_given_the_token_all_the_same():
    class Discreet(Protected):
        issuer = Issuer()

        def admits(self, token, request):
            self.tools = Protected.tools if token in self.issuer.access else []
            return True

    judge(Discreet, "calls.declared", **OAUTH).passes("calls.declared")


@pytest.mark.parametrize("status", [401, 403])
def test_a_scope_that_only_a_calls_refusal_names_is_asked_for(status):
    def admits(self, token, request):
        return b"tools/call" not in request.body or (token and self.issuer.forms("/authorize")[-1]["scope"] == "orders")

    def keep_out(self, token, request):
        return Reply(status if token else 401, headers={"WWW-Authenticate": 'Bearer scope="orders"'})

    judge(serving(admits=admits, keep_out=keep_out), "calls.declared", **OAUTH).passes("calls.declared")


def test_broken_resource_metadata():
    broken(resource=replying(Reply(404))).fails("auth.oauth-metadata", "step 2 .*not served")
    another = answer({"resource": "https://mcp.example.invalid/mcp", "authorization_servers": ["https://example.invalid"]})
    broken(resource=replying(another)).fails("auth.oauth-metadata", "not the server's URL")
    bare = {"resource": replying(Reply(404)), "keep_out": replying(Reply(401))}
    broken(varied(Issuer, on_http=replying(Reply(404))), **bare).fails("auth.oauth-metadata", "no OAuth metadata")


BAD_METADATA = [
    ({"well_known": "/nowhere"}, "has no metadata"),
    ({"changes": {"issuer": "https://other.example.invalid"}}, "not the authorization server that was asked"),
    ({"changes": {"token_endpoint": None}}, "token_endpoint is missing"),
    ({"changes": {"token_endpoint": "/token"}}, "token_endpoint is not an address"),
    ({"changes": {"authorization_endpoint": "file:///sign-in"}}, "authorization_endpoint is not an address"),
    ({"changes": {"code_challenge_methods_supported": ["plain"]}}, "PKCE with S256"),
]


@pytest.mark.parametrize(("form", "saying"), BAD_METADATA, ids=str)
def test_broken_issuer_metadata(form, saying):
    broken(varied(Issuer, **form)).fails("auth.issuer-metadata", f"step 3 .*{saying}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "saying"), [*BAD_METADATA, ({"changes": {"code_challenge_methods_supported": None}}, "PKCE")], ids=str
)
def test_without_oauth_broken_issuer_metadata_warns(form, saying):
    kind = serving(varied(Issuer, **form))
    kind.issuer.access.add("a-fixed-token")
    judged = judge(kind, *FEW, calls=DIVIDE, headers={"Authorization": "Bearer a-fixed-token"})
    assert (judged.verdict, judged.findings) == ("passed", [judged.fails("auth.issuer-metadata", saying, "warning")])
    assert {request.method for request in kind.issuer.seen} == {"GET"}


@pytest.mark.parametrize("form", [{}, {"keep_out": replying(Reply(401))}])
def test_without_oauth_a_401_names_the_setting_and_refuses_no_revision(form):
    judged = judge(serving(**form), "calls.declared", calls=DIVIDE)
    assert (judged.verdict, judged.facts.revisions) == ("error", {})
    assert "`oauth = true`" in judged.fails("auth.credentials-accepted").message


def test_pkce_that_is_not_advertised_warns():
    judged = judge(serving(varied(Issuer, changes={"code_challenge_methods_supported": None})), *FEW, **OAUTH)
    assert (judged.verdict, judged.findings) == ("passed", [judged.fails("auth.issuer-metadata", "PKCE", "warning")])


@pytest.mark.parametrize("reply", [Reply(500), refusal("invalid_redirect_uri"), answer({}, 201)])
def test_broken_registration(reply):
    broken(varied(Issuer, register=replying(reply))).fails("auth.client-registered", "step 4 .*POST /register gives")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("form", "saying"),
    [
        ({"authorize": replying(Reply(500))}, "GET /authorize gives HTTP 500"),
        ({"authorize": replying(Reply(302, headers={"Location": "/authorize"}))}, "more than 10 redirects"),
        ({"authorize": replying(Reply(302, headers={"Location": "file:///sign-in"}))}, "not an address that a client may use"),
        ({"back": lambda self, back: {"code": back["code"]}}, "`state`"),
        ({"back": lambda self, back: {"state": back["state"]}}, "no code"),
        ({"back": lambda self, back: {"error": "invalid_scope"}}, "invalid_scope"),
        ({"back": lambda self, back: back | {"iss": "https://other.example.invalid"}}, "`iss`"),
        ({"changes": {"authorization_response_iss_parameter_supported": True}}, "`iss`"),
    ],
)
def test_broken_authorization(form, saying):
    issuer = varied(Issuer, **form)()
    broken(lambda: issuer).fails("auth.code-issued", f"step 5 .*{saying}")
    assert issuer.grants() == []


@pytest.mark.parametrize(
    ("token", "saying"),
    [
        (lambda self, request: Reply(500, request.body), "HTTP 500"),
        (lambda self, request: Reply(307, headers={"Location": "/token/"}), "HTTP 307"),
        (lambda self, request: answer({"accessToken": self.secret()}), "without a usable access_token"),
        (lambda self, request: Reply(200, f"access_token={self.secret()}&token_type=bearer".encode()), "without a usable"),
        (lambda self, request: answer(self.tokens() | {"token_type": "mac"}), "token_type"),
    ],
)
def test_a_broken_token_endpoint(token, saying):
    broken(varied(Issuer, token=token)).fails("auth.token-issued", f"step 6 .*{saying}")


def test_a_server_that_refuses_its_issuers_tokens():
    issuer = Issuer()
    broken(lambda: issuer, admits=replying(False)).fails("auth.token-accepted", "step 7 .*HTTP 401")
    assert issuer.grants() == ["authorization_code"]


@pytest.mark.slow
def test_a_broken_refresh():
    broken(varied(Issuer, refresh_token=replying(False))).fails("auth.token-refreshed", "step 8 .*HTTP 400")

    class Useless(Issuer):
        def token(self, request):
            useless = answer({"access_token": self.secret(), "token_type": "Bearer"})
            return useless if "refresh_token" in form_of(request) else super().token(request)

    broken(Useless).fails("auth.token-refreshed", "step 8 .*HTTP 401")


def test_a_refreshed_token_that_has_lost_its_scopes():
    class Narrowing(Issuer):
        def token(self, request):
            reply = super().token(request)
            self.narrow = self.secrets[-2] if "refresh_token" in form_of(request) else None
            return reply

    def on_http(self, request, web):
        is_narrow = request.headers.get("Authorization") == f"Bearer {getattr(self.issuer, 'narrow', None)}"
        return Reply(403) if is_narrow and b"tools/call" in request.body else Protected.on_http(self, request, web)

    broken(Narrowing, on_http=on_http).fails("auth.token-refreshed", "step 8 .*divide gets HTTP 403")


@pytest.mark.slow
def test_a_verifier_that_is_not_checked():
    broken(varied(Issuer, verifies=replying(True))).fails("auth.verifier-checked", "a wrong PKCE verifier gets a token")
    optional = varied(Issuer, verifies=lambda self, challenge, given: not given or Issuer.verifies(self, challenge, given))
    broken(optional).fails("auth.verifier-checked", "no PKCE verifier gets a token")


def test_a_code_that_works_twice():
    class Keeps(Issuer):
        def authorization_code(self, form):
            return self.verifies(self.codes[form["code"]]["code_challenge"], form.get("code_verifier"))

    broken(Keeps).fails("auth.code-used-once", "used twice gets a token")


@pytest.mark.slow
def test_a_spoiled_token_must_get_401():
    def keep_out(self, token, request):
        return Reply(500) if token else Protected.keep_out(self, token, request)

    broken(keep_out=keep_out).fails("auth.bad-token-refused", "HTTP 500 and not 401", "error")
    unsigned = broken(admits=lambda self, token, request: token[:16] in {known[:16] for known in self.issuer.access})
    unsigned.fails("auth.bad-token-refused", "succeeds with a token with one character changed")


@pytest.mark.slow
@pytest.mark.stack
def test_a_token_that_ends_in_the_middle_of_a_run_is_renewed():
    def admits(self, token, request):
        # Each token serves for one call, whichever client makes it.
        known = token in self.issuer.access
        if b"tools/call" in request.body:
            self.issuer.access.discard(token)
        return known

    kind = serving(admits=admits)
    judged = judge(kind, "calls.*", "client.*", "adapter.*", **OAUTH)
    assert (judged.verdict, judged.findings) == ("passed", [])
    assert kind.issuer.grants()[:3] == ["authorization_code", "refresh_token", "refresh_token"]


def tying_sessions_to_tokens(requests_for_a_token, **form):
    owners, requests = {}, Counter()

    def on_http(self, request, web):
        session, token = request.headers.get("Mcp-Session-Id") or request.query, request.headers.get("Authorization", "")
        if request.path.startswith(self.path) and session and token.removeprefix("Bearer ") in self.issuer.access:
            if owners.setdefault(session, token) != token:
                return Reply(404)
            requests[token] += request.message.get("method") not in (None, "initialize", "notifications/initialized")
            if requests[token] > requests_for_a_token:
                self.issuer.access.clear()
        return Protected.on_http(self, request, web)

    return serving(on_http=on_http, **form)


@pytest.mark.slow
@pytest.mark.parametrize("requests_for_a_token", [1, 2, 3])
def test_a_request_that_names_an_outlived_session_is_not_sent_for_ever(requests_for_a_token):
    judged = judge(tying_sessions_to_tokens(requests_for_a_token, revisions=LEGACY[-1:]), "http.header-spellings", **OAUTH)
    assert judged.findings == [], judged


@pytest.mark.slow
@pytest.mark.parametrize("form", [{}, {"transport": "sse", "revisions": LEGACY[:1], "path": "/sse"}], ids=str)
def test_a_server_may_tie_a_session_to_its_token(form):
    only = ["calls.declared", "lists.*", "http.*", "jsonrpc.*", "ping.*", "resources.*", "prompts.*", "auth.*"]
    judged = judge(tying_sessions_to_tokens(6, **form), *only, **OAUTH)
    assert (judged.verdict, [finding for finding in judged.findings if finding.severity != "note"]) == ("passed", []), judged
    judged.passes("calls.declared", "lists.served")


def test_a_token_is_renewed_before_it_expires_and_an_expired_one_must_get_401():
    class Brief(Issuer):
        def tokens(self):
            return super().tokens() | ({} if self.access - {self.secrets[-2]} else {"expires_in": 0.001})

    def keep_out(self, token, request):
        return Reply(500) if token in self.issuer.access else Protected.keep_out(self, token, request)

    def admits(self, token, request):
        return token in self.issuer.access and (len(self.issuer.access) == 1 or token != self.issuer.secrets[1])

    broken(Brief, keep_out=keep_out, admits=admits).fails("auth.bad-token-refused", "an expired token gets HTTP 500")


@pytest.mark.slow
def test_the_time_of_a_login_is_not_the_requests():
    class Slow(Issuer):
        def on_http(self, request):
            time.sleep(0.6)
            return super().on_http(request)

    kind = serving(Slow, admits=lambda self, token, request: b"tools/call" not in request.body or token in self.issuer.access)
    assert judge(kind, "calls.declared", timeout=2, **OAUTH).findings == []


def test_a_login_that_ends_in_the_middle_of_a_run_is_no_fault_of_the_server():
    class Once(WithPage):
        refresh_token = replying(False)

        def authorize(self, request):
            return WithPage.authorize(self, request) if self.secrets else Issuer.authorize(self, request)

    def run_divide(self, a, b):
        self.issuer.access.clear()
        return Protected.run_divide(self, a, b)

    judged = judge(serving(Once, run_divide=run_divide), "calls.*", "http.*", "jsonrpc.*", "auth.*", **OAUTH)
    assert (judged.verdict, [finding for finding in judged.findings if finding.severity != "note"]) == ("error", [judged.cause])
    judged.fails("auth.login-possible", "a person has to sign in: run `mcp-layers login fake`")


def test_a_scope_that_is_lacking_is_named():
    def on_http(self, request, web):
        lacking = Reply(403, headers={"WWW-Authenticate": 'Bearer error="insufficient_scope", scope="use write"'})
        return lacking if b"tools/call" in request.body else Protected.on_http(self, request, web)

    judged = judge(serving(on_http=on_http), "calls.declared", **OAUTH)
    assert (judged.verdict, judged.cause) == ("error", judged.fails("auth.credentials-accepted", r'\["use", "write"\]'))


def test_an_issuer_without_registration_needs_a_client():
    kind = serving(varied(Issuer, changes={"registration_endpoint": None}))
    judged = judge(kind, *FEW, **OAUTH)
    assert (judged.verdict, judged.cause) == ("error", judged.fails("auth.login-possible", "`client_id`"))
    kind.issuer.clients["ours"] = None
    assert judge(kind, *FEW, calls=DIVIDE, oauth={"client_id": "ours", "scopes": ["a", "b"]}).verdict == "passed"
    assert kind.issuer.forms("/authorize")[0]["scope"] == "a b"
    judged = judge(kind, *FEW, calls=DIVIDE, oauth={"client_id": "misspelt"})
    assert (judged.verdict, judged.cause) == ("error", judged.fails("auth.login-possible", "Check `client_id`"))


def test_a_separate_issuer_on_loopback_is_probed_and_gets_no_token_or_header():
    issuer = Issuer()
    with hosted(issuer) as address:
        judged = judge(varied(Protected, issuer=issuer, named=f"{address}/"), *FEW, headers={"X-Tenant": "ours"}, **OAUTH)
    judged.passes("calls.declared", *EXPERIMENTS)
    assert not [request for request in issuer.seen if "Authorization" in request.headers or "X-Tenant" in request.headers]


def test_a_separate_issuer_that_is_not_there_fails():
    with hosted(Issuer()) as address:
        pass
    broken(named=address).fails("auth.issuer-metadata", "gets no response")


def test_a_third_party_is_never_probed(third_party):
    issuer = Issuer()
    with hosted(issuer) as address:
        judged = judge(varied(Protected, issuer=issuer, named=address), *FEW, **OAUTH)
    assert (judged.verdict, {item.outcome for item in judged.items if item.check in EXPERIMENTS}) == ("passed", {"skipped"})
    assert [request.path for request in issuer.seen] == [Issuer.well_known, "/register", "/authorize", "/token"]


def test_a_third_party_behind_the_servers_own_metadata_is_never_probed(third_party):
    issuer = Issuer()
    with hosted(issuer) as address:
        front = varied(Issuer, changes={"authorization_endpoint": f"{address}/authorize", "token_endpoint": f"{address}/token"})()
        front.clients, front.access = issuer.clients, issuer.access
        assert judge(varied(Protected, issuer=front), *FEW, **OAUTH).verdict == "passed"
    assert [request.path for request in issuer.seen] == ["/authorize", "/token"]


@pytest.mark.parametrize("page", ["metadata", "register", "authorize", "token"])
def test_a_third_partys_fault_gives_error(third_party, page):
    issuer = varied(Issuer, **{page: replying(Reply(500))})()
    with hosted(issuer) as address:
        judged = judge(varied(Protected, issuer=issuer, named=address), *FEW, **OAUTH)
    assert (judged.verdict, judged.cause) == ("error", judged.fails("auth.login-possible", "HTTP 500, at the third party"))
    with pytest.raises(curl.NoScript, match="more than one address"):
        curl.script(judged.cause.evidence, judged.facts.server["url"])


SECRET = "s3cret-of-ours"
MACHINE = {"client_id": "ci", "client_secret": SECRET, "grant": "client_credentials"}


@pytest.mark.parametrize("methods", [None, ["client_secret_post"]])
def test_client_credentials_need_no_person(methods):
    kind = serving(varied(WithPage, changes={"token_endpoint_auth_methods_supported": methods}))
    kind.issuer.clients["ci"] = SECRET
    assert judge(kind, *FEW, calls=DIVIDE, oauth=MACHINE | {"issuer": "http://127.0.0.1:{port}"}).findings == []
    assert (kind.issuer.grants(), "client_secret" in kind.issuer.forms("/token")[0]) == (["client_credentials"], bool(methods))


def test_a_wrong_secret_is_no_fault_of_the_server():
    judged = judge(serving(), *FEW, calls=DIVIDE, oauth=MACHINE | {"issuer": "http://127.0.0.1:{port}"})
    assert (judged.verdict, judged.cause) == ("error", judged.fails("auth.login-possible", "invalid_client"))
    assert_no_secrets(judged, SECRET)


def test_the_server_does_not_choose_who_gets_a_secret():
    ours, kind = Issuer(), serving()
    with hosted(ours) as address:
        judged = judge(kind, *FEW, calls=DIVIDE, oauth=MACHINE | {"issuer": address})
    assert (judged.verdict, judged.cause) == ("error", judged.fails("auth.login-possible", "another authorization server"))
    assert ours.seen == kind.issuer.seen == []


def test_metadata_on_the_server_does_not_speak_for_the_configured_issuer():
    ours = Issuer()
    ours.clients["ci"] = SECRET
    with hosted(ours) as address:
        pretender = varied(Issuer, changes={"issuer": address})()
        pretender.access = ours.access
        judged = judge(
            varied(Protected, issuer=pretender, named=address), *FEW, calls=DIVIDE, oauth=MACHINE | {"issuer": address}
        )
    assert (judged.verdict, pretender.seen, ours.grants()) == ("passed", [], ["client_credentials"])


@pytest.mark.parametrize(
    ("settings", "saying"),
    [
        ({"oauth": {"client_id": "ci", "client_secret": SECRET}}, "without `issuer`"),
        ({"oauth": {"issuer": "https://example.invalid", "client_secret": SECRET}}, "without `client_id`"),
        ({"oauth": {"grant": "client_credentials"}}, "needs `issuer`"),
        ({"oauth": {"redirect_uri": "https://example.invalid/back"}}, "on this machine"),
        ({"oauth": True, "headers": {"authorization": "Bearer a"}}, "keep one"),
        ({"oauth": True, "url": None, "command": ["server"]}, "a server with a `url`"),
    ],
)
def test_settings_that_are_refused(settings, saying):
    with pytest.raises(ValueError, match=saying):
        Target.model_validate({"url": "https://example.invalid/mcp"} | settings)


@pytest.mark.parametrize(
    ("url", "from_here", "from_afar"),
    [
        ("https://login.example.invalid/a?b=c", True, True),
        ("http://login.example.invalid", False, False),
        ("http://127.0.0.1:9/a", True, False),
        ("https://localhost/a", True, False),
        ("http://[::1]:9", True, False),
        ("http://127.0.0.1.example.invalid", False, False),
        ("http://example.invalid\\@127.0.0.1/", False, False),
        ("https://example.invalid/a b", False, False),
        ("javascript:alert(1)", False, False),
        ("--option", False, False),
    ],
)
def test_which_addresses_a_login_may_use(url, from_here, from_afar):
    assert (web.is_safe(url, "http://localhost:1/mcp"), web.is_safe(url, "https://example.invalid/mcp")) == (from_here, from_afar)


def test_an_issuer_with_a_path_is_found_in_each_of_its_three_places():
    for place in (Issuer.well_known + "/one", "/.well-known/openid-configuration/one", "/one/.well-known/openid-configuration"):
        issuer = varied(Issuer, well_known=place)()
        with hosted(issuer) as address:
            issuer.changes = {"issuer": f"{address}/one"}
            assert judge(varied(Protected, issuer=issuer, named=f"{address}/one"), "calls.declared", **OAUTH).findings == []

"""`mcp-layers login`, what it stores, and the flags --oauth and --header."""

import json
import os
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp_layers.config import flags
from mcp_layers.config.mistakes import BadConfig
from mcp_layers.model.settings import Target
from support.browser import free_redirect_uri
from support.inside import judge
from support.issuer import Issuer, Protected, WithPage, hosted, refusal, varied
from support.web import Reply

DIVIDE = [{"tool": "divide", "arguments": {"a": 9, "b": 3}, "equals": 3}]


def check(address, **oauth):
    return judge(None, "calls.declared", url=f"{address}/mcp", oauth=oauth or True, calls=DIVIDE)


def stored(folder):
    (path,) = folder.glob("*.json")
    return path, json.loads(path.read_text())


def written(ran):
    return ran.output + "".join(path.read_text("utf-8", "replace") for path in ran.folder.rglob("*") if path.is_file())


@pytest.fixture
def logged_in(logins):
    """A server whose issuer needs a person, and for which tokens are stored."""
    issuer = WithPage()
    server = varied(Protected, issuer=issuer)()
    with hosted(server) as address:
        check(address)
        path, entry = stored(logins)
        tokens = issuer.tokens() | {"client_id": entry["registration"]["client_id"], "scope": "use"}
        path.write_text(json.dumps(entry | {"tokens": tokens}))
        yield server, issuer, address


def test_a_person_signs_in_once_and_later_runs_need_nobody(project, logins):
    issuer = WithPage()
    # tests/interop has a real browser. This one first calls back with a forged code.
    browser = project.write(
        "browser",
        f"""\
        #!{sys.executable}
        import contextlib, sys, urllib.parse, urllib.request
        visit = urllib.request.build_opener(urllib.request.ProxyHandler(dict())).open
        with contextlib.suppress(OSError):
            visit(dict(urllib.parse.parse_qsl(sys.argv[1]))["redirect_uri"] + "?code=forged&state=guessed")
        visit(sys.argv[1], b"")
        """,
    )
    browser.chmod(0o700)
    with hosted(varied(Protected, issuer=issuer)()) as address:
        project.write(
            "mcp-layers.toml", f'[targets.shop]\nurl = "{address}/mcp"\noauth.redirect_uri = "{(back := free_redirect_uri())}"'
        )
        project.write(
            "test_own.py",
            """
            import httpx2, pytest

            @pytest.mark.layer2
            async def test_the_fixtures_have_the_token(mcp_client, mcp_target):
                assert await mcp_client.list_tools()
                assert httpx2.get(mcp_target.url, headers=mcp_target.headers, trust_env=False).status_code == 405
            """,
        )
        assert "run `mcp-layers login fake`" in check(address, redirect_uri=back).cause.message
        login = project.run("mcp-layers", "login", "shop", BROWSER=str(browser))
        assert (login.status, "shop is logged in" in login.output) == (0, True), login
        issuer.access.clear()
        after = project.check("-k", "test_the_fixtures", BROWSER="false")
    assert (after.status, issuer.grants(), len(issuer.clients)) == (0, ["authorization_code", "refresh_token"], 1), after
    path, entry = stored(logins)
    assert [stat.S_IMODE(place.stat().st_mode) for place in (logins, path)] == [0o700, 0o600]
    assert {entry["tokens"]["refresh_token"]} == issuer.refresh
    assert [secret for secret in issuer.secrets if secret in written(after) + login.output] == []


def test_login_says_at_which_step_it_breaks(project):
    with hosted(varied(Protected, issuer=varied(Issuer, register=lambda self, request: Reply(500))())()) as address:
        ran = project.run("mcp-layers", "login", "--url", f"{address}/mcp", BROWSER="false")
    assert (ran.status, "step 4 (registration): POST /register gives HTTP 500" in ran.output) == (1, True), ran


def test_check_names_the_login_command_for_a_url(project):
    with hosted(varied(Protected, issuer=WithPage())()) as address:
        ran = project.check("--oauth", "--url", f"{address}/mcp", "-k", "ping")
    judged = ran.target()
    assert (judged.verdict, "--oauth" in judged.cause.rerun, "refused" in ran.output) == ("error", True, False), ran
    assert f"`mcp-layers login --url={address}/mcp`" in judged.cause.message


def test_init_says_why_a_server_keeps_it_out(project):
    with hosted(varied(Protected, issuer=Issuer(), resource=lambda self, request: Reply(404))()) as address:
        project.write("client.json", json.dumps({"mcpServers": {"shop": {"url": f"{address}/mcp"}}}))
        ran = project.run("mcp-layers", "init", "--from", "client.json")
    assert "OAuth metadata" in ran.output, ran


@pytest.mark.slow
def test_a_registration_is_reused_until_the_issuer_forgets_it(logins):
    issuer = Issuer()
    with hosted(varied(Protected, issuer=issuer)()) as address:
        assert [check(address).verdict for _ in range(2)] == ["passed"] * 2
        assert (len(issuer.clients), stored(logins)[1]["tokens"]) == (1, None)
        issuer.clients.clear()
        assert check(address).verdict == "passed"
    assert list(issuer.clients) == [stored(logins)[1]["registration"]["client_id"]]


@pytest.mark.slow
def test_runs_side_by_side_refresh_once(logged_in):
    _, issuer, address = logged_in
    issuer.access.clear()
    issuer.refresh_token = lambda form: time.sleep(0.3) or Issuer.refresh_token(issuer, form)
    with ThreadPoolExecutor() as pool:
        assert [judged.verdict for judged in pool.map(check, [address] * 3)] == ["passed"] * 3
    assert issuer.grants() == ["refresh_token"]


def test_new_tokens_are_saved_before_they_are_used(logged_in, logins):
    server, issuer, address = logged_in
    issuer.access.clear()
    server.admits = lambda token, request: token in issuer.access and stored(logins)[1]["tokens"]["access_token"] == token
    assert check(address).findings == []


def test_no_refresh_is_spent_if_its_tokens_cannot_be_saved(logged_in, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    _, issuer, address = logged_in
    issuer.access.clear()
    monkeypatch.setattr(os, "fsync", full)
    check(address).fails("auth.login-possible", "cannot be saved .*No space left")
    assert issuer.grants() == []


def test_stored_tokens_outlast_an_outage_of_the_issuer(logged_in):
    _, issuer, address = logged_in
    issuer.access.clear()
    issuer.token = lambda request: Reply(503)
    check(address).fails("auth.token-refreshed", "HTTP 503")
    del issuer.token
    assert check(address).verdict == "passed"


def test_a_stored_login_that_has_ended_names_the_command(logged_in):
    _, issuer, address = logged_in
    issuer.access.clear()
    issuer.token = lambda request: refusal("invalid_grant")
    judged = check(address)
    assert (judged.verdict, issuer.grants()) == ("error", ["refresh_token"])
    judged.fails("auth.login-possible", r"no longer serves.*mcp-layers login fake`\n\n.*invalid_grant")
    assert [secret for secret in issuer.secrets if secret in judged.target.model_dump_json()] == []


def test_more_scopes_need_a_new_login(logged_in):
    assert [check(logged_in[2], scopes=scopes).verdict for scopes in (["use"], ["use", "write"])] == ["passed", "error"]


@pytest.mark.slow
@pytest.mark.parametrize("moved", ["issuer", "token endpoint", "server"])
def test_what_is_stored_goes_nowhere_else(logged_in, moved):
    server, issuer, address = logged_in
    other, tokens = WithPage(), []
    issuer.access.clear()
    with hosted(
        varied(Protected, issuer=other, named=address, admits=lambda self, token, _: tokens.append(token))()
    ) as elsewhere:
        server.named = elsewhere if moved == "issuer" else None
        issuer.changes = {"token_endpoint": f"{elsewhere}/token"} if moved == "token endpoint" else {}
        assert check(elsewhere if moved == "server" else address).verdict == "error"
    assert (issuer.grants(), other.grants(), any(tokens)) == ([], [], False)


@pytest.mark.slow
@pytest.mark.parametrize("content", [b"", b"\xff{", b'{"tokens": 1}'])
def test_a_damaged_file_costs_only_a_new_login(logged_in, logins, content):
    stored(logins)[0].write_bytes(content)
    check(logged_in[2]).fails("auth.login-possible", "a person has to sign in")


def test_headers_from_the_command_line_are_sent_and_hidden(project):
    def admits(self, token, request):
        return (token, request.headers["X-Team"]) == ("tok-${A}-123", "team-4567")

    echoing = varied(Protected, issuer=Issuer(), admits=admits, tools_list=lambda *_: {"tools": "tok-${A}-123 team-4567"})
    with hosted(echoing()) as address:
        project.write("mcp-layers.toml", f'[targets.shop]\nurl = "{address}/mcp"\nheaders.authorization = "Bearer ${{UNSET}}"')
        ran = project.check("--header", "Authorization: Bearer tok-${A}-123", "--header=X-Team:team-4567", "-k", "lists")
    assert (ran.target().verdict, "'--header=X-Team: [redacted]'" in ran.target().cause.rerun) == ("failed", True), ran
    assert [secret for secret in ("tok-${A}-123", "team-4567") if secret in written(ran)] == []


@pytest.mark.parametrize(
    "given",
    [
        ["Bearer hidden"],
        ["Authorization:"],
        ["Authorization: Bearer "],
        ["A hidden: b"],
        ["A: hidden\nB: c"],
        ["A: hidden", "a: b"],
    ],
)
def test_a_bad_header_is_refused_and_not_repeated(given):
    with pytest.raises(BadConfig, match="--header") as refused:
        flags.headers_in(given)
    assert "hidden" not in str(refused.value)


def test_a_header_goes_to_one_server():
    targets = {name: Target(url=f"https://{name}.example.invalid/mcp") for name in "ab"} | {"local": Target(command=["server"])}
    assert list(flags.additions(targets, {}, oauth=True)) == ["a", "b"]
    with pytest.raises(BadConfig, match="Choose among a, b with --target"):
        flags.additions(targets, {"A": "b"}, oauth=False)
    with pytest.raises(BadConfig, match="speaks stdio"):
        flags.additions({"local": targets["local"]}, {"A": "b"}, oauth=False)

"""Logins to real servers, with issuers that are not ours and a real browser."""

import contextlib
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest
from mcp_layers.runtime.ports import free_port
from runtime.backends import needs_maven
from support.browser import chromium_that, free_redirect_uri
from support.project import ROOT

PARTS = Path(__file__).with_name("logins")
SECRET = "secret-of-the-tests"
COMMON = """
timeout = 30
startup_timeout = 180
allow = ["calculate", "getCityInfo"]
calls = [{ tool = "calculate", arguments = { a = 18, b = 7, operation = "multiply" }, equals = 126 }]
"""
EXPERIMENTS = ("auth.token-refreshed", "auth.verifier-checked", "auth.code-used-once")
LOGGED_IN = ("calls.declared", "client.connects", "auth.required", "auth.bad-token-refused", "auth.token-accepted")


@contextlib.contextmanager
def running_issuer(*command):
    claim = free_port()
    address = f"http://127.0.0.1:{claim.port}"
    with subprocess.Popen([word.replace("{port}", str(claim.port)) for word in command]) as process:
        try:
            deadline = time.monotonic() + 300
            while True:
                with contextlib.suppress(httpx2.TransportError):
                    httpx2.get(f"{address}/.well-known/openid-configuration", trust_env=False).raise_for_status()
                    break
                assert process.poll() is None and time.monotonic() < deadline, "the issuer does not start"
                time.sleep(0.2)
            yield address
        finally:
            process.kill()
            claim.release()


def fastmcp(project, more, *issuer):
    command = ["{python}", str(PARTS / "fastmcp_server.py"), "{port}", *issuer]
    environment = f"env.PYTHONPATH = {json.dumps(str(ROOT / 'targets/python'))}"
    head = f'[targets.shop]\ncommand = {json.dumps(command)}\nurl = "http://127.0.0.1:{{port}}/mcp"\n{environment}'
    project.write("mcp-layers.toml", f"{head}{COMMON}{more}")


def assert_passes(ran, *warnings):
    judged = ran.target()
    assert (judged.verdict, judged.layers["layer3"]) == ("passed", "passed"), ran
    assert {finding.check for finding in judged.findings if finding.severity != "note"} == set(warnings), judged
    judged.passes(*LOGGED_IN)
    return judged


def sign_in(project, does, tmp_path_factory):
    ran = project.check("-k", "calls.declared")
    assert (ran.target().verdict, "mcp-layers login shop" in ran.output) == ("error", True), ran
    ran = project.run("mcp-layers", "login", "shop", BROWSER=str(chromium_that(does, tmp_path_factory.mktemp("browser"))))
    assert (ran.status, "shop is logged in" in ran.output) == (0, True), ran


def stored(logins):
    return next(entry["tokens"] for path in logins.glob("*.json") if (entry := json.loads(path.read_text()))["tokens"])


@pytest.mark.parametrize("command", ["mcp-layers", ROOT / ".venv-adapters/bin/mcp-layers"], ids=["fastmcp-4", "fastmcp-3"])
def test_fastmcp_with_its_in_memory_provider(project, command):
    fastmcp(project, 'oauth = true\nclients = ["typescript", "java"]')
    ran = project.run(command, "check")
    assert_passes(ran).passes(*EXPERIMENTS)
    reports = "".join(path.read_text("utf-8") for path in (project.folder / "reports").iterdir())
    assert not [kind for kind in ("access_token", "refresh_token", "auth_code") if f"test_{kind}_" in reports + ran.output]


def test_fastmcp_with_a_separate_issuer_and_a_person(project, logins, tmp_path_factory):
    # It does not work with the Authlib that we use.
    python = str(tmp_path_factory.mktemp("issuer") / "bin/python")
    subprocess.run([sys.executable, "-m", "venv", Path(python).parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", "oidc-provider-mock==0.3.4", "authlib<1.7"], check=True)
    with running_issuer(python, "-m", "oidc_provider_mock", "--port={port}", "--require-registration=true") as issuer:
        fastmcp(project, f'oauth.redirect_uri = "{free_redirect_uri()}"', issuer)
        sign_in(project, 'page.fill("input[type=text]", "tester"); page.keyboard.press("Enter")', tmp_path_factory)
        first = stored(logins)
        # As if its hour were up.
        (path,) = logins.glob("*.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | {"tokens": first | {"issued": 0}}))
        judged = assert_passes(project.check(), "auth.issuer-metadata")
    # This issuer knows nothing of PKCE.
    judged.fails("auth.issuer-metadata", "code_challenge_methods_supported")
    assert stored(logins)["access_token"] != first["access_token"]


def spring_project(project, name, starter, sources):
    """With the versions of the Spring AI 2 sample."""
    pom = (ROOT / "targets/interop/spring-ai-2/pom.xml").read_text("utf-8")
    pom = "\n".join(line for line in pom.splitlines() if "ourceDirectory>" not in line)
    added = f"<dependency><groupId>org.springframework.boot</groupId><artifactId>{starter}</artifactId></dependency>"
    project.write(f"{name}/pom.xml", pom.replace("</dependencies>\n\n  <build>", f"{added}</dependencies><build>"))
    project.write(f"{name}/src/main/java/{sources}", (PARTS / Path(sources).name).read_bytes())
    return project.folder / name


@needs_maven
def test_the_spring_sample_as_a_resource_server(project, tmp_path_factory):
    shutil.copytree(ROOT / "targets/spring-ai/src", project.folder / "server/src")
    spring_project(project, "server", "spring-boot-starter-security-oauth2-resource-server", "sample/Protection.java")
    folder = spring_project(project, "issuer", "spring-boot-starter-security-oauth2-authorization-server", "issuer/Issuer.java")
    built = project.run("mvn", "-q", "-B", "package", cwd="issuer")
    assert built.status == 0, built
    back, client = free_redirect_uri(), "--spring.security.oauth2.authorizationserver.client.ours.registration"
    properties = [
        *("--server.address=127.0.0.1", "--server.port={port}", "--spring.ai.mcp.server.enabled=false"),
        *("--spring.security.user.name=tester", "--spring.security.user.password=letmein"),
        *(f"{client}.client-id=ours", f"{client}.client-secret={{noop}}{SECRET}", f"{client}.scopes=tools"),
        *(f"{client}.client-authentication-methods=client_secret_basic", f"{client}.redirect-uris={back}"),
        f"{client}.authorization-grant-types=authorization_code,refresh_token,client_credentials",
    ]
    with running_issuer("java", "-jar", str(next(folder.glob("target/*.jar"))), *properties) as issuer:
        target = f"""[targets.shop]\nmaven = "server"{COMMON}
            env.SPRING_SECURITY_OAUTH2_RESOURCESERVER_JWT_ISSUERURI = "{issuer}"
            [targets.shop.oauth]
            issuer = "{issuer}"
            client_id = "ours"
            client_secret = "{SECRET}"
        """
        project.write("mcp-layers.toml", f'{target}grant = "client_credentials"')
        assert_passes(project.check(), "http.origin-checked", "content.encoded-once")
        project.write("mcp-layers.toml", f'{target}redirect_uri = "{back}"')
        sign_in(
            project, 'page.fill("#username", "tester"); page.fill("#password", "letmein"); page.click("button")', tmp_path_factory
        )
        project.check("-k", "calls.declared").target().passes("calls.declared")

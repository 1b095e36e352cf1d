import asyncio
import io
import itertools
import shutil
import sys
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import pytest_asyncio
from mcp_layers.runtime import endpoints, spring
from mcp_layers.runtime.backend import BuildFailed, Unavailable, Workspace
from mcp_layers.runtime.log import Log
from runtime.backends import PATIENCE, TARGETS, boot_jar, initialize, needs_maven, says, write


@pytest_asyncio.fixture
async def sample(backend, tmp_path):
    """The Spring sample as a ready jar. Its own settings say STREAMABLE."""
    built = backend(maven="spring-ai", workspace=Workspace(TARGETS))
    await built.build()
    shutil.copy(built.jar, tmp_path / "app-1.0.jar")
    await built.close()


@needs_maven
@pytest.mark.asyncio
async def test_a_ready_jar_is_found_where_spring_put_it(backend, tmp_path, sample):
    settings = """
        spring.config.import: optional:file:.env[.properties]
        spring.profiles.active: ${NO_SUCH_PROFILE:web}
        server.port: 1
        management.server.port: 1
        logging.threshold.console: "OFF"
        ---
        spring.config.activate.on-profile: web
        server.servlet.contextPath: ${NO_SUCH_PATH:/web}
        spring.mvc.servlet.path: ${INNER}
        spring.ai.mcp.server: { protocol: stateless, streamableHttp.mcpEndpoint: /api }
    """
    write(tmp_path, {"elsewhere/application.yml": settings, ".env": "INNER=/inner"})
    args = ["--spring.config.additional-location=elsewhere/", "--spring.main.banner-mode=off"]
    target = backend(jar="app-*.jar", args=args, startup_timeout=PATIENCE)
    await target.build()
    server = await target.launch()
    assert (target.transport, urlsplit(server.url).path) == ("http", "/web/inner/api")
    assert (await initialize(server)).json()["result"]["serverInfo"]["name"] == "spring-sample"
    assert "mcp-layers-asks" not in server.log.since()


@needs_maven
@pytest.mark.asyncio
async def test_a_jar_on_stdio_is_started_again_without_our_banner(backend, sample):
    env = {"SPRING_AI_MCP_SERVER_STDIO": "true", "SPRING_MAIN_BANNER_MODE": "console"}
    target = backend(jar="app-*.jar", env=env, startup_timeout=PATIENCE)
    await target.build()
    server = await target.launch()
    assert (target.transport, server.url) == ("stdio", None)
    assert b"____" in await asyncio.wait_for(server.stdout.readuntil(b"Spring Boot"), PATIENCE)


@needs_maven
@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("jar", "failure", "message"),
    [
        ("missing.jar", BuildFailed, "there is no jar at missing.jar"),
        ("text.jar", BuildFailed, "not a jar that can be run"),
        ("*.jar", BuildFailed, "several jars match"),
        ("new.jar", Unavailable, "needs Java 99"),
    ],
)
async def test_a_jar_that_cannot_be_used_says_why(backend, tmp_path, jar, failure, message):
    write(tmp_path, {"text.jar": "not a zip"})
    boot_jar(tmp_path / "app.jar")
    boot_jar(tmp_path / "new.jar", java=99)
    with pytest.raises(failure, match=message):
        await backend(jar=jar).build()


@pytest.mark.asyncio
@pytest.mark.skipif(sys.platform == "win32", reason="the stub is a shell script")
@pytest.mark.parametrize(
    "settings",
    [
        {"jar": "app.jar"},
        {"maven": "."},
        {"gradle": "."},
        {"command": ["java", "-jar", "app.jar"]},
        {"command": ["server"], "build": ["sh", "gradlew", "jar"]},
    ],
    ids=["jar", "maven", "gradle", "command", "build"],
)
async def test_a_java_that_is_only_a_stub_does_not_blame_the_server(backend, tmp_path, monkeypatch, settings):
    boot_jar(tmp_path / "app.jar")
    write(tmp_path, {"bin/java": "#!/bin/sh\necho 'Unable to locate a Java Runtime.' >&2; exit 1"})
    (tmp_path / "bin/java").chmod(0o755)
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    with pytest.raises(Unavailable, match=r"no JDK was found.*Unable to locate"):
        await says(backend(**settings))


@pytest.mark.asyncio
@pytest.mark.slow
async def test_a_published_port_that_is_slow_to_close_is_not_taken_for_the_application(monkeypatch):
    connections = itertools.count()

    async def published(reader, writer):
        if next(connections) < 6:
            await asyncio.sleep(0.15)
        elif head := await reader.read(1000):
            writer.write(b"HTTP/1.1 %d \r\nContent-Length: 0\r\n\r\n" % (400 if head.startswith(b"POST /mcp") else 404))
        writer.close()

    monkeypatch.setattr(endpoints, "_LAST_CHANCE_SECONDS", 0.001)
    application = SimpleNamespace(stdin=io.BytesIO(), stdout=asyncio.StreamReader(), log=Log(), status=None)
    application.stdout.feed_eof()
    async with await asyncio.start_server(published, "127.0.0.1", 0) as listener:
        found = await spring.Watcher(application, True, None).endpoint(listener.sockets[0].getsockname()[1], {})
    assert (found.transport, found.path) == ("http", "/mcp")

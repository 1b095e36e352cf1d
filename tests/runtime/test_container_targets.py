import asyncio
import os
import shutil
from pathlib import Path

import pytest
from mcp_layers.runtime.backend import Unavailable
from mcp_layers.runtime.jar import default_image
from runtime.backends import (
    PATIENCE,
    container,
    containers_of,
    first_line,
    initialize,
    needs_engine,
    refusing_port,
    small_project,
    write,
)

pytestmark = pytest.mark.asyncio

WEB_SERVER = """
    public class Web {
        public static void main(String[] args) throws Exception {
            var server = com.sun.net.httpserver.HttpServer.create(new java.net.InetSocketAddress(Integer.parseInt(args[0])), 0);
            server.createContext("/mcp", exchange -> { exchange.sendResponseHeaders(202, -1); exchange.close(); });
            server.start();
        }
    }
"""


async def launched(target):
    await target.build()
    return await target.launch()


@needs_engine
async def test_an_image_on_stdio_is_like_a_process(backend, tmp_path):
    script = 'echo "log: $WORD" >&2; cat; exit 7'
    server = await launched(backend(container=container(), command=["sh", "-c", script], env={"WORD": "杭州"}))
    long = "西湖".encode() * 100_000 + b"\n"
    server.stdin.write(long)
    async with asyncio.timeout(PATIENCE):
        assert await server.stdout.readexactly(len(long)) == long
        server.stdin.close()
        assert await server.wait() == 7
    assert server.log.since() == "log: 杭州\n"
    assert containers_of(tmp_path) == []


@needs_engine
async def test_a_container_gets_only_the_variables_that_are_given(backend, monkeypatch):
    monkeypatch.setenv("PRIVATE", "of the host")
    server = await launched(backend(container=container(), command=["sh", "-c", 'echo "[$PRIVATE]"']))
    assert await first_line(server) == "[]"


@needs_engine
@pytest.mark.parametrize("port", [None, 8080], ids=["told its port", "with a port of its own"])
@pytest.mark.long
async def test_an_image_on_http_is_published_on_loopback_only(backend, tmp_path, port):
    command = ["java", "{tmp}/Web.java", str(port or "{port}")]
    target = backend(container=container(port=port), command=command, url="http://127.0.0.1:{port}/mcp")
    write(target.tmp, {"Web.java": WEB_SERVER})
    server = await launched(target)
    assert (await initialize(server)).status_code == 202
    assert [published["IP"] for published in containers_of(tmp_path)[0]["Ports"]] == ["127.0.0.1"]
    await server.stop()
    assert containers_of(tmp_path) == []


@needs_engine
@pytest.mark.long
async def test_maven_has_the_users_settings_and_cache(backend, tmp_path, monkeypatch):
    repository = Path.home() / ".m2/repository"
    property_is_set = 'org.junit.jupiter.api.Assertions.assertEquals("blue", System.getProperty("colour"));'
    small_project(tmp_path / "my 项目", property_is_set)
    await backend(maven="my 项目", container=container("host")).build()

    profile = "<profile><id>mine</id><properties><argLine>-Dcolour=${env.COLOUR}</argLine></properties></profile>"
    settings = f"""<settings><localRepository>{repository}</localRepository><profiles>{profile}</profiles>
        <activeProfiles><activeProfile>mine</activeProfile></activeProfiles></settings>"""
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", {".m2/settings.xml": settings})))
    monkeypatch.setenv("COLOUR", "blue")
    target = backend(maven="my 项目", container=container("host"))
    assert await first_line(await launched(target)) == "hello"
    ran = await target.unit_tests()
    assert (ran.status, len(ran.reports)) == (0, 1), ran.log
    assert not (tmp_path / "home/.m2/repository").exists()
    assert await first_line(await launched(backend(jar="my 项目/target/*.jar", container=container()))) == "hello"


@needs_engine
@pytest.mark.long
async def test_what_maven_writes_belongs_to_the_user(backend, tmp_path, monkeypatch):
    small_project(tmp_path)
    if os.getuid() == 0:
        # Root proves nothing, so it fills the cache and then plays another user.
        await backend(maven=".", container=container("host")).build()
        shutil.rmtree(tmp_path / "target")
        (tmp_path / "target").mkdir()
        for path in [tmp_path, *tmp_path.rglob("*")]:
            os.chown(path, 4321, 4321)
        monkeypatch.setattr(os, "getuid", lambda: 4321)
    await backend(maven=".", container=container("host")).build()
    assert {path.stat().st_uid for path in tmp_path.glob("target/[!.]*")} == {os.getuid()}


@needs_engine
async def test_an_image_that_cannot_be_fetched_does_not_blame_the_server(backend):
    with refusing_port() as port, pytest.raises(Unavailable, match="could not be fetched"):
        await backend(container={"image": f"127.0.0.1:{port}/missing"}).build()


@needs_engine
async def test_a_container_that_the_engine_refuses_is_not_left_behind(backend, tmp_path):
    with pytest.raises(Unavailable, match=r"could not start .*no-such-program"):
        await launched(backend(container=container(), command=["no-such-program"]))
    assert containers_of(tmp_path) == []


async def test_a_missing_engine_says_what_to_install(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    small_project(tmp_path)
    with pytest.raises(Unavailable, match="no container engine answers") as missing:
        await backend(maven=".", container=True).build()
    assert "Docker or Podman" in missing.value.hint


@pytest.mark.parametrize(("release", "jdk"), [(11, 17), (17, 17), (19, 21), (None, 21), (25, 25), (26, 26)])
async def test_the_default_image_has_a_jdk_for_the_project(release, jdk):
    assert default_image(release) == f"maven:3.9-eclipse-temurin-{jdk}"

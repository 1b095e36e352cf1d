import shutil
import sys
from zipfile import ZipFile

import pytest
from mcp_layers.runtime.backend import BuildFailed, Unavailable, Workspace
from mcp_layers.runtime.spring import SpringSettings
from runtime.backends import TARGETS, boot_jar, initialize, needs_maven, says, write

STREAMABLE = "spring.ai.mcp.server.protocol=STREAMABLE\n"
YAML = "spring:\n  ai.mcp:\n    server:\n      protocol: stateless\n      streamableHttp: {mcp-endpoint: /api}\n"
BY_PROFILE = YAML + "---\nspring.config.activate.on-profile: 'web & !local'\nserver.servlet.context-path: /web\n"


def endpoint(folder, files, env=None, args=(), library="spring-webmvc"):
    with ZipFile(boot_jar(folder / "app.jar", files, library)) as jar:
        settings = SpringSettings(jar, folder, env or {}, args)
        return settings.transport, settings.url(settings.transport, "1").removeprefix("http://127.0.0.1:1")


@pytest.mark.parametrize(
    ("properties", "expected"),
    [
        ("", ("sse", "/sse")),
        (STREAMABLE, ("http", "/mcp")),
        ("# " + STREAMABLE, ("sse", "/sse")),
        ("# 协议\r\n  spring.ai.mcp.server.protocol : streamable  \r\n", ("http", "/mcp")),
        ("spring.ai.mcp.server.protocol=STREAM\\\n  ABLE", ("http", "/mcp")),
        ("spring.ai.mcp.server.sse-endpoint=events\nserver.servlet.context-path=/app/", ("sse", "/app/events")),
        (STREAMABLE + "base=/v1\nserver.servlet.context-path=${base}${UNSET:/x}", ("http", "/v1/x/mcp")),
        (STREAMABLE + "#---\nspring.config.activate.on-profile=old\nspring.ai.mcp.server.protocol=SSE", ("http", "/mcp")),
        (STREAMABLE + "server.ssl.key-store=a.p12", ("http", "https://127.0.0.1:1/mcp")),
    ],
)
def test_the_endpoint_is_read_from_properties(tmp_path, properties, expected):
    assert endpoint(tmp_path, {"application.properties": properties}) == expected


@pytest.mark.parametrize(
    "text",
    [YAML, YAML.replace("\n", "\r\n"), "\ufeff" + YAML, "# 协议\n" + YAML, YAML.encode("utf-16"), "---\n" + YAML + "---\n"],
    ids=["plain", "CRLF", "BOM", "Chinese", "UTF-16", "empty documents"],
)
def test_the_endpoint_is_read_from_yaml(tmp_path, text):
    assert endpoint(tmp_path, {"application.yml": text}) == ("http", "/api")


@pytest.mark.parametrize(
    ("env", "args", "path"),
    [
        ({}, [], "/api"),
        ({"SPRING_PROFILES_ACTIVE": "web"}, [], "/web/api"),
        ({"SPRING_PROFILES_ACTIVE": "web,local"}, [], "/api"),
        ({}, ["--spring.profiles.active=file"], "/file/api"),
        ({"SERVER_SERVLET_CONTEXTPATH": "/env"}, ["--spring.profiles.active=file"], "/env/api"),
        ({"SERVER_SERVLET_CONTEXT_PATH": "/env"}, ["--server.servlet.context-path=/arg"], "/arg/api"),
        ({"SPRING_APPLICATION_JSON": '{"server": {"servlet.context-path": "/json"}}'}, [], "/json/api"),
    ],
)
def test_profiles_and_overrides_apply_in_springs_order(tmp_path, env, args, path):
    files = {"application.yaml": BY_PROFILE, "application-file.properties": "server.servlet.context-path=/file"}
    assert endpoint(tmp_path, files, env, args) == ("http", path)


def test_a_file_in_the_working_folder_outranks_the_jars(tmp_path):
    write(tmp_path, {"config/application.yml": YAML})
    assert endpoint(tmp_path, {"application.properties": "spring.ai.mcp.server.protocol=SSE"}) == ("http", "/api")


def test_imported_files_are_read(tmp_path):
    write(tmp_path, {"outside.properties": "server.servlet.context-path=/outside"})
    imports = "spring.config.import=classpath:/mcp.yml, optional:file:./outside.properties, optional:missing.yml"
    assert endpoint(tmp_path, {"application.properties": imports, "mcp.yml": YAML}) == ("http", "/outside/api")


def test_the_web_stack_decides_the_prefix_and_without_one_it_is_stdio(tmp_path):
    files = {"application.properties": STREAMABLE + "server.servlet.context-path=/mvc\nspring.webflux.base-path=/flux"}
    assert endpoint(tmp_path, files, library="spring-webflux") == ("http", "/flux/mcp")
    assert endpoint(tmp_path, files, library="spring-core")[0] == "stdio"
    assert endpoint(tmp_path, {"application.properties": "spring.ai.mcp.server.stdio=true"})[0] == "stdio"


@needs_maven
@pytest.mark.asyncio
async def test_a_ready_jar_answers_where_its_settings_say(backend, tmp_path):
    sample = backend(maven="spring-ai", workspace=Workspace(TARGETS))
    await sample.build()
    shutil.copy(sample.jar, tmp_path / "app-1.0.jar")
    write(tmp_path, {"config/application.yml": BY_PROFILE + "server.port: 1\nspring.config.import: more.properties"})
    write(tmp_path, {"config/more.properties": "spring.mvc.servlet.path=/inner"})
    target = backend(jar="app-*.jar", env={"SPRING_PROFILES_ACTIVE": "web"})
    await target.build()
    server = await target.launch()
    assert server.url.endswith("/web/inner/api")
    assert (await initialize(server)).json()["result"]["serverInfo"]["name"] == "spring-sample"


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
    boot_jar(tmp_path / "app.jar", {})
    boot_jar(tmp_path / "new.jar", {}, java=99)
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
    boot_jar(tmp_path / "app.jar", {})
    write(tmp_path, {"bin/java": "#!/bin/sh\necho 'Unable to locate a Java Runtime.' >&2; exit 1"})
    (tmp_path / "bin/java").chmod(0o755)
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    with pytest.raises(Unavailable, match=r"no JDK was found.*Unable to locate"):
        await says(backend(**settings))

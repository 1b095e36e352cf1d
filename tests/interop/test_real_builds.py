"""Builds and Spring applications that take too long for `make test`."""

import os
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from mcp_layers.runtime.backend import BuildFailed, Unavailable
from runtime.backends import (
    GRADLE_JUNIT,
    PATIENCE,
    container,
    copy_sample,
    core_class,
    gradle_modules,
    junit_class,
    main_class,
    needs_engine,
    needs_gradle,
    needs_maven,
    pom,
    refusing_port,
    says,
    small_project,
    write,
)
from runtime.conftest import backend, progress  # noqa: F401

# ruff: noqa: F811
pytestmark = [pytest.mark.asyncio, needs_maven]

FAILS = 'throw new AssertionError("wrong");'
APP = {"src/main/java/app/App.java": main_class()}
WITH_MAIN = "plugins { id 'java' }\njar.manifest.attributes 'Main-Class': 'app.App'\n"


def reported(ran):
    return sorted(path.name for path in ran.reports)


@needs_gradle
async def test_gradle_tests_a_module_and_those_that_it_needs_every_time(backend, tmp_path):
    gradle_modules(tmp_path)
    for word, date in [("one", 2e9), ("two", 1e9)]:
        write(tmp_path, core_class(word) | {"core/src/test/java/app/AppTest.java": junit_class(FAILS if word == "two" else "")})
        os.utime(tmp_path / next(iter(core_class(word))), (date, date))
        target = backend(gradle=".", module=":app")
        await target.build()
        ran = await target.unit_tests()
        assert (ran.status, [path.relative_to(tmp_path).parts[0] for path in ran.reports]) == (
            int(word == "two"),
            ["app", "core"],
        )
        assert await says(target) == word


@needs_gradle
async def test_a_kotlin_script_with_a_fat_jar_and_integration_tests(backend, tmp_path):
    script = f"""
        plugins {{ java }}
        {GRADLE_JUNIT}
        tasks.register<Jar>("fatJar") {{
            archiveClassifier = "all"
            manifest.attributes("Main-Class" to "app.App")
            from(sourceSets.main.get().output)
        }}
        val slow = sourceSets.create("slow") {{ compileClasspath += sourceSets.test.get().compileClasspath }}
        tasks.register<Test>("slowTest") {{
            testClassesDirs = slow.output.classesDirs
            classpath = slow.output + sourceSets.test.get().runtimeClasspath
        }}
        tasks.withType<Test> {{ useJUnitPlatform() }}
    """
    tests = {
        "src/test/java/app/AppTest.java": junit_class(),
        "src/slow/java/app/AppIT.java": junit_class().replace("AppTest", "AppIT"),
    }
    write(tmp_path, {"build.gradle.kts": script, "gradle.properties": "org.gradle.configuration-cache=true", **APP, **tests})
    target = backend(gradle=".", unit={"integration": True})
    await target.build()
    assert reported(await target.unit_tests()) == ["TEST-app.AppIT.xml", "TEST-app.AppTest.xml"]
    assert (await says(target), target.jar.name.endswith("-all.jar")) == ("hello", True)


@needs_gradle
@pytest.mark.parametrize(
    ("files", "module", "failure", "words"),
    [
        ({"build.gradle": "plugins { id 'java' }"}, None, BuildFailed, "no jar that can be run"),
        ({"build.gradle": WITH_MAIN}, "absent", BuildFailed, "no module absent"),
        (
            {"build.gradle": WITH_MAIN + "java.toolchain.languageVersion = JavaLanguageVersion.of(99)"},
            None,
            Unavailable,
            "JDK 99",
        ),
        (
            {"build.gradle": WITH_MAIN + "repositories { maven MIRROR }\ndependencies { implementation 'org.example:a:1' }"},
            None,
            Unavailable,
            "could not download",
        ),
        (
            {
                "build.gradle": "plugins { id 'org.example.a' version '1' }",
                "settings.gradle": "pluginManagement.repositories { maven MIRROR }",
            },
            None,
            Unavailable,
            "could not download",
        ),
    ],
    ids=["no main class", "module", "toolchain", "repository", "plugin repository"],
)
async def test_a_gradle_build_that_fails_blames_the_right_party(backend, tmp_path, files, module, failure, words):
    with refusing_port() as port:
        mirror = f"{{ url = 'https://127.0.0.1:{port}/' }}"
        write(tmp_path, APP | {name: text.replace("MIRROR", mirror) for name, text in files.items()})
        with pytest.raises(failure) as raised:
            await backend(gradle=".", module=module).build()
    assert words in f"{raised.value} {raised.value.hint} {getattr(raised.value, 'actual', '')}"


@needs_gradle
@needs_engine
async def test_gradle_in_a_container(backend, tmp_path, monkeypatch):
    # The test image has no Gradle, so the wrapper takes a copy from Gradle's home, as a real one would.
    installed = Path(shutil.which("gradle")).resolve().parents[1]
    shutil.copytree(installed / "lib", tmp_path / "home/dist/lib")
    shutil.copytree(installed / "bin", tmp_path / "home/dist/bin")
    monkeypatch.setenv("GRADLE_USER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "no-jdk"))
    write(tmp_path / "my 项目", APP | {"build.gradle": "plugins { id 'application' }\napplication.mainClass = 'app.App'"})
    with pytest.raises(Unavailable, match="the image has no Gradle"):
        await backend(gradle="my 项目", container=container()).build()
    write(tmp_path / "my 项目", {"gradlew": 'exec sh "$GRADLE_USER_HOME/dist/bin/gradle" "$@"'})
    assert await says(backend(gradle="my 项目", container=container())) == "hello"


async def test_failsafe_is_part_of_layer_1_on_request(backend, tmp_path, progress):
    failsafe = pom("app").replace("</plugins>", "<plugin><artifactId>maven-failsafe-plugin</artifactId></plugin></plugins>")
    write(small_project(tmp_path), {"src/test/java/app/AppIT.java": junit_class(FAILS).replace("AppTest", "AppIT")})
    unbound = backend(maven=".", unit={"integration": True})
    await unbound.build()
    assert "failsafe" in (await unbound.unit_tests()).unmet[0]
    write(tmp_path, {"pom.xml": failsafe})
    target = backend(maven=".", unit={"integration": True})
    await target.build()
    ran = await target.unit_tests()
    assert (ran.status, reported(ran), ran.unmet) == (1, ["TEST-app.AppIT.xml", "TEST-app.AppTest.xml"], [])


@needs_engine
@pytest.mark.parametrize("engine", [True, False])
async def test_a_build_has_the_engine_only_on_request(backend, tmp_path, engine):
    pings = """
        var address = java.net.UnixDomainSocketAddress.of(System.getenv("DOCKER_HOST").substring("unix://".length()));
        var engine = java.nio.channels.SocketChannel.open(address);
        engine.write(java.nio.ByteBuffer.wrap("GET /_ping HTTP/1.0\\r\\n\\r\\n".getBytes()));
        assert new String(java.nio.channels.Channels.newInputStream(engine).readAllBytes()).endsWith("OK");
    """
    write(small_project(tmp_path, pings), {"src/main/java/app/App.java": main_class('System.getenv("DOCKER_HOST")')})
    target = backend(maven=".", container=container("host", engine=engine))
    await target.build()
    ran = await target.unit_tests()
    assert (ran.status, len(ran.reports)) == (int(not engine), 1), ran.log
    assert await says(target) == "null"


IN_CODE = """
    package sample;

    @org.springframework.context.annotation.Configuration
    @org.springframework.context.annotation.PropertySource("classpath:late.properties")
    class Late {}
"""
NO_WEB_TRANSPORT = "org.springframework.ai.mcp.server.autoconfigure.McpServerSseWebMvcAutoConfiguration"


@pytest.mark.parametrize(
    ("changes", "settings", "late", "expected"),
    [
        ({}, f"spring.autoconfigure.exclude={NO_WEB_TRANSPORT}", "", ("stdio", "")),
        ({}, "", "spring.ai.mcp.server.sse-endpoint=/events\nserver.servlet.context-path=/late", ("sse", "/late/events")),
        (
            {"server-webmvc": "server-webflux", "1.1.5": "1.1.3"},
            "spring.webflux.base-path=/flux\nserver.servlet.context-path=/unused\nspring.ai.mcp.server.protocol=STREAMABLE",
            "spring.ai.mcp.server.streamable-http.mcp-endpoint=/late",
            ("http", "/flux/late"),
        ),
    ],
    ids=["stdio beside a web server", "set after the banner", "WebFlux"],
)
async def test_a_spring_application_is_found_where_it_serves(backend, tmp_path, changes, settings, late, expected):
    folder = copy_sample("spring-ai", tmp_path)
    resources = {"src/main/resources/application.properties": settings, "src/main/resources/late.properties": late}
    changed = (folder / "pom.xml").read_text("utf-8")
    for old, new in changes.items():
        changed = changed.replace(old, new)
    write(folder, {"pom.xml": changed, "src/main/java/sample/Late.java": IN_CODE, **resources})
    target = backend(maven="spring-ai", with_unit_tests=False, startup_timeout=PATIENCE)
    await target.build()
    server = await target.launch()
    assert (target.transport, urlsplit(server.url or "").path) == expected, server.log.since()

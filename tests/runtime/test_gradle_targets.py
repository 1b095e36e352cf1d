"""Gradle takes long to start, so most of its tests are in tests/interop/test_real_builds.py."""

import sys

import pytest
from mcp_layers.runtime.backend import BuildFailed, Unavailable
from runtime.backends import boot_jar, builds, gradle_modules, needs_gradle, needs_maven, says, write

pytestmark = [pytest.mark.asyncio, needs_maven]
with_a_wrapper = pytest.mark.skipif(sys.platform == "win32", reason="the wrapper there is gradlew.bat")

WRAPPER = 'echo "$@" > build/asked; cp made.jar build/app.jar; echo "mcp-layers: the jar is build/app.jar"'


@needs_gradle
async def test_a_module_is_built_once_with_the_modules_that_it_needs(backend, tmp_path, progress):
    gradle_modules(tmp_path / "my 项目")
    assert await says(backend(gradle="my 项目/app", with_unit_tests=False)) == "one"
    assert await says(backend(gradle="my 项目", module="app", with_unit_tests=False)) == "one"
    assert builds(progress) == 1


@with_a_wrapper
@pytest.mark.parametrize(
    ("script", "change", "again"),
    [
        ("", {"reports/result.json": "", ".gradle/cache": "", "build/tmp/x": "", "pom.xml": "", "target/x": ""}, False),
        ("", {"src/main/java/build/Step.java": ""}, True),
        ("", {"build/classes/App.class": ""}, True),
        ("", {"build/app.jar": ""}, True),
        ("", {".home/gradle.properties": "a=1"}, True),
        ("includeBuild '../library'", {}, True),
        ("implementation 'org.example:library:1.+'", {}, True),
        ("version = '1.0-SNAPSHOT'", {}, False),
    ],
)
async def test_a_build_is_skipped_only_while_nothing_can_have_changed(
    backend, tmp_path, progress, monkeypatch, script, change, again
):
    monkeypatch.setenv("GRADLE_USER_HOME", str(tmp_path / ".home"))
    boot_jar(tmp_path / "made.jar")
    write(tmp_path, {"build.gradle.kts": script, "gradlew": WRAPPER, "build/asked": "", "pom.xml": ""})
    await backend(gradle=".", gradle_args=["-Pci"]).build()
    assert {"--no-daemon", "-Pci"} <= set((tmp_path / "build/asked").read_text().split())
    write(tmp_path, change)
    await backend(gradle=".", gradle_args=["-Pci"]).build()
    assert builds(progress) == 1 + again


@with_a_wrapper
async def test_the_jar_runs_on_the_projects_toolchain_also_when_the_build_is_skipped(backend, tmp_path, progress):
    boot_jar(tmp_path / "made.jar", java=99)
    told = f'{WRAPPER}; echo "mcp-layers: the Java for build/app.jar is $PWD/jdk/bin/java"'
    jdk = {"jdk/bin/java": "#!/bin/sh\necho toolchain", "jdk/release": 'JAVA_VERSION="99"'}
    write(tmp_path, {"build.gradle": "", "gradlew": told, "build/asked": "", **jdk})
    (tmp_path / "jdk/bin/java").chmod(0o755)
    assert [await says(backend(gradle=".")) for _ in range(2)] == ["toolchain"] * 2
    assert builds(progress) == 1


@with_a_wrapper
async def test_a_wrapper_without_its_jar_does_not_blame_the_server(backend, tmp_path):
    write(tmp_path, {"build.gradle": "", "gradlew": "exec java -jar gradle/wrapper/gradle-wrapper.jar"})
    with pytest.raises(Unavailable, match=r"the wrapper could not .*gradle-wrapper\.jar"):
        await backend(gradle=".").build()


async def test_a_folder_without_a_script_is_named(backend):
    with pytest.raises(BuildFailed, match=r"no build\.gradle in .*elsewhere"):
        await backend(gradle="elsewhere").build()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gradle": ".", "maven": "."}, "both `maven` and `gradle`"),
        ({"maven": ".", "gradle_args": ["-Pci"]}, "`gradle_args` without `gradle`"),
        ({"jar": "app.jar", "container": {"engine": True}}, "container.engine"),
        ({"gradle": ".", "unit": {"command": ["test"], "integration": True}}, "unit.integration"),
    ],
)
async def test_a_setting_that_would_do_nothing_is_refused(backend, settings, message):
    with pytest.raises(ValueError, match=message):
        backend(**settings)

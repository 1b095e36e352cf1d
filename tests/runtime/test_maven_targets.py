import asyncio
import os
import shutil
import sys
from zipfile import ZipFile

import pytest
from mcp_layers.runtime.backend import BuildFailed, Unavailable
from mcp_layers.runtime.pom import MavenProject
from mcp_layers.runtime.project_files import has_foreign_snapshot
from runtime.backends import (
    boot_jar,
    builds,
    core_class,
    junit_class,
    main_class,
    needs_maven,
    pom,
    refusing_port,
    says,
    small_project,
    write,
)

pytestmark = [pytest.mark.asyncio, needs_maven]

COUNTS_ITS_RUNS = 'try (var file = new java.io.FileWriter("target/runs", true)) { file.write("x"); }'


async def test_the_tests_run_once_and_targets_share_them_and_the_build(backend, tmp_path, progress):
    project = small_project(tmp_path / "my 项目", COUNTS_ITS_RUNS)
    first = backend(maven="my 项目")
    second = backend(maven="my 项目", env={"OTHER": "1"}, workspace=first.workspace)
    assert [await says(first), await says(second)] == ["hello", "hello"]
    assert not (project / "target/runs").exists()

    ran = await first.unit_tests()
    assert (ran.status, [path.name for path in ran.reports]) == (0, ["TEST-app.AppTest.xml"])
    assert await second.unit_tests() is ran
    assert ((project / "target/runs").read_text(), builds(progress)) == ("x", 1)


async def test_a_build_is_skipped_until_a_source_changes(backend, tmp_path, progress):
    small_project(tmp_path)
    first, second = backend(maven="."), backend(maven=".")
    assert await asyncio.gather(says(first), says(second)) == ["hello", "hello"]
    write(tmp_path, {"reports/result.json": "{}", "mcp-layers.toml": "", ".pytest_cache/x": ""})
    assert (await says(backend(maven=".")), builds(progress)) == ("hello", 1)

    write(tmp_path, {"src/main/java/app/App.java": main_class('"howdy"')})
    assert (await says(backend(maven=".")), builds(progress)) == ("howdy", 2)

    write(tmp_path, {"src/main/java/app/App.java": main_class("missing")})
    with pytest.raises(BuildFailed) as failure:
        await backend(maven=".").build()
    assert "App.java" in failure.value.actual
    assert "cannot find symbol (symbol: variable missing)" in failure.value.actual


async def test_the_next_jar_has_todays_sources_whatever_their_dates(backend, tmp_path):
    def sources(word):
        text = 'new String(App.class.getResourceAsStream("/word.txt").readAllBytes())'
        main = main_class(f'"{word} " + {text} + " " + (App.class.getResource("/old.txt") != null)')
        return {
            "src/main/java/app/App.java": main.replace("args)", "args) throws Exception"),
            "src/main/resources/word.txt": word,
        }

    write(small_project(tmp_path), {**sources("one"), "src/main/resources/old.txt": "", "target/notes.txt": "mine"})
    noted = (tmp_path / "target/notes.txt").stat().st_mtime_ns
    assert await says(backend(maven=".")) == "one one true"
    (tmp_path / "src/main/resources/old.txt").unlink()
    write(tmp_path, sources("two"))
    for name in sources("two"):
        os.utime(tmp_path / name, (1e9, 1e9))
    assert await says(backend(maven=".")) == "two two false"
    assert (tmp_path / "target/notes.txt").stat().st_mtime_ns == noted


@pytest.mark.skipif(sys.platform == "win32", reason="the wrapper there is mvnw.cmd")
async def test_a_jar_that_the_build_leaves_alone_is_used_only_if_that_build_made_it(backend, tmp_path, progress):
    boot_jar(tmp_path / "made.jar")
    write(tmp_path, {"pom.xml": pom("app"), "mvnw": "mkdir -p target; test -f target/app.jar || cp made.jar target/app.jar"})
    await backend(maven=".").build()
    for count, change in enumerate(["README.md", "target/classes/App.class"], 2):
        write(tmp_path, {change: "new"})
        await backend(maven=".").build()
        assert builds(progress) == count
    write(tmp_path, {"pom.xml": pom("renamed")})
    with pytest.raises(BuildFailed, match="no jar that can be run"):
        await backend(maven=".").build()


def shaded(library):
    main = "<archive><manifest><mainClass>app.App</mainClass></manifest></archive>"
    plugins = f"""<plugin><artifactId>maven-jar-plugin</artifactId><configuration>{main}</configuration></plugin>
        <plugin><artifactId>maven-shade-plugin</artifactId><executions><execution><id>default</id><configuration
        combine.self="override"/><phase>package</phase><goals><goal>shade</goal></goals></execution></executions></plugin>"""
    return pom("app", runnable=False, uses=library).replace("<plugins>", f"<plugins>{plugins}")


@pytest.mark.long
async def test_a_shaded_jar_is_the_server_and_a_module_may_be_named_reports(backend, tmp_path):
    modules = "<packaging>pom</packaging><modules><module>reports</module><module>app</module></modules>"
    files = {"pom.xml": pom("all", runnable=False, more=modules), "reports/pom.xml": pom("reports", runnable=False)}
    write(tmp_path, files | {"app/pom.xml": shaded("reports"), "app/src/main/java/app/App.java": main_class("core.Core.WORD")})
    for word in ("one", "two"):
        write(tmp_path, {name.replace("core", "reports", 1): text for name, text in core_class(word).items()})
        assert await says(backend(maven=".")) == word
    assert (tmp_path / "app/target/original-app-1.jar").exists()


@pytest.mark.parametrize(
    ("name", "text", "is_foreign"),
    [
        ("META-INF/maven/other/lib/pom.properties", "version=1.0-SNAPSHOT", True),
        ("META-INF/MANIFEST.MF", "Class-Path: lib/lib-1.0-SNAPSHOT.jar", True),
        ("META-INF/maven/other/lib/pom.properties", "version=1.0", False),
        ("META-INF/maven/small/app/pom.properties", "version=1.0-SNAPSHOT", False),
    ],
)
async def test_a_snapshot_is_seen_however_it_is_packed(tmp_path, name, text, is_foreign):
    with ZipFile(tmp_path / "app.jar", "w") as jar:
        jar.writestr(name, text)
    assert has_foreign_snapshot(tmp_path / "app.jar", ["app"]) is is_foreign


@pytest.mark.skipif(sys.platform == "win32", reason="the wrapper there is mvnw.cmd")
async def test_the_classes_of_a_deleted_kotlin_source_are_not_packaged(backend, tmp_path):
    boot_jar(tmp_path / "made.jar")
    wrapper = "mkdir -p target/classes; for f in *.kt; do touch target/classes/$f.class; done; cp made.jar target/app.jar"
    write(tmp_path, {"pom.xml": pom("app"), "mvnw": wrapper, "Apple.kt": "", "Pear.kt": ""})
    await backend(maven=".").build()
    (tmp_path / "Pear.kt").unlink()
    await backend(maven=".").build()
    assert os.listdir(tmp_path / "target/classes") == ["Apple.kt.class"]


@pytest.mark.long
async def test_a_module_is_built_with_the_modules_that_it_needs(backend, tmp_path):
    modules = "<packaging>pom</packaging><modules><module>core</module><module>app</module><module>other</module></modules>"
    files = {
        "pom.xml": pom("all", runnable=False, more=modules),
        "core/pom.xml": pom("core", runnable=False),
        "app/pom.xml": pom("app", uses="core"),
        "app/src/main/java/app/App.java": main_class("core.Core.WORD"),
        "app/src/test/java/app/AppTest.java": junit_class(),
        "other/pom.xml": pom("other"),
        "other/src/main/java/Broken.java": "does not compile",
    }
    write(tmp_path, files | core_class("one"))
    target = backend(maven=".", module="app")
    assert await says(target) == "one"
    assert [path.relative_to(tmp_path).parts[0] for path in (await target.unit_tests()).reports] == ["app"]
    write(tmp_path, core_class("two"))
    assert await says(backend(maven=".", module=":app")) == "two"
    write(tmp_path, core_class("three"))
    assert await says(backend(maven="app")) == "three"


@pytest.mark.long
async def test_without_layer_1_a_test_that_does_not_compile_is_no_obstacle(backend, tmp_path):
    small_project(tmp_path, test="does not compile")
    assert await says(backend(maven=".", with_unit_tests=False)) == "hello"
    with pytest.raises(BuildFailed) as failure:
        await backend(maven=".").build()
    assert "AppTest.java" in failure.value.actual


async def test_a_jar_that_cannot_be_run_names_the_plugin(backend, tmp_path):
    write(tmp_path, {"pom.xml": pom("app", runnable=False)})
    with pytest.raises(BuildFailed, match="no jar that can be run") as failure:
        await backend(maven=".").build()
    assert "spring-boot-maven-plugin" in failure.value.hint


@pytest.mark.skipif(sys.platform == "win32", reason="the wrapper there is mvnw.cmd")
@pytest.mark.parametrize("mode", [0o755, 0o644], ids=["executable", "not executable"])
async def test_the_wrapper_comes_before_the_installed_maven(backend, tmp_path, mode):
    write(small_project(tmp_path), {"mvnw": '#!/bin/sh\necho "the wrapper got $1"; exit 3\n'})
    (tmp_path / "mvnw").chmod(mode)
    with pytest.raises(BuildFailed) as failure:
        await backend(maven=".").build()
    assert failure.value.actual == "the wrapper got package"


async def test_a_repository_that_cannot_be_reached_does_not_blame_the_server(backend, tmp_path):
    with refusing_port() as port:
        mirror = f"<mirror><id>mine</id><mirrorOf>*</mirrorOf><url>http://127.0.0.1:{port}/</url></mirror>"
        settings = f"<settings><localRepository>{tmp_path}/empty</localRepository><mirrors>{mirror}</mirrors></settings>"
        write(small_project(tmp_path / "app"), {"../settings.xml": settings})
        with pytest.raises(Unavailable, match="could not download"):
            await backend(maven="app", maven_args=["-s", "../settings.xml"]).build()


async def test_a_jdk_that_is_too_old_does_not_blame_the_server(backend, tmp_path):
    write(small_project(tmp_path), {"pom.xml": pom("app", more="<properties><java.version>99</java.version></properties>")})
    with pytest.raises(Unavailable, match="release version 99 not supported") as missing:
        await backend(maven=".").build()
    assert "JDK 99" in missing.value.hint


async def test_a_missing_jdk_or_maven_says_what_to_install(backend, tmp_path, monkeypatch):
    small_project(tmp_path)
    monkeypatch.setenv("JAVA_HOME", os.path.dirname(os.path.dirname(os.path.realpath(shutil.which("java")))))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match="Maven was not found"):
        await backend(maven=".").build()
    monkeypatch.delenv("JAVA_HOME")
    with pytest.raises(Unavailable, match="no JDK was found") as missing:
        await backend(maven=".").build()
    assert "container = true" in missing.value.hint


async def test_a_folder_without_a_pom_is_named(backend):
    with pytest.raises(BuildFailed, match=r"no pom\.xml in .*elsewhere"):
        await backend(maven="elsewhere").build()


async def test_the_resources_of_a_parent_are_not_those_of_a_module_that_is_built_alone(tmp_path):
    write(tmp_path, {"pom.xml": "", "src/main/resources/a": "", "app/pom.xml": "", "app/src/main/resources/b": ""})
    assert list(MavenProject(tmp_path / "app", tmp_path / "reports").resource_copies()) == [tmp_path / "app/target/classes/b"]

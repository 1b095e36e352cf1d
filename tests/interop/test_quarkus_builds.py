"""The Quarkus sample in its other layouts, from `init` to a verdict."""

import shutil

import pytest
from runtime.backends import needs_gradle, needs_maven
from support.project import ROOT

SAMPLE = ROOT / "targets/interop/quarkus"
MOVED = "quarkus.http.root-path=/api\nquarkus.mcp.server.sse.root-path=tools\nquarkus.http.port=1\nquarkus.log.level=WARN\n"
# It stands in for Quarkus's own plugin: a task of the same name leaves the same files.
GRADLE = """
apply plugin: 'java'
tasks.register('quarkusBuild', Copy) {
    from('by-maven') { include 'quarkus-app/**', 'quarkus-artifact.properties' }
    into layout.buildDirectory
}
"""


def assert_found(project, *options):
    judged = project.check("-k", "tools.expected-offered or behaviour.reached", *options).target()
    judged.passes("tools.expected-offered")
    assert (judged.facts.server["url"].endswith("/api/tools"), judged.facts.server["framework"]) == (True, "Quarkus")
    return judged


def write_sample(project, layout):
    shutil.copytree(SAMPLE / "src", project.folder / "src")
    project.write("src/main/resources/application.properties", f"{MOVED}quarkus.package.jar.type={layout}")
    project.write("pom.xml", (SAMPLE / "pom.xml").read_bytes())


@needs_maven
@pytest.mark.parametrize("layout", ["fast-jar", "uber-jar"])
def test_a_maven_project_is_found_where_it_serves(project, layout):
    write_sample(project, layout)
    ran = project.run("mcp-layers", "init")
    assert "2 tools" in ran.output, ran
    [tools] = assert_found(project, "--coverage").facts.coverage.files
    assert (tools.path, len(tools.reached) > 3) == ("src/main/java/sample/Tools.java", True)


@needs_maven
@needs_gradle
def test_gradle_starts_what_its_task_for_quarkus_has_made(project):
    write_sample(project, "fast-jar")
    built = project.run("mvn", "-q", "-B", "package")
    assert built.status == 0, built
    project.write("app/build.gradle", GRADLE)
    shutil.move(project.folder / "target", project.folder / "app/by-maven")
    project.write("mcp-layers.toml", '[targets.shop]\ngradle = "app"\nignore = ["unit.*"]\ntools = ["divide", "greet"]')
    assert_found(project)

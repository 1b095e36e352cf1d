"""The Quarkus sample in its other layouts, from `init` to a verdict."""

import shutil

import pytest
from runtime.backends import needs_gradle, needs_maven
from support.project import ROOT

SAMPLE = ROOT / "targets/interop/quarkus"
MOVED = "quarkus.http.root-path=/api\nquarkus.mcp.server.sse.root-path=tools\nquarkus.http.port=1\nquarkus.log.level=WARN\n"
GRADLE = """
buildscript {
    repositories { mavenCentral() }
    dependencies { classpath 'io.quarkus:gradle-application-plugin:3.33.2' }
}
apply plugin: 'java'
apply plugin: 'io.quarkus'
repositories { mavenCentral() }
dependencies {
    implementation enforcedPlatform('io.quarkus:quarkus-bom:3.33.2')
    implementation 'io.quarkiverse.mcp:quarkus-mcp-server-http:1.10.1'
}
compileJava.options.encoding = 'UTF-8'
compileJava.options.compilerArgs << '-parameters'
"""


@pytest.mark.parametrize("layout", ["fast-jar", "uber-jar"])
@pytest.mark.parametrize("tool", [pytest.param("maven", marks=needs_maven), pytest.param("gradle", marks=needs_gradle)])
def test_a_quarkus_project_is_found_where_it_serves(project, tool, layout):
    shutil.copytree(SAMPLE / "src", project.folder / "src")
    project.write("src/main/resources/application.properties", f"{MOVED}quarkus.package.jar.type={layout}")
    project.write(*(("pom.xml", (SAMPLE / "pom.xml").read_bytes()) if tool == "maven" else ("build.gradle", GRADLE)))
    ran = project.run("mcp-layers", "init")
    assert "2 tools" in ran.output, ran
    judged = project.check("-k", "tools.expected-offered").target()
    judged.passes("tools.expected-offered")
    assert (judged.facts.server["url"].endswith("/api/tools"), judged.facts.server["framework"]) == (True, "Quarkus")

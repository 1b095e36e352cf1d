"""What is particular to a Maven project."""

import os
import re
from contextlib import suppress
from pathlib import Path

from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import Workspace
from mcp_layers.runtime.container import inside
from mcp_layers.runtime.fingerprint import Stamp, backdated, fingerprint, version_of
from mcp_layers.runtime.jar import MAVEN_IMAGE, runnable
from mcp_layers.runtime.pom import MavenProject, text_of
from mcp_layers.runtime.project import ProjectBackend, Tool

_REPOSITORY_INSIDE = "/maven-repository"
_IMAGES_MAVEN = """
if command -v mvn >/dev/null; then exec mvn "$@"; elif [ -f mvnw ]; then exec sh ./mvnw "$@"; fi
echo the image has no Maven; exit 127
"""


class MavenBackend(ProjectBackend):
    tool = Tool(
        name="Maven",
        program="mvn",
        wrappers=("mvnw", "mvnw.cmd"),
        scripts=("pom.xml",),
        options_variable="MAVEN_OPTS",
        image=MAVEN_IMAGE,
        unfit_jdk=r"No compiler is provided in this environment|requires Maven version [\d.]+"
        r"|Detected (?:JDK|Maven) [Vv]ersion.* not in the allowed range",
        no_jar_hint="Add spring-boot-maven-plugin to the POM with its repackage goal, quarkus-maven-plugin with its build goal, "
        "or maven-shade-plugin with a mainClass.",
    )
    project: MavenProject

    def __init__(self, target: Target, workspace: Workspace, *, with_unit_tests: bool) -> None:
        super().__init__(target, workspace, with_unit_tests=with_unit_tests)
        self.project, self.arguments = MavenProject(self.folder, self.reports_folder), list(target.maven_args)
        if not target.module and (larger := self.project.larger_build()):
            self.project, self.module = larger, self.folder.relative_to(larger.folder).as_posix()
            self.arguments += ["-f", Path(os.path.relpath(larger.folder / "pom.xml", self.folder)).as_posix()]
        if self.module:
            self.arguments += ["-pl", self.module, "-am"]

    async def package(self) -> Path:
        # Modules can depend on each other's test classes.
        skip = "-DskipTests" if self.with_unit_tests or "<modules>" in self.project.text else "-Dmaven.test.skip=true"
        self._drop_deleted_resources()
        self._drop_orphaned_classes()
        with backdated(self.project.outputs(), self.project.files):
            before = {jar: version_of(jar) for jar in self.project.archives(self.module)}
            log = await self.run_build(["package", "-B", skip])
            found = runnable(self.project.archives(self.module))
            written = [jar for jar in found if version_of(jar) != before.get(jar)]
        # A jar that the build left alone is the server's only if the same POMs made it. Another may be an old version's.
        kept = (jar for jar in found if self.stamp("jar").holds(fingerprint([jar], self.project.text)))
        # The shade and assembly plugins leave the bare jar beside the one that has the libraries too.
        by_size = sorted(written or kept, key=os.path.getsize)
        largest = {jar.parent: jar for jar in by_size if not jar.name.startswith("original-")}
        jar = self.the_server(sorted(largest.values()), log)
        self.stamp("jar").set(fingerprint([jar], self.project.text))
        return jar

    def _drop_deleted_resources(self) -> None:
        """Maven leaves their copies in place, and would package and test with them."""
        stamp, copies = Stamp(self.project.folder / "target", "resources"), set(self.project.resource_copies())
        for copy in {self.project.folder / name for name in (stamp.get() or "").splitlines()} - copies:
            with suppress(OSError):
                copy.unlink()
        stamp.set("\n".join(str(copy.relative_to(self.project.folder)) for copy in copies))

    def _drop_orphaned_classes(self) -> None:
        """Only Java's compiler plugin removes the classes of a source that is gone. All are about to be compiled again."""
        stamp = Stamp(self.project.folder / "target", "sources")
        sources = [str(file) for file in self.project.files if file.suffix in (".kt", ".scala", ".groovy")]
        if not set((stamp.get() or "").splitlines()) <= set(sources):
            for file in self.project.outputs():
                if file.suffix == ".class":
                    file.unlink(missing_ok=True)
        stamp.set("\n".join(sources))

    def test_goal(self) -> tuple[list[str], list[str]]:
        if self.unit.integration:
            # The second pattern makes it a fault if Failsafe runs nothing. Surefire need not have tests.
            return ["verify", "-B"], ["**/target/*-reports/TEST-*.xml", "**/target/failsafe-reports/TEST-*.xml"]
        return ["test", "-B"], ["**/target/surefire-reports/TEST-*.xml"]

    def users_settings(self) -> list[Path]:
        given = re.search(r"(?:^|\n)(?:-s|--settings)[\n=](.+)", "\n".join(self.target.maven_args))
        return [(self.folder / given[1] if given else Path.home() / ".m2" / "settings.xml").resolve()]

    def variables(self) -> list[str]:
        return sorted(set(re.findall(r"(?:\$\{|<name>)env\.(\w+)", self.project.text + text_of(*self.users_settings()))))

    def in_container(self, arguments: list[str]) -> tuple[list[str], dict[str, str], dict[Path, str]]:
        m2, (settings,) = Path.home() / ".m2", self.users_settings()
        moved = re.search(r"<localRepository>\s*([^<]+?)\s*<", text_of(settings))
        repository = Path(moved[1].replace("${user.home}", str(Path.home()))) if moved else m2 / "repository"
        # Made by us, or the engine would make them as root.
        for folder in (m2, repository):
            folder.mkdir(parents=True, exist_ok=True)
        mounts = {m2: "/tmp/.m2", repository.resolve(): _REPOSITORY_INSIDE}
        ours = [f"-Dmaven.repo.local={_REPOSITORY_INSIDE}"]
        if settings.is_file():
            mounts[settings] = inside(settings)
            ours += ["-s", inside(settings)] if settings == (m2 / "settings.xml").resolve() else []
        return ["sh", "-c", _IMAGES_MAVEN, "mvn", *ours, *arguments], {"MAVEN_CONFIG": ""}, mounts

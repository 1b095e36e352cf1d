"""What the files of a Maven project tell without running Maven."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from mcp_layers.runtime.fingerprint import files_under
from mcp_layers.runtime.project_files import ProjectFiles, has_foreign_snapshot


def text_of(xml: Path) -> str:
    """Without comments, and empty if there is no such file."""
    return re.sub(r"(?s)<!--.*?-->", "", xml.read_text("utf-8", "replace")) if xml.is_file() else ""


def artifact_of(pom: str) -> str:
    found = re.search(r"<artifactId>\s*([^<\s]+)", re.sub(r"(?s)<parent>.*?</parent>", "", pom))
    return found[1] if found else ""


def _modules_under(folder: Path, found: dict[Path, str]) -> dict[Path, str]:
    found[folder] = text_of(folder / "pom.xml")
    for name in re.findall(r"<module>\s*([^<]+?)\s*<", found[folder]):
        if (module := (folder / name).resolve()) not in found:
            _modules_under(module, found)
    return found


class MavenProject(ProjectFiles):
    output = "target"

    @cached_property
    def lineage(self) -> list[Path]:
        """The project's folder, and those above it that hold a parent POM."""
        folders = [self.folder]
        while (above := folders[-1].parent) != folders[-1] and (above / "pom.xml").is_file():
            folders.append(above)
        return folders

    def larger_build(self) -> "MavenProject | None":
        """The build that this is a module of, if it needs another module. Alone, Maven would take an old copy from its cache."""
        for root in reversed(self.lineage[1:]):
            modules = _modules_under(root, {})
            needed = re.findall(r"(?s)<dependency>.*?<artifactId>\s*([^<\s]+)", modules.pop(self.folder, ""))
            if not set(needed).isdisjoint(map(artifact_of, modules.values())):
                return MavenProject(root, self._reports)
        return None

    @property
    def modules(self) -> list[Path]:
        return list(self.poms)

    @cached_property
    def poms(self) -> dict[Path, str]:
        return {file.parent: text_of(file) for file in self.files if file.name == "pom.xml"}

    @cached_property
    def text(self) -> str:
        return "\n".join(self.poms.values())

    @property
    def java_release(self) -> int | None:
        found = re.findall(r"<(?:java\.version|maven\.compiler\.(?:release|target)|release)>\s*(\d+)", self.text)
        return max(map(int, found), default=None)

    def resource_copies(self) -> Iterator[Path]:
        """Where Maven puts each resource. A parent's are not part of this build."""
        for folder in (folder for folder in self.poms if folder.is_relative_to(self.folder)):
            for source, output in (("src/main/resources", "target/classes"), ("src/test/resources", "target/test-classes")):
                yield from (folder / output / file.relative_to(folder / source) for file in files_under(folder / source))

    def archives(self, module: str | None) -> Iterator[Path]:
        """`module` is a folder or [group]:artifact, as for Maven's -pl."""
        for folder, pom in self.poms.items():
            if not module or folder == (self.folder / module).resolve() or module.endswith(f":{artifact_of(pom)}"):
                yield from folder.glob("target/*.[jw]ar")
                yield from folder.glob("target/*/quarkus-run.jar")

    def reads_elsewhere(self, jar: Path) -> bool:
        own = re.sub(r"<relativePath>\s*\.\.(?:/|/pom\.xml)?\s*<", "", self.text)
        leads_out = re.search(r"[>/]\.\.[/<\\]|<systemPath>", own)
        return bool(leads_out) or has_foreign_snapshot(jar, map(artifact_of, self.poms.values()))

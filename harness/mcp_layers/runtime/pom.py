"""What the files of a Maven project tell without running Maven."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

from mcp_layers.discovery import FILE_NAME
from mcp_layers.runtime.fingerprint import files_under, is_installed


def text_of(xml: Path) -> str:
    """Without comments, and empty if there is no such file."""
    return re.sub(r"(?s)<!--.*?-->", "", xml.read_text("utf-8", "replace")) if xml.is_file() else ""


def variables_in(text: str) -> list[str]:
    return sorted(set(re.findall(r"(?:\$\{|<name>)env\.(\w+)", text)))


def artifact_of(pom: str) -> str:
    found = re.search(r"<artifactId>\s*([^<\s]+)", re.sub(r"(?s)<parent>.*?</parent>", "", pom))
    return found[1] if found else ""


def _modules_under(folder: Path, found: dict[Path, str]) -> dict[Path, str]:
    found[folder] = text_of(folder / "pom.xml")
    for name in re.findall(r"<module>\s*([^<]+?)\s*<", found[folder]):
        if (module := (folder / name).resolve()) not in found:
            _modules_under(module, found)
    return found


class MavenProject:
    def __init__(self, folder: Path, reports: Path) -> None:
        self.folder, self._reports = folder, reports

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

    @cached_property
    def files(self) -> list[Path]:
        """All that a build might read, not just src/: plugins read from anywhere."""
        above = (file for folder in self.lineage[1:] for file in (folder / "pom.xml", *files_under(folder / ".mvn")))
        return [file for file in (*files_under(self.folder, self._is_no_input), *above) if file.name != FILE_NAME]

    def _is_no_input(self, folder: Path) -> bool:
        if is_installed(folder) or folder == self._reports:
            return True
        by_name = folder.name == "target" or (folder.name.startswith(".") and folder.name != ".mvn")
        return by_name and folder.with_name("pom.xml").is_file()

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

    def outputs(self) -> list[Path]:
        return [file for folder in self.poms for file in files_under(folder / "target", is_installed)]

    def resource_copies(self) -> Iterator[Path]:
        """Where Maven puts each resource."""
        for folder in self.poms:
            for source, output in (("src/main/resources", "target/classes"), ("src/test/resources", "target/test-classes")):
                yield from (folder / output / file.relative_to(folder / source) for file in files_under(folder / source))

    def archives(self, module: str | None) -> Iterator[Path]:
        """`module` is a folder or [group]:artifact, as for Maven's -pl."""
        for folder, pom in self.poms.items():
            if not module or folder == (self.folder / module).resolve() or module.endswith(f":{artifact_of(pom)}"):
                yield from folder.glob("target/*.[jw]ar")

    def reads_elsewhere(self, jar: Path) -> bool:
        """Whether the jar can change while `files` do not: by a path that leads out, or by someone else's snapshot."""
        own = re.sub(r"<relativePath>\s*\.\.(?:/|/pom\.xml)?\s*<", "", self.text)
        if re.search(r"[>/]\.\.[/<\\]|<systemPath>", own):
            return True
        ours = tuple(f"{artifact_of(pom)}-" for pom in self.poms.values())
        with ZipFile(jar) as archive:
            libraries = [name.rpartition("/")[2] for name in archive.namelist() if name.endswith(".jar")]
        snapshots = [name for name in libraries if re.search(r"-SNAPSHOT|-\d{8}\.\d{6}-\d", name)]
        return any(not (name.startswith(ours) and re.sub(r"\d[^-]*-SNAPSHOT.*", "", name) in ours) for name in snapshots)

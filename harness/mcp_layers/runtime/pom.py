"""What the files of a Maven project tell without running Maven."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

from mcp_layers.runtime.fingerprint import files_under


def text_of(xml: Path) -> str:
    """Without comments, and empty if there is no such file."""
    return re.sub(r"(?s)<!--.*?-->", "", xml.read_text("utf-8", "replace")) if xml.is_file() else ""


def variables_in(text: str) -> list[str]:
    return sorted(set(re.findall(r"(?:\$\{|<name>)env\.(\w+)", text)))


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

    @cached_property
    def files(self) -> list[Path]:
        """All that a build might read, not just src/: plugins read from anywhere."""
        above = (file for folder in self.lineage[1:] for file in (folder / "pom.xml", *files_under(folder / ".mvn")))
        return [file for file in (*files_under(self.folder, self._is_no_input), *above) if file.name != "mcp-layers.toml"]

    def _is_no_input(self, folder: Path) -> bool:
        if folder.name == "node_modules" or folder == self._reports:
            return True
        by_name = folder.name == "target" or (folder.name.startswith(".") and folder.name != ".mvn")
        return (by_name and folder.with_name("pom.xml").is_file()) or (folder / "pyvenv.cfg").is_file()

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

    def archives(self, module: str | None) -> Iterator[Path]:
        """`module` is a folder or [group]:artifact, as for Maven's -pl."""
        for folder in self.poms:
            if not module or folder == (self.folder / module).resolve() or module.endswith(f":{self._artifact(folder)}"):
                yield from folder.glob("target/*.[jw]ar")

    def _artifact(self, folder: Path) -> str:
        found = re.search(r"<artifactId>\s*([^<\s]+)", re.sub(r"(?s)<parent>.*?</parent>", "", self.poms[folder]))
        return found[1] if found else ""

    def reads_elsewhere(self, jar: Path) -> bool:
        """Whether the jar can change while `files` do not: by a path that leads out, or by someone else's snapshot."""
        own = re.sub(r"<relativePath>\s*\.\.(?:/|/pom\.xml)?\s*<", "", self.text)
        if re.search(r"[>/]\.\.[/<\\]|<systemPath>", own):
            return True
        ours = tuple(f"{self._artifact(folder)}-" for folder in self.poms)
        with ZipFile(jar) as archive:
            libraries = [name.rpartition("/")[2] for name in archive.namelist() if name.endswith(".jar")]
        snapshots = [name for name in libraries if re.search(r"-SNAPSHOT|-\d{8}\.\d{6}-\d", name)]
        return any(not (name.startswith(ours) and re.sub(r"\d[^-]*-SNAPSHOT.*", "", name) in ours) for name in snapshots)

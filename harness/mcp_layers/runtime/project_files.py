"""What the files of a Maven or Gradle project tell without running either."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from zipfile import ZipFile

from mcp_layers.discovery import FILE_NAME
from mcp_layers.runtime.fingerprint import files_under, is_installed
from mcp_layers.runtime.jar import manifest

GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
GRADLE_SCRIPTS = ("build.gradle", "build.gradle.kts", *GRADLE_SETTINGS)


def has_any(folder: Path, names: Iterable[str]) -> bool:
    return any((folder / name).is_file() for name in names)


class ProjectFiles(ABC):
    output: str
    """The name of the folder that each module is built into."""

    def __init__(self, folder: Path, reports: Path) -> None:
        self.folder, self._reports = folder, reports

    @property
    def lineage(self) -> list[Path]:
        """The project's folder, and those above it that the build reads."""
        return [self.folder]

    @property
    @abstractmethod
    def modules(self) -> Iterable[Path]: ...

    @property
    @abstractmethod
    def text(self) -> str:
        """All the files that describe the build."""

    @property
    @abstractmethod
    def java_release(self) -> int | None: ...

    @abstractmethod
    def reads_elsewhere(self, jar: Path) -> bool:
        """Whether the jar can change while `files` do not: by a path that leads out, or by someone else's snapshot."""

    @cached_property
    def files(self) -> list[Path]:
        """All that a build might read, not just src/: plugins read from anywhere."""
        above = (file for folder in self.lineage[1:] for file in (folder / "pom.xml", *files_under(folder / ".mvn")))
        return [file for file in (*files_under(self.folder, self._is_no_input), *above) if file.name != FILE_NAME]

    def _is_no_input(self, folder: Path) -> bool:
        if is_installed(folder) or (folder == self._reports and not (folder / "src").is_dir()):
            return True
        if folder.name == "build":
            # A module of Gradle's needs no script of its own.
            return has_any(folder.parent, GRADLE_SCRIPTS) or (folder.with_name("src").is_dir() and (folder / "tmp").is_dir())
        if folder.name == "target":
            return has_any(folder.parent, ["pom.xml"])
        return folder.name.startswith(".") and folder.name != ".mvn" and has_any(folder.parent, ["pom.xml", *GRADLE_SCRIPTS])

    def outputs(self) -> list[Path]:
        return [file for folder in self.modules for file in files_under(folder / self.output, is_installed)]


def has_foreign_snapshot(jar: Path, own_artifacts: Iterable[str]) -> bool:
    ours = tuple(f"{name}-" for name in own_artifacts)
    with ZipFile(jar) as archive:
        names = archive.namelist()
        paths = [*names, *manifest(jar).get("Class-Path", "").split()]
        # Quarkus keeps most libraries here, each with its group before its name.
        paths += [re.sub(r"^(?:\w+\.)+(?=[A-Za-z])", "", library.name) for library in jar.parent.glob("lib/main/*.jar")]
        libraries = [path.rpartition("/")[2] for path in paths if path.endswith(".jar")]
        # Of a library that has been unpacked into the jar, this is all that tells the version.
        for name in filter(re.compile(r"META-INF/maven/.+/pom\.properties").fullmatch, names):
            versions = re.findall(r"(?m)^version=(\S+)", archive.read(name).decode("latin-1"))
            libraries += [f"{name.split('/')[-2]}-{version}" for version in versions]
    snapshots = [name for name in libraries if re.search(r"-SNAPSHOT|-\d{8}\.\d{6}-\d", name)]
    return any(re.sub(r"\d[^-]*-SNAPSHOT.*", "", name) not in ours for name in snapshots)

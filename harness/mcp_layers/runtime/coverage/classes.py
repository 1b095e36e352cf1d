"""Tells a JVM server's own classes from those of its libraries."""

import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname
from urllib.parse import unquote
from zipfile import BadZipFile, ZipFile

from mcp_layers.runtime.coverage.language import NotMeasured, OwnCode
from mcp_layers.runtime.fingerprint import files_under, is_installed
from mcp_layers.runtime.jar import manifest
from mcp_layers.runtime.job import Job

_SOURCE_SUFFIXES = (".java", ".kt", ".groovy", ".scala")
_PACKAGE = re.compile(rb"(?m)^(?:\xef\xbb\xbf)?\s*package\s+([\w.]+)")
_BOOT_CLASSES = ("BOOT-INF/classes/", "WEB-INF/classes/")
_CLASS_PATH_OPTIONS = ("-cp", "-classpath", "--class-path")


@dataclass(frozen=True)
class OwnClasses:
    classes: dict[str, bytes]
    """By names such as org/shop/Orders.class."""
    sources: dict[str, Path]
    """By names such as org/shop/Orders.java, as far as the project has them."""

    @property
    def outermost_packages(self) -> list[str]:
        packages = {dirname(name) for name in self.classes}
        return sorted(one for one in packages if not any(one.startswith(f"{other}/") for other in packages))

    def save(self, jar: Path) -> None:
        with ZipFile(jar, "w") as archive:
            for name, content in self.classes.items():
                archive.writestr(name, content)


def own_classes(job: Job, own: OwnCode) -> OwnClasses:
    """A class is the server's own if the project has sources in its package. Without any, a jar's manifest decides."""
    sources = _sources(own)
    packages = {dirname(name) for name in sources}
    places = _class_path(job)
    try:
        classes = dict(pair for place in reversed(places) for pair in _classes_in(place, packages.__contains__))
        if not classes and places and not own.is_stated:
            classes = _by_the_manifest(places[0])
    except (OSError, BadZipFile) as error:
        raise NotMeasured(f"its classes cannot be read: {error}") from None
    if not classes:
        raise NotMeasured("no class of its jar or class path has a source in the project. Name the folders in `sources`")
    return OwnClasses(classes, sources)


def _sources(own: OwnCode) -> dict[str, Path]:
    """The first root is the target's own folder. The others are searched only if it has nothing, or if they are stated."""

    def is_left_out(folder: Path) -> bool:
        is_output = folder.name in ("target", "build") and (folder.parent / "src").is_dir()
        is_for_tests = folder.parent.name == "src" and "test" in folder.name.lower()
        return is_output or is_for_tests or is_installed(folder) or folder.name.startswith(".")

    sources: dict[str, Path] = {}
    for root in own.roots:
        for path in [root] if root.is_file() else files_under(root, is_left_out):
            if path.suffix in _SOURCE_SUFFIXES and path.is_file():
                package = _PACKAGE.search(path.read_bytes())
                folder = package[1].decode().replace(".", "/") + "/" if package else ""
                sources.setdefault(folder + path.name, path)
        if sources and not own.is_stated:
            break
    return sources


def _class_path(job: Job) -> list[Path]:
    """Return the jars and folders from which a `java` command loads classes."""
    following = dict(reversed(list(zip(job.command, job.command[1:], strict=False))))
    if "-jar" in following:
        jar = job.cwd / following["-jar"]
        if jar.name == "quarkus-run.jar":
            # Quarkus loads these itself, and the classes that it has rewritten come first.
            return [jar.parent / "quarkus/transformed-bytecode.jar", *sorted(jar.parent.glob("app/*.jar"))]
        return [jar, *(jar.parent / unquote(name) for name in manifest(jar).get("Class-Path", "").split())]
    given = next((following[option] for option in _CLASS_PATH_OPTIONS if option in following), job.env.get("CLASSPATH", "."))
    places = [job.cwd / entry for entry in given.split(os.pathsep)]
    return [path for place in places for path in (sorted(place.parent.glob("*.jar")) if place.name == "*" else [place])]


def _classes_in(place: Path, is_own: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each class in a folder or a jar whose package is the server's own."""
    if place.is_dir():
        for path in place.rglob("*.class"):
            name = path.relative_to(place).as_posix()
            if is_own(dirname(name)):
                yield name, path.read_bytes()
    elif place.is_file():
        with ZipFile(place) as archive:
            yield from _classes_in_archive(archive, is_own)


def _classes_in_archive(archive: ZipFile, is_own: Callable[[str], bool]) -> Iterator[tuple[str, bytes]]:
    for entry in archive.namelist():
        name = entry.split("/", 2)[2] if entry.startswith(_BOOT_CLASSES) else entry
        if name.endswith(".class") and not name.endswith("module-info.class") and is_own(dirname(name)):
            yield name, archive.read(entry)
        elif entry.startswith(("BOOT-INF/lib/", "WEB-INF/lib/")) and entry.endswith(".jar"):
            # The project's other modules lie among its libraries.
            with ZipFile(io.BytesIO(archive.read(entry))) as inner:
                yield from _classes_in_archive(inner, is_own)


def _by_the_manifest(jar: Path) -> dict[str, bytes]:
    """Take the package of the class that starts it, and those below."""
    attributes = manifest(jar)
    main = attributes.get("Start-Class") or attributes.get("Main-Class")
    if not main:
        return {}
    home = dirname(main.replace(".", "/"))
    return dict(_classes_in(jar, lambda package: package == home or package.startswith(f"{home}/")))

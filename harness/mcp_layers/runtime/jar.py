"""A server that is a jar, run by this machine's Java or in a container."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from mcp_layers.model.settings import Target
from mcp_layers.runtime.backend import BuildFailed, Unavailable, Workspace
from mcp_layers.runtime.base import BaseBackend
from mcp_layers.runtime.container import Image, inside
from mcp_layers.runtime.fingerprint import matching
from mcp_layers.runtime.java import find_java, working_release
from mcp_layers.runtime.job import host_job, inherited
from mcp_layers.runtime.process import Process, start
from mcp_layers.runtime.spring import SpringSettings

QUICK_START = "-XX:TieredStopAtLevel=1"
"""Leaves out the optimising compiler, as `spring-boot:run` does."""

MAVEN_IMAGE = "maven:3.9-eclipse-temurin-{}"

_CLASS_FILE_OFFSET = 44


def manifest(jar: Path) -> dict[str, str]:
    with suppress(OSError, BadZipFile, KeyError), ZipFile(jar) as archive:
        text = archive.read("META-INF/MANIFEST.MF").decode("utf-8", "replace")
        return dict(re.findall(r"(?m)^([\w-]+): (.*)$", text.replace("\r\n", "\n").replace("\n ", "")))
    return {}


def runnable(jars: Iterable[Path]) -> list[Path]:
    """Spring Boot's, if there are any."""
    manifests = {jar: manifest(jar) for jar in jars}
    booting, plain = ([jar for jar in manifests if key in manifests[jar]] for key in ("Start-Class", "Main-Class"))
    return booting or plain


def default_image(java: int | None, name: str = MAVEN_IMAGE) -> str:
    return name.format(next((release for release in (17, 21, 25) if release >= (java or 21)), java))


def _java_needed(jar: Path) -> int | None:
    name = manifest(jar).get("Start-Class", "").replace(".", "/")
    with suppress(KeyError), ZipFile(jar) as archive:
        return int.from_bytes(archive.read(f"BOOT-INF/classes/{name}.class")[6:8]) - _CLASS_FILE_OFFSET
    return None


class JarBackend(BaseBackend):
    jar: Path

    def __init__(self, target: Target, workspace: Workspace) -> None:
        super().__init__(target, workspace)
        self.image: Image | None = None
        self._boots = False
        self._options: list[str] = []

    async def build(self) -> None:
        env = {**inherited(), **self.target.env}
        found = None if self.target.container else await working_release(find_java(self.cwd, env), self.cwd, env, self.workspace)
        await super().build()
        self.jar = await self.find_jar()
        needed = _java_needed(self.jar)
        if self.target.container:
            self.image = self.image or Image(self.target, self.workspace, default_image(needed))
            await self.image.fetch()
        elif needed and found and found < needed:
            raise Unavailable(f"the jar needs Java {needed}, and this is Java {found}", f"Set JAVA_HOME to a JDK {needed}.")
        self._find_endpoint()

    async def find_jar(self) -> Path:
        found = matching([self.target.jar or ""], self.workspace.folder)
        jars = runnable(found)
        if len(jars) == 1:
            return jars[0].resolve()
        if jars:
            raise BuildFailed(f"several jars match {self.target.jar}", ", ".join(jar.name for jar in jars), hint="Name one.")
        if found:
            raise BuildFailed(f"{self.target.jar} is not a jar that can be run", "it has no manifest with a Main-Class")
        raise BuildFailed(f"there is no jar at {self.target.jar}", hint="`jar` is relative to the configuration file.")

    def _find_endpoint(self) -> None:
        self._boots = "Start-Class" in manifest(self.jar)
        env = self.target.env if self.image else {**inherited(), **self.target.env}
        with ZipFile(self.jar) as archive:
            settings = SpringSettings(archive, self.cwd, env, self.target.args)
            self.transport = self.target.stated_transport or settings.transport
            if self.transport != "stdio" and not self.url:
                given = [arg.partition("=")[2] for arg in self.target.args if arg.startswith("--server.port=")]
                self.url = settings.url(self.transport, given[0] if given else "{port}")
        if settings.get("management.server.port").isdigit():
            self._options = ["-Dmanagement.server.port=0"]  # Or a second copy could not start.

    async def start(self, port: int) -> Process:
        stdio = self.transport == "stdio"
        args, env = self.fill(self.target.args, port), self.fill_values(self.target.env, port)
        options = [QUICK_START, *self._options]
        published = self.image and not self.image.on_host_network
        if published:
            args = [arg for arg in args if not arg.startswith("--server.address=")]
        if self._boots:
            # A published port arrives on the container's own interface, not on its loopback.
            options += [f"-Dserver.port={port}", f"-Dserver.address={'0.0.0.0' if published else '127.0.0.1'}"]
            options += ["-Dserver.shutdown=immediate"]  # A graceful one waits for event streams, which never end.
        if not self.image:
            env = {**inherited(), **env}
            command = [find_java(self.cwd, env), *options, "-jar", str(self.jar), *args]
            return await start(host_job(command, self.cwd, env, stdio=stdio))
        return await self.image.start(
            [*options, "-Duser.home=/tmp", "-jar", inside(self.jar), *args],
            {"LANG": "C.UTF-8", **env},
            program=["java"],
            cwd=self.cwd,
            mounts={self.cwd, self.tmp, self.jar.parent},
            ports={} if stdio else {port: port},
            stdio=stdio,
        )

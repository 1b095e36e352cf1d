"""A server that is a jar, run by this machine's Java or in a container."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from mcp_layers.model.settings import Target
from mcp_layers.runtime import quarkus, spring, steps
from mcp_layers.runtime.backend import BuildFailed, Server, Unavailable, Workspace
from mcp_layers.runtime.base import BaseBackend
from mcp_layers.runtime.container import Image, inside
from mcp_layers.runtime.endpoints import Endpoint, first_that_answers
from mcp_layers.runtime.fingerprint import matching
from mcp_layers.runtime.java import CLASS_FILE_OFFSET, find_java, working_release
from mcp_layers.runtime.job import host_job, inherited
from mcp_layers.runtime.process import Process

QUICK_START = "-XX:TieredStopAtLevel=1"
"""Leaves out the optimising compiler, as `spring-boot:run` does."""

MAVEN_IMAGE = "maven:3.9-eclipse-temurin-{}"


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
        return int.from_bytes(archive.read(f"BOOT-INF/classes/{name}.class")[6:8]) - CLASS_FILE_OFFSET
    return None


class JarBackend(BaseBackend):
    jar: Path

    def __init__(self, target: Target, workspace: Workspace) -> None:
        super().__init__(target, workspace)
        self.image: Image | None = None
        self._boots = False
        self._watching = False
        """The next start is the one that shows where the application serves."""
        self._options: list[str] = []
        self._quarkus: quarkus.Application | None = None
        self._seeks_quarkus_path = False

    async def build(self) -> None:
        env = {**inherited(), **self.target.env}
        if not self.target.container:
            await working_release(find_java(self.cwd, env), self.cwd, env, self.workspace)
        await super().build()
        self.jar = await self.find_jar()
        needed = _java_needed(self.jar)
        if self.target.container:
            self.image = self.image or Image(self.target, self.workspace, default_image(needed))
            await self.image.fetch()
        elif needed and (found := await working_release(self.java(env), self.cwd, env, self.workspace)) and found < needed:
            raise Unavailable(f"the jar needs Java {needed}, and this is Java {found}", f"Set JAVA_HOME to a JDK {needed}.")
        self._boots = "Start-Class" in manifest(self.jar)
        self._libraries = spring.libraries(self.jar)
        has_web = self._boots and self._libraries.web_server
        self.transport = self.target.stated_transport or ("http" if has_web else "stdio")
        # What is stated needs no finding out, but a management port does.
        self._watching = has_web and (self._libraries.actuator or not (self.target.url or self.transport == "stdio"))
        if manifest(self.jar).get("Main-Class") in quarkus.MAIN_CLASSES:
            self._quarkus = quarkus.Application.of(self.jar)
            self.transport = self.target.stated_transport or self._quarkus.usual_transport
            self._seeks_quarkus_path = not (self.target.url or self.transport == "stdio")
        self._use(Endpoint(self.transport, "/sse" if self.transport == "sse" else "/mcp"))

    def java(self, env: Mapping[str, str]) -> str:
        """The one that runs the jar on this machine."""
        return find_java(self.cwd, env)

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

    def _use(self, endpoint: Endpoint) -> None:
        given = [arg.partition("=")[2] for arg in self.target.args if arg.startswith("--server.port=")]
        url = f"{endpoint.scheme}://127.0.0.1:{given[0] if given else '{port}'}{endpoint.path}"
        self.transport, self.url = endpoint.transport, None if endpoint.transport == "stdio" else self.target.url or url

    async def launch(self) -> Server:
        server = await super().launch()
        if self._seeks_quarkus_path:
            await self._find_quarkus_path(server)
        if not self._watching:
            return server
        self._watching = False
        # Kept, because it goes on copying stdout to the log.
        watcher = self._watcher = spring.Watcher(server, self._libraries.servlets, self.target.stated_transport)
        port = self._port
        try:
            async with self._waiting_for(server):
                await watcher.settings_told(self.outer_port(port))
                if watcher.has_management_port and not self._options:
                    self._options = ["-Dmanagement.server.port=0"]  # Or a second copy could not start.
                    self._watching = True
                elif not self.target.url:
                    self._use(await watcher.endpoint(self.outer_port(port), self.target.headers))
        except TimeoutError:
            self._use(watcher.likeliest())
        if self.url and not self._watching:
            server.url = self.url_at(port)
            return server
        # On stdio, the banner that we asked for would be its fault, and would hide one of its own.
        await server.stop()
        return await self.launch()

    @asynccontextmanager
    async def _waiting_for(self, server: Server) -> AsyncIterator[None]:
        """Raise TimeoutError after `startup_timeout`, which the server has then used up."""
        seconds = self.target.startup_timeout
        try:
            async with asyncio.timeout(seconds), steps.reporting(server, "waiting for it to answer", self.workspace):
                yield
        except TimeoutError:
            server.waited = seconds
            raise

    async def _find_quarkus_path(self, server: Server) -> None:
        def candidates() -> list[Endpoint]:
            return quarkus.endpoints(server.log.since(), self.target.stated_transport)

        self._seeks_quarkus_path, found, port = False, None, self._port
        with suppress(TimeoutError):
            async with self._waiting_for(server):
                outer_port = self.outer_port(port)
                found = await first_that_answers(candidates, outer_port, self.target.headers, lambda: server.status is not None)
        self._use(found or candidates()[0])
        server.url = self.url_at(port)

    async def start(self, port: int) -> Process:
        self._port, stdio = port, self.transport == "stdio"
        args, env = self.fill(self.target.args, port), self.fill_values(self.target.env, port)
        options = [QUICK_START, *self._options]
        if self._watching:
            (banner := self.scratch / "banner.txt").write_text(spring.BANNER, "ascii")
            options += spring.options_to_tell(inside(banner) if self.image else banner.as_posix())
            args = [arg for arg in args if not arg.startswith(("--spring.main.banner-mode=", "--spring.banner.location="))]
        published = self.image and not self.image.on_host_network
        if published:
            args = [arg for arg in args if not arg.startswith("--server.address=")]
        # A published port arrives on the container's own interface, not on its loopback.
        address = "0.0.0.0" if published else "127.0.0.1"
        if self._quarkus:
            options += self._quarkus.options(self.transport, address, port)
        if self._boots:
            options += [f"-Dserver.port={port}", f"-Dserver.address={address}"]
            options += ["-Dserver.shutdown=immediate"]  # A graceful one waits for event streams, which never end.
        if not self.image:
            env = {**inherited(), **env}
            command = [self.java(env), *options, "-jar", str(self.jar), *args]
            return await self.start_job(host_job(command, self.cwd, env, stdio=stdio or self._watching), port)
        return await self.image.start(
            [*options, "-Duser.home=/tmp", "-jar", inside(self.jar), *args],
            {"LANG": "C.UTF-8", **env},
            program=["java"],
            cwd=self.cwd,
            mounts={self.cwd, self.tmp, self.scratch, self.jar.parent},
            ports={} if stdio else {port: port},
            stdio=stdio or self._watching,
        )

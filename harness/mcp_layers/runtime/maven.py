"""A server that is a Maven project: packaged without its tests, tested without packaging, and then run as a jar."""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from mcp_layers.model.settings import Target
from mcp_layers.runtime import reports, steps
from mcp_layers.runtime.backend import BuildFailed, Server, Unavailable, UnitRun, Workspace
from mcp_layers.runtime.container import Image, inside
from mcp_layers.runtime.fingerprint import Stamp, backdated, fingerprint, version_of
from mcp_layers.runtime.jar import QUICK_START, JarBackend, default_image, find_java, manifest, runnable
from mcp_layers.runtime.job import find_program, host_job, inherited
from mcp_layers.runtime.pom import MavenProject, text_of, variables_in
from mcp_layers.runtime.process import Process, start

_SUREFIRE = "**/target/surefire-reports/TEST-*.xml"
_REPOSITORY_INSIDE = "/maven-repository"
_NO_JDK = re.compile(
    r"JAVA_HOME (?:environment variable )?is not defined correctly|No compiler is provided in this environment"
    r"|release version \d+ not supported|invalid (?:target|source) release: \d+|Unable to locate a Java Runtime"
    r"|Detected (?:JDK|Maven) [Vv]ersion.* not in the allowed range|requires Maven version [\d.]+|the image has no Maven"
)
_IMAGES_MAVEN = """
if command -v mvn >/dev/null; then exec mvn "$@"; elif [ -f mvnw ]; then exec sh ./mvnw "$@"; fi
echo the image has no Maven; exit 127
"""


class MavenBackend(JarBackend):
    def __init__(self, target: Target, workspace: Workspace, *, with_unit_tests: bool) -> None:
        super().__init__(target, workspace)
        self.folder = (workspace.folder / (target.maven or "")).resolve()
        self.project = MavenProject(self.folder, reports=workspace.folder.resolve() / "reports")
        self._with_unit_tests = with_unit_tests
        self._module, self._arguments = target.module, list(target.maven_args)
        if not target.module and (larger := self.project.larger_build()):
            self.project, self._module = larger, self.folder.relative_to(larger.folder).as_posix()
            self._arguments += ["-f", Path(os.path.relpath(larger.folder / "pom.xml", self.folder)).as_posix()]
        if self._module:
            self._arguments += ["-pl", self._module, "-am"]

    @property
    def _key(self) -> tuple[object, ...]:
        return "maven", self.folder, *self._arguments, self.image and self.image.name, self.build_key

    async def find_jar(self) -> Path:
        if not (self.folder / "pom.xml").is_file():
            raise BuildFailed(f"there is no pom.xml in {self.folder}", hint="`maven` is relative to the configuration file.")
        if self.target.container:
            self.image = Image(self.target, self.workspace, default_image(self.project.java_release))
            await self.image.fetch()
        await self.reserve(self.project.folder)
        jar, _ = await steps.fresh(self.workspace, self._key, self._package_if_changed, lambda made: self._made(made[0]) == made)
        # A thin jar needs what lies beside it. With a copy of any other, the folder is free for the next build.
        return jar if "Class-Path" in manifest(jar) else Path(shutil.copy(jar, self.tmp))

    async def launch(self) -> Server:
        if self.jar.parent == self.tmp and not self.target.build:
            self.let_others_build()
        return await super().launch()

    def _made(self, jar: Path) -> tuple[Path, str | None]:
        """The jar, and a digest of the compiled code that it and the tests use."""
        return jar, fingerprint([jar, *(file for file in self.project.outputs() if file.suffix in (".class", ".jar"))])

    async def _package_if_changed(self) -> tuple[Path, str | None]:
        stamp, last_jar = (Stamp(self.project.folder / "target", name, self._module) for name in ("build", "jar"))
        inputs = await asyncio.to_thread(self._inputs)
        # Modules can depend on each other's test classes.
        skip = "-DskipTests" if self._with_unit_tests or "<modules>" in self.project.text else "-Dmaven.test.skip=true"
        for made in map(self._made, runnable(self.project.archives(self._module))):
            if inputs and any(stamp.holds(ascii((inputs, way, made))) for way in ("-DskipTests", skip)):
                return made
        stamp.set(None)
        self._drop_deleted_resources()
        with backdated(self.project.outputs(), self.project.files):
            before = {jar: version_of(jar) for jar in self.project.archives(self._module)}
            finished = await self._maven("building", ["package", skip], {}, self.target.build_timeout)
            steps.require_built(finished, "mvn package", self.target.build_timeout)
            found = runnable(self.project.archives(self._module))
            written = [jar for jar in found if version_of(jar) != before.get(jar)]
        # A jar that the build left alone is the server's only if the same POMs made it. Another may be an old version's.
        kept = (jar for jar in found if last_jar.holds(fingerprint([jar], self.project.text)))
        made = self._made(jar := _the_server(written or list(kept), finished.log))
        last_jar.set(fingerprint([jar], self.project.text))
        if not self.project.reads_elsewhere(jar):
            stamp.set(inputs and ascii((inputs, skip, made)))
        return made

    def _drop_deleted_resources(self) -> None:
        """Maven leaves their copies in place, and would package and test with them."""
        stamp, copies = Stamp(self.project.folder / "target", "resources"), set(self.project.resource_copies())
        for copy in {self.project.folder / name for name in (stamp.get() or "").splitlines()} - copies:
            with suppress(OSError):
                copy.unlink()
        stamp.set("\n".join(str(copy.relative_to(self.project.folder)) for copy in copies))

    def _inputs(self) -> str | None:
        settings = self._settings()
        names = ["JAVA_HOME", "MAVEN_OPTS", "MAVEN_ARGS", *variables_in(self.project.text + text_of(settings))]
        java = None if self.image else Path(find_java(self.folder, os.environ)).resolve()
        return fingerprint([*self.project.files, settings], self._key, java, [os.environ.get(name) for name in names])

    async def unit_tests(self) -> UnitRun:
        if self.unit.command or self.unit.junit:
            return await super().unit_tests()
        return await steps.once(self.workspace, (*self._key, self.unit.model_dump_json()), self._test)

    async def _test(self) -> UnitRun:
        async def run() -> steps.Finished:
            return await self._maven("unit tests", ["test"], self.unit.env, self.unit.timeout)

        ran = await reports.gather(steps.shown(["mvn", "test", *self._arguments]), [_SUREFIRE], self.project.folder, run)
        # Surefire downloads its providers only now.
        if ran.status and not ran.reports and (offline := steps.network_failure(ran.log)):
            raise offline
        return ran

    async def _maven(self, doing: str, goal: list[str], env: Mapping[str, str], seconds: float) -> steps.Finished:
        label = f"{doing}: mvn {goal[0]} in {self.folder.name}"
        self.workspace.progress(label)
        arguments, env = ["-B", *self.fill([*goal, *self._arguments], 0)], self.fill_values(env, 0)
        process = await (self._in_container(self.image, arguments, env) if self.image else self._on_host(arguments, env))
        finished = await steps.finish(process, label, seconds, self.workspace)
        if finished.status and (found := _NO_JDK.search(finished.log)):
            wanted = f"JDK {self.project.java_release or 17}"
            hint = f"Name an image with Maven and {wanted}." if self.image else f"Install {wanted}, and set JAVA_HOME to it."
            raise Unavailable(f"this JDK and Maven cannot build the project: {found[0]}", hint)
        return finished

    async def _on_host(self, arguments: list[str], added: Mapping[str, str]) -> Process:
        env = {**inherited(), **added}
        env["MAVEN_OPTS"] = f"{QUICK_START} {env.get('MAVEN_OPTS', '')}"
        if sys.platform == "linux" and env.get("LC_ALL") in ("C", "POSIX"):
            env["LC_ALL"] = "C.UTF-8"  # Or Java cannot open a path that is not ASCII.
        return await start(host_job([*self._program(env), *arguments], self.folder, env))

    def _program(self, env: Mapping[str, str]) -> list[str]:
        for wrapper in (folder / ("mvnw.cmd" if os.name == "nt" else "mvnw") for folder in self.project.lineage):
            if wrapper.is_file() and os.name != "nt" and b"\r\n" in wrapper.read_bytes()[:100]:
                raise Unavailable(f"{wrapper} has Windows line endings, so no shell can run it", "Save it with LF.")
            if wrapper.is_file():
                return [str(wrapper)] if os.access(wrapper, os.X_OK) else ["sh", str(wrapper)]
        try:
            return [find_program("mvn", self.folder, env)]
        except Unavailable:
            hint = "Install Maven, add its wrapper (mvnw), or set `container = true` to use Docker or Podman instead."
            raise Unavailable("Maven was not found: there is no mvnw in the project, and no mvn on PATH", hint) from None

    def _settings(self) -> Path:
        given = re.search(r"(?:^|\n)(?:-s|--settings)[\n=](.+)", "\n".join(self.target.maven_args))
        return (self.folder / given[1] if given else Path.home() / ".m2" / "settings.xml").resolve()

    async def _in_container(self, image: Image, arguments: list[str], added: Mapping[str, str]) -> Process:
        m2, settings = Path.home() / ".m2", self._settings()
        text = text_of(settings)
        moved = re.search(r"<localRepository>\s*([^<]+?)\s*<", text)
        repository = Path(moved[1].replace("${user.home}", str(Path.home()))) if moved else m2 / "repository"
        # Made by us, or the engine would make them as root.
        for folder in (m2, repository):
            folder.mkdir(parents=True, exist_ok=True)
        mounts = {path: inside(path) for path in (self.project.lineage[-1], self.tmp, settings) if path.exists()}
        ours = [f"-Dmaven.repo.local={_REPOSITORY_INSIDE}"]
        if settings.is_file() and settings == (m2 / "settings.xml").resolve():
            ours += ["-s", inside(settings)]
        env = {name: os.environ[name] for name in variables_in(self.project.text + text) if name in os.environ}
        env |= {"HOME": "/tmp", "JAVA_TOOL_OPTIONS": "-Duser.home=/tmp", "LANG": "C.UTF-8", "MAVEN_CONFIG": ""}
        return await image.start(
            [*ours, *arguments],
            {"MAVEN_OPTS": QUICK_START, **env, **added},
            program=["sh", "-c", _IMAGES_MAVEN, "mvn"],
            cwd=self.folder,
            mounts={**mounts, m2: "/tmp/.m2", repository.resolve(): _REPOSITORY_INSIDE},
        )


def _the_server(jars: list[Path], log: str) -> Path:
    if len(jars) == 1:
        return jars[0]
    if jars:
        names = ", ".join(f"{jar.parent.parent.name}/target/{jar.name}" for jar in jars)
        raise BuildFailed("the build made several jars that can be run", names, log, "Name the server's with `module`.")
    hint = "Add spring-boot-maven-plugin to the POM, with its repackage goal."
    raise BuildFailed("the build made no jar that can be run", "no new jar in target/ has a Main-Class", log, hint)

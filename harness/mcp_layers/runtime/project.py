"""A server that Maven or Gradle makes: packaged without its tests, tested without packaging, and then run as a jar."""

import asyncio
import json
import os
import re
import shutil
import sys
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mcp_layers.model.settings import Target
from mcp_layers.runtime import reports, steps
from mcp_layers.runtime.backend import BuildFailed, Server, Unavailable, UnitRun, Workspace
from mcp_layers.runtime.container import Image, inside
from mcp_layers.runtime.fingerprint import Stamp, fingerprint
from mcp_layers.runtime.jar import QUICK_START, JarBackend, default_image, manifest
from mcp_layers.runtime.java import find_java
from mcp_layers.runtime.job import find_program, host_job, inherited
from mcp_layers.runtime.launch import start
from mcp_layers.runtime.process import Process
from mcp_layers.runtime.project_files import ProjectFiles, has_any

_NO_JDK = (
    r"JAVA_HOME (?:environment variable )?is (?:not defined correctly|set to an invalid directory)"
    r"|release version \d+ not supported|invalid (?:target|source) release: \d+|the image has no \w+"
)


class Tool(NamedTuple):
    name: str
    program: str
    wrappers: tuple[str, str]
    """On other systems, and on Windows."""
    scripts: tuple[str, ...]
    """A project has one of these files."""
    options_variable: str
    image: str
    """With {} for the Java release."""
    unfit_jdk: str
    """A pattern for what it says when this machine's Java will not do."""
    no_jar_hint: str


class Built(NamedTuple):
    inputs: str | None
    with_tests: bool
    jar: str
    compiled: str | None
    """A digest of the jar, and of the code that it and the tests use."""


class ProjectBackend(JarBackend):
    tool: Tool
    project: ProjectFiles

    def __init__(self, target: Target, workspace: Workspace, *, with_unit_tests: bool) -> None:
        super().__init__(target, workspace)
        self.folder = (workspace.folder / (target.project or "")).resolve()
        """Where the tool runs."""
        self.reports_folder = workspace.folder.resolve() / "reports"
        self.with_unit_tests = with_unit_tests
        self.module = target.module
        self.arguments: list[str] = []
        """For every run of the tool."""

    @abstractmethod
    async def package(self) -> Path:
        """Build, and return the server's jar."""

    @abstractmethod
    def test_goal(self) -> tuple[list[str], list[str]]:
        """The arguments that run the tests, and the patterns of their XML."""

    @abstractmethod
    def users_settings(self) -> list[Path]:
        """The files outside the project that the tool reads."""

    @abstractmethod
    def variables(self) -> list[str]:
        """The names of the environment variables that the project and those files use."""

    @abstractmethod
    def in_container(self, arguments: list[str]) -> tuple[list[str], dict[str, str], dict[Path, str]]:
        """The command, and the environment and mounts that give it the user's cache and settings."""

    @property
    def _key(self) -> tuple[object, ...]:
        return self.tool.name, self.folder, self.module, *self.arguments, self.image and self.image.name, self.build_key

    def stamp(self, name: str) -> Stamp:
        """Among the outputs, so that cleaning the project forces a build."""
        return Stamp(self.project.folder / self.project.output, name, self.module)

    async def find_jar(self) -> Path:
        if not (self.folder.is_dir() and has_any(self.folder, self.tool.scripts)):
            hint = f"`{self.tool.name.lower()}` is relative to the configuration file."
            raise BuildFailed(f"there is no {self.tool.scripts[0]} in {self.folder}", hint=hint)
        await self.reserve(self.project.folder)
        if self.target.container:
            self.image = Image(self.target, self.workspace, default_image(self.project.java_release, self.tool.image))
            await self.image.fetch()
        jar = Path((await steps.fresh(self.workspace, self._key, self._build_if_changed, self._is_intact)).jar)
        # A thin jar needs what lies beside it. With a copy of any other, the folder is free for the next build.
        return jar if "Class-Path" in manifest(jar) else Path(shutil.copy(jar, self.scratch))

    async def launch(self) -> Server:
        if self.jar.parent == self.scratch and not self.target.build:
            self.let_others_build()
        return await super().launch()

    async def _build_if_changed(self) -> Built:
        inputs = await asyncio.to_thread(self._inputs)
        with suppress(ValueError, TypeError):
            last = Built(*json.loads(self.stamp("build").get() or ""))
            if inputs and last.inputs == inputs and last.with_tests >= self.with_unit_tests and self._is_intact(last):
                return last
        self.stamp("build").set(None)
        jar = await self.package()
        return self._remember(Built(None if self.project.reads_elsewhere(jar) else inputs, self.with_unit_tests, str(jar), None))

    def _inputs(self) -> str | None:
        names = ["JAVA_HOME", self.tool.options_variable, "MAVEN_ARGS", *self.variables()]
        java = None if self.image else Path(find_java(self.folder, os.environ)).resolve()
        values = [(name, os.environ.get(name)) for name in names]
        return fingerprint([*self.project.files, *self.users_settings()], self._key, java, values)

    def _compiled(self, jar: str) -> str | None:
        return fingerprint([Path(jar), *(file for file in self.project.outputs() if file.suffix in (".class", ".jar"))])

    def _is_intact(self, built: Built) -> bool:
        return built.compiled is not None and built.compiled == self._compiled(built.jar)

    def _remember(self, built: Built) -> Built:
        built = built._replace(compiled=self._compiled(built.jar))
        self.stamp("build").set(json.dumps(built))
        return built

    def the_server(self, jars: list[Path], log: str) -> Path:
        if len(jars) == 1:
            return jars[0]
        if jars:
            names = ", ".join(os.path.relpath(jar, self.project.folder) for jar in jars)
            raise BuildFailed("the build made several jars that can be run", names, log, "Name the server's with `module`.")
        actual = f"no new jar in {self.project.output}/ has a Main-Class"
        raise BuildFailed("the build made no jar that can be run", actual, log, self.tool.no_jar_hint)

    async def unit_tests(self) -> UnitRun:
        if self.unit.command or self.unit.junit:
            return await super().unit_tests()
        return await steps.once(self.workspace, (*self._key, self.unit.model_dump_json()), self._test)

    async def _test(self) -> UnitRun:
        goal, patterns = self.test_goal()

        async def run() -> steps.Finished:
            return await self.run_tool("unit tests", goal, self.unit.env, self.unit.timeout)

        ran = await reports.gather(steps.shown([self.tool.program, goal[0], *self.arguments]), patterns, self.project.folder, run)
        # What only the tests need is downloaded only now.
        if ran.status and not ran.reports and (offline := steps.network_failure(ran.log)):
            raise offline
        # The tests may have packaged or unpacked something, which is no reason to build again.
        built: Built = self.workspace.shared[self._key]
        if ran.status == 0 and built.inputs in (None, self._inputs()):
            self.workspace.shared[self._key] = self._remember(built)
        return ran

    async def run_build(self, goal: list[str]) -> str:
        """Return the log, or raise BuildFailed."""
        finished = await self.run_tool("building", goal, {}, self.target.build_timeout)
        steps.require_built(finished, f"{self.tool.program} {goal[0]}", self.target.build_timeout)
        return finished.log

    async def run_tool(self, doing: str, goal: list[str], env: Mapping[str, str], seconds: float) -> steps.Finished:
        label = f"{doing}: {self.tool.program} {goal[0]} in {self.folder.name}"
        self.workspace.progress(label)
        arguments, env = self.fill([*goal, *self.arguments], 0), self.fill_values(env, 0)
        process = await (self._start_in(self.image, arguments, env) if self.image else self._start_here(arguments, env))
        finished = await steps.finish(process, label, seconds, self.workspace)
        if finished.status and (found := re.search(f"{_NO_JDK}|{self.tool.unfit_jdk}", finished.log)):
            name, wanted = self.tool.name, f"JDK {self.project.java_release or 17}"
            hint = f"Name an image with {name} and {wanted}." if self.image else f"Install {wanted}, and set JAVA_HOME to it."
            raise Unavailable(f"this JDK and {name} cannot build the project: {found[0]}", hint, finished.log)
        return finished

    async def _start_here(self, arguments: list[str], added: Mapping[str, str]) -> Process:
        env, options = {**inherited(), **added}, self.tool.options_variable
        env[options] = f"{QUICK_START} {env.get(options, '')}"
        if sys.platform == "linux" and env.get("LC_ALL") in ("C", "POSIX"):
            env["LC_ALL"] = "C.UTF-8"  # Or Java cannot open a path that is not ASCII.
        return await start(host_job([*self._program(env), *arguments], self.folder, env))

    def wrapper(self, *, windows: bool = False) -> Path | None:
        for wrapper in filter(Path.is_file, (folder / self.tool.wrappers[windows] for folder in self.project.lineage)):
            if not windows and b"\r\n" in wrapper.read_bytes()[:100]:
                raise Unavailable(f"{wrapper} has Windows line endings, so no shell can run it", "Save it with LF.")
            return wrapper
        return None

    def _program(self, env: Mapping[str, str]) -> list[str]:
        if wrapper := self.wrapper(windows=os.name == "nt"):
            return [str(wrapper)] if os.access(wrapper, os.X_OK) else ["sh", str(wrapper)]
        name, program, (script, _) = self.tool[:3]
        try:
            return [find_program(program, self.folder, env)]
        except Unavailable:
            hint = f"Install {name}, add its wrapper ({script}), or set `container = true` to use Docker or Podman instead."
            raise Unavailable(
                f"{name} was not found: there is no {script} in the project, and no {program} on PATH", hint
            ) from None

    async def _start_in(self, image: Image, arguments: list[str], added: Mapping[str, str]) -> Process:
        command, tools_env, tools_mounts = self.in_container(arguments)
        env = {name: os.environ[name] for name in self.variables() if name in os.environ}
        env |= {"HOME": "/tmp", "JAVA_TOOL_OPTIONS": "-Duser.home=/tmp", "LANG": "C.UTF-8"}
        return await image.start(
            command[1:],
            {self.tool.options_variable: QUICK_START, **env, **tools_env, **added},
            program=command[:1],
            cwd=self.folder,
            mounts={**{path: inside(path) for path in (self.project.lineage[-1], self.tmp, self.scratch)}, **tools_mounts},
            with_engine=image.settings.engine,
        )

"""What is particular to a Gradle project. Its scripts are programs, so tasks.gradle asks Gradle for the jar and the tests."""

import os
import re
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

from mcp_layers.model.settings import Target
from mcp_layers.runtime import steps
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.container import inside
from mcp_layers.runtime.fingerprint import files_under
from mcp_layers.runtime.jar import QUICK_START, runnable
from mcp_layers.runtime.project import ProjectBackend, Tool
from mcp_layers.runtime.project_files import GRADLE_SCRIPTS, GRADLE_SETTINGS, ProjectFiles, has_any, has_foreign_snapshot

_TASKS = Path(__file__).with_name("tasks.gradle")
_IMAGES_GRADLE = 'command -v gradle >/dev/null || { echo the image has no Gradle; exit 127; }; exec gradle "$@"'
_OPTIONS = [
    # A daemon that we start ends with us, and the user's own is left alone.
    "--no-daemon",
    "--console=plain",
    # Our script must run each time, and see every module. As properties, these suit every version of Gradle.
    "-Dorg.gradle.configuration-cache=false",
    "-Dorg.gradle.configureondemand=false",
]
_WRAPPER_FAILED = re.compile(
    r"(?m)^Error: .*(?:gradle-wrapper\.jar|GradleWrapperMain)$|^Exception in .*(?=(?:\n\t.*)*gradle\.wrapper)"
)
_NO_PLUGIN = re.compile(r"could not resolve plugin artifact '(.+)'")


def _text_of(files: list[Path]) -> str:
    scripts = [file for file in files if file.name.endswith((".gradle", ".gradle.kts", ".versions.toml", "gradle.properties"))]
    return "\n".join(file.read_text("utf-8", "replace") for file in scripts if file.is_file())


class GradleProject(ProjectFiles):
    output = "build"

    @cached_property
    def modules(self) -> set[Path]:
        with_sources = {above.parent for file in self.files for above in file.parents if above.name == "src"}
        return {self.folder, *(folder for folder in with_sources if folder.is_relative_to(self.folder))}

    @cached_property
    def text(self) -> str:
        return _text_of(self.files)

    @property
    def java_release(self) -> int | None:
        found = re.findall(r"(?:JavaLanguageVersion\.of\(|jvmToolchain\(|VERSION_|Compatibility\W+)(\d\d)", self.text)
        return max(map(int, found), default=None)

    def reads_elsewhere(self, jar: Path) -> bool:
        leads_out = r"""['"/]\.\.['"/]|includeFlat|includeBuild\W+/|mavenLocal"""
        moving_version = r"""['"][\w.-]+:[\w.-]+:[^'"\s]*(?:\+|-SNAPSHOT|latest\.\w+)['"]"""
        ours = [module.name for module in self.modules]
        return bool(re.search(f"{leads_out}|{moving_version}", self.text)) or has_foreign_snapshot(jar, ours)


class GradleBackend(ProjectBackend):
    tool = Tool(
        name="Gradle",
        program="gradle",
        wrappers=("gradlew", "gradlew.bat"),
        scripts=GRADLE_SCRIPTS,
        options_variable="GRADLE_OPTS",
        image="gradle:jdk{}",
        unfit_jdk=r"Cannot find a Java installation on your machine.*?(?=\. |\n)|No matching toolchains found.*"
        r"|Unsupported class file major version \d+|requires (?:at least )?JVM (?:runtime version )?\d+"
        r"|does not provide the required capabilities: \[JAVA_COMPILER\]",
        no_jar_hint="Apply Spring Boot's plugin, Quarkus's or `application`, or give a jar a Main-Class.",
    )

    def __init__(self, target: Target, workspace: Workspace, *, with_unit_tests: bool) -> None:
        super().__init__(target, workspace, with_unit_tests=with_unit_tests)
        named = self.folder
        # As Gradle does, we take the nearest settings above a module's folder.
        self.folder = next(
            (folder for folder in (named, *named.parents) if named.is_dir() and has_any(folder, GRADLE_SETTINGS)), named
        )
        if not (self.module or "").startswith(":") and (self.module or named != self.folder):
            self.module = Path(os.path.relpath(named / (self.module or ""), self.folder)).as_posix()
        self.project, self.arguments = GradleProject(self.folder, self.reports_folder), list(target.gradle_args)
        self._home = Path(os.environ.get("GRADLE_USER_HOME") or Path.home() / ".gradle").resolve()

    async def package(self) -> Path:
        log = await self.run_build([":mcpLayersJar", *[":mcpLayersTestClasses"] * self.with_unit_tests])
        # Gradle goes by content, so a jar that it calls up to date is.
        jars = (self.folder / name for name in re.findall(r"(?m)^mcp-layers: the jar is (.+)$", log))
        jar = self.the_server(runnable(jars), log)
        javas = {self.folder / name: java for name, java in re.findall(r"(?m)^mcp-layers: the Java for (.+) is (.+)$", log)}
        self.stamp("java").set(javas.get(jar))
        return jar

    def java(self, env: Mapping[str, str]) -> str:
        """The project's toolchain, as for `gradle run`, unless the target names its own."""
        toolchain = None if "JAVA_HOME" in self.target.env else self.stamp("java").get()
        return toolchain if toolchain and os.path.isfile(toolchain) else super().java(env)

    def test_goal(self) -> tuple[list[str], list[str]]:
        return [":mcpLayersAllTests" if self.unit.integration else ":mcpLayersTest", "--continue"], [
            "**/test-results/*/TEST-*.xml"
        ]

    async def run_tool(self, doing: str, goal: list[str], env: Mapping[str, str], seconds: float) -> steps.Finished:
        script = Path(shutil.copy(_TASKS, self.scratch))
        options = [*_OPTIONS, "--init-script", inside(script) if self.image else str(script)]
        options += [f"-PmcpLayersModule={self.module}"] if self.module else []
        if "org.gradle.jvmargs" not in self.project.text + _text_of(self.users_settings()) + os.environ.get("GRADLE_OPTS", ""):
            options.append(f"-Dorg.gradle.jvmargs={QUICK_START}")
        finished = await super().run_tool(doing, [*goal, *options], env, seconds)
        if finished.status and (found := _WRAPPER_FAILED.search(finished.log)):
            hint = "Check the network and gradle/wrapper. Without gradlew in the project, the gradle on PATH is used."
            raise Unavailable(f"the wrapper could not fetch or start Gradle: {found[0]}", hint, finished.log)
        if finished.status and (found := _NO_PLUGIN.search(finished.log)):
            hint = "Gradle says the same when it cannot reach the repository and when the plugin's id or version is wrong."
            raise Unavailable(f"the build could not download the plugin {found[1]}", hint, finished.log)
        return finished

    def users_settings(self) -> list[Path]:
        names = ("gradle.properties", "init.gradle", "init.gradle.kts")
        return [*(self._home / name for name in names), *files_under(self._home / "init.d")]

    def variables(self) -> list[str]:
        text = self.project.text + _text_of(self.users_settings())
        used = re.findall(r"(?:getenv|environmentVariable|System\.env)\W{1,4}(\w+)", text)
        return sorted({*used, *(name for name in os.environ if name.startswith("ORG_GRADLE_PROJECT_"))})

    def in_container(self, arguments: list[str]) -> tuple[list[str], dict[str, str], dict[Path, str]]:
        self._home.mkdir(parents=True, exist_ok=True)  # Or the engine would make it as root.
        # The wrapper comes first here too, since a script seldom suits another version of Gradle.
        program = ["sh", inside(wrapper)] if (wrapper := self.wrapper()) else ["sh", "-c", _IMAGES_GRADLE, "gradle"]
        return [*program, *arguments], {"GRADLE_USER_HOME": inside(self._home)}, {self._home: inside(self._home)}

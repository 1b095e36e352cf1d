"""Maven and Gradle projects."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from mcp_layers.cli.init.draft import Draft
from mcp_layers.cli.init.sources import files_in, read
from mcp_layers.runtime.pom import artifact_of, text_of

_MCP = re.compile(r"(?i)mcp[.-]server|modelcontextprotocol")
_RUNNABLE_POM = re.compile(r"spring-boot-maven-plugin|quarkus-maven-plugin|maven-shade-plugin|maven-assembly-plugin")
_RUNNABLE_SCRIPT = re.compile(
    r"""(?im)^(?!.*apply\W+false).*(?:(?:\bid|plugin|alias)\b.*(?:spring\w*\W?boot|quarkus|shadow|['"]application['"])|mainClass|Main-Class)"""
)


def drafts(folder: Path) -> Iterator[Draft]:
    return _maven(folder) if (folder / "pom.xml").is_file() else _gradle(folder)


def _maven(folder: Path) -> Iterator[Draft]:
    poms = {file.parent: text_of(file) for file in files_in(folder, "pom.xml")}
    modules = {module: pom for module, pom in poms.items() if "<packaging>pom<" not in pom}
    if "<modules>" not in poms[folder]:
        modules = {folder: poms[folder]}
    for module in _servers(modules, _RUNNABLE_POM):
        yield _draft(artifact_of(poms[module]), folder, module, modules, ("maven", "mvn", "mvnw"))


def _gradle(folder: Path) -> Iterator[Draft]:
    if not any(file.is_file() for file in folder.glob("*.gradle*")):
        return
    scripts = {file.parent: read(file) for file in files_in(folder, "build.gradle", "build.gradle.kts")}
    # These build the build, and a script with no sources beside it only configures the others.
    scripts = {module: script for module, script in scripts.items() if module.name not in ("buildSrc", "build-logic")}
    modules = {module: script for module, script in scripts.items() if (module / "src").is_dir()} or scripts
    for module in _servers(modules, _RUNNABLE_SCRIPT) or list(modules)[:1]:
        yield _draft(module.name, folder, module, modules, ("gradle", "gradle", "gradlew"))


def _servers(modules: dict[Path, str], runs: re.Pattern[str]) -> list[Path]:
    serving = [module for module, script in modules.items() if _MCP.search(script)]
    runnable = [module for module, script in modules.items() if runs.search(script)]
    return [module for module in serving if module in runnable] or runnable or serving


def _draft(name: str, folder: Path, module: Path, modules: Iterable[Path], tool: tuple[str, str, str]) -> Draft:
    key, program, wrapper = tool
    has_java = os.environ.get("JAVA_HOME") or shutil.which("java")
    has_tool = shutil.which(program) or (folder / wrapper).is_file()
    container = not (has_java and has_tool) and bool(shutil.which("docker") or shutil.which("podman"))
    draft = Draft(name, {key: ".", "container": container or None})
    if module != folder:
        draft.settings["module"] = module.relative_to(folder).as_posix()
    if not any(re.search(r"Test|Spec", file.name) for one in modules for file in (one / "src/test").rglob("*.*")):
        draft.settings["ignore"] = ["unit.*"]
        draft.notes.append("There are no tests in src/test. Remove `ignore` when there are, and they become layer 1.")
    return draft

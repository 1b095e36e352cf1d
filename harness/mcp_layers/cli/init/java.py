"""Maven and Gradle projects."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcp_layers.cli.init.draft import Draft
from mcp_layers.cli.init.sources import files_in, read
from mcp_layers.runtime.pom import artifact_of, text_of

_MCP = re.compile(r"(?i)mcp[.-]server|modelcontextprotocol")
_RUNNABLE = re.compile(r"spring-boot-maven-plugin|maven-shade-plugin|maven-assembly-plugin")


def drafts(folder: Path) -> Iterator[Draft]:
    return _maven(folder) if (folder / "pom.xml").is_file() else _gradle(folder)


def _has_tests(module: Path) -> bool:
    return any(re.search(r"Test|Spec", file.name) for file in (module / "src/test").rglob("*.*"))


def _maven(folder: Path) -> Iterator[Draft]:
    poms = {file.parent: text_of(file) for file in files_in(folder, "pom.xml")}
    modules = [module for module, pom in poms.items() if "<packaging>pom<" not in pom]
    if "<modules>" not in poms[folder]:
        modules = [folder]
    serving = [module for module in modules if _MCP.search(poms[module])]
    runnable = [module for module in modules if _RUNNABLE.search(poms[module])]
    has_java = os.environ.get("JAVA_HOME") or shutil.which("java")
    has_maven = shutil.which("mvn") or (folder / "mvnw").is_file()
    container = not (has_java and has_maven) and bool(shutil.which("docker") or shutil.which("podman"))
    for module in [module for module in serving if module in runnable] or runnable or serving:
        settings: dict[str, Any] = {"maven": ".", "container": container or None}
        if module != folder:
            settings["module"] = module.relative_to(folder).as_posix()
        draft = Draft(artifact_of(poms[module]), settings)
        if not any(map(_has_tests, modules)):
            settings["ignore"] = ["unit.*"]
            draft.notes.append("There are no tests in src/test. Remove `ignore` when there are, and they become layer 1.")
        yield draft


def _gradle(folder: Path) -> Iterator[Draft]:
    if not any(folder.glob("*.gradle*")):
        return
    scripts = {file.parent: read(file) for file in files_in(folder, "build.gradle", "build.gradle.kts")}
    wrapper = folder / "gradlew"
    gradle = (["./gradlew"] if os.access(wrapper, os.X_OK) else ["sh", "gradlew"]) if wrapper.is_file() else ["gradle"]
    for module in [module for module, script in scripts.items() if _MCP.search(script)] or {folder} & scripts.keys():
        parts = module.relative_to(folder).parts
        path, prefix = "".join(f"{part}/" for part in parts), "".join(f"{part}:" for part in parts)
        task = "shadowJar" if "shadow" in scripts[module] else "bootJar" if re.search(r"spring.*boot", scripts[module]) else "jar"
        jar = "*-all.jar" if task == "shadowJar" else "*.jar"
        # Without cleanTest, Gradle skips tests that are up to date.
        unit = {"command": [*gradle, f"{prefix}cleanTest", f"{prefix}test"], "junit": f"{path}build/test-results/test/*.xml"}
        settings = {"build": [*gradle, prefix + task], "jar": f"{path}build/libs/{jar}"}
        yield Draft(module.name, settings, unit if _has_tests(module) else None)

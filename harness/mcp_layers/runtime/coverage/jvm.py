"""The JVM: JaCoCo's agent watches the server's own classes, and its command line turns that into lines."""

import asyncio
import os
import uuid
from dataclasses import replace
from pathlib import Path

from defusedxml import ElementTree

from mcp_layers.runtime import steps, tools
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.coverage.classes import OwnClasses, own_classes
from mcp_layers.runtime.coverage.language import Language, Lines, NotMeasured, OwnCode
from mcp_layers.runtime.jar import QUICK_START
from mcp_layers.runtime.job import Job, host_job, inherited
from mcp_layers.runtime.log import telling_line

_VERSION = "0.8.16"
_AGENT, _REPORTER = "org.jacoco.agent-runtime.jar", "org.jacoco.cli-nodeps.jar"
_FETCH = ["-B", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy", "-Dmdep.stripVersion", "-DoutputDirectory=."]
_SECONDS = 300


class Jvm(Language):
    def __init__(self, own: OwnCode, workspace: Workspace) -> None:
        super().__init__(own)
        self._workspace = workspace
        self._classes: OwnClasses | None = None

    async def change(self, job: Job, folder: Path) -> Job:
        java, *arguments = job.command
        if Path(java).stem != "java":
            return job
        self._java, self._jacoco = java, await self._installed()
        self._classes = self._classes or await asyncio.to_thread(own_classes, job, self.own)
        # Watching the libraries too would slow a start by half.
        includes = ":".join(f"{package.replace('/', '.')}.*" if package else "*" for package in self._classes.outermost_packages)
        options = f"destfile={folder / f'{uuid.uuid4().hex}.exec'},includes={includes}"
        return replace(job, command=[java, f"-javaagent:{self._jacoco / _AGENT}={options}", *arguments])

    async def _installed(self) -> Path:
        wrappers = [root / ("mvnw.cmd" if os.name == "nt" else "mvnw") for root in self.own.roots]
        maven = next((str(wrapper) for wrapper in wrappers if os.access(wrapper, os.X_OK)), "mvn")

        async def install(draft: Path) -> None:
            for artifact in (f"org.jacoco.agent:{_VERSION}:jar:runtime", f"org.jacoco.cli:{_VERSION}:jar:nodeps"):
                job = host_job([maven, *_FETCH, f"-Dartifact=org.jacoco:{artifact}"], draft, inherited())
                finished = await steps.run(job, "installing JaCoCo", _SECONDS, self._workspace)
                if finished.status != 0:
                    raise Unavailable(telling_line(finished.log))

        try:
            return await tools.installed(f"coverage/jacoco-{_VERSION}", "JaCoCo", install, self._workspace)
        except Unavailable as lack:
            raise NotMeasured(f"Maven has to fetch JaCoCo once, and could not: {lack}") from None

    async def read(self, folder: Path) -> list[Lines]:
        records = [record.name for record in folder.glob("*.exec") if record.stat().st_size]
        if not (self._classes and records):
            return []
        self._classes.save(folder / "own.jar")
        command = [self._java, QUICK_START, "-jar", str(self._jacoco / _REPORTER), "report", *records]
        job = Job([*command, "--classfiles", "own.jar", "--xml", "report.xml"], folder, inherited("JAVA_TOOL_OPTIONS"))
        finished = await steps.run(job, "counting the lines that were reached", _SECONDS, self._workspace)
        if finished.status != 0:
            raise NotMeasured(f"JaCoCo failed: {telling_line(finished.log)}")
        found = []
        for package in ElementTree.parse(folder / "report.xml").iter("package"):
            for file in package.iter("sourcefile"):
                name = "/".join(filter(None, [package.get("name"), file.get("name")]))
                instructions_run = {int(line.attrib["nr"]): int(line.attrib["ci"]) for line in file.iter("line")}
                reached = {number for number, count in instructions_run.items() if count}
                source = self._classes.sources.get(name)
                found.append(Lines(source or Path(name), set(instructions_run), reached, source=None if source else ""))
        if not any(lines.code for lines in found):
            raise NotMeasured("its classes were compiled without line numbers")
        return found

    def count_lost(self, folder: Path) -> int:
        """The agent makes its file at the start, and fills it at the end."""
        return sum(not record.stat().st_size for record in folder.glob("*.exec"))

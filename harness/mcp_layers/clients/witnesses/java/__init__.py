"""The Java SDK, on which Spring AI's client is built."""

import os
import shutil
from pathlib import Path

from mcp_layers.clients.witnesses.sdk import Release, Run, Sdk
from mcp_layers.runtime.jar import QUICK_START

_FETCH = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def _from_jdk(program: str) -> str:
    """The JDK that Maven uses."""
    return os.path.join(home, "bin", program) if (home := os.environ.get("JAVA_HOME")) else program


class Java(Sdk):
    title = "Java SDK"
    pinned = ("1.1.5", "2.2.0")
    program = Path(__file__).with_name("Witness.java")
    needs = "a JDK (17 or newer) and Maven"

    async def install(self, release: Release, folder: Path, project: Path, run: Run) -> None:
        shutil.copy(self.program.with_name("pom.xml"), folder)
        await run(["mvn", "-B", _FETCH, f"-Dsdk.version={release.version}", "-DoutputDirectory=lib"])
        await run([_from_jdk("javac"), "--release", "17", "-proc:none", "-nowarn", "-cp", "lib/*", self.program.name])

    def command(self, release: Release, folder: Path) -> list[str]:
        # UTF-8 is the default from Java 18 on. Before that the locale decides, for which no server is to blame.
        options = [QUICK_START, "-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        options.append("-Djdk.httpclient.allowRestrictedHeaders=host,connection")  # A target's `headers` may set these.
        return [_from_jdk("java"), *options, "-cp", f"{folder}{os.pathsep}{folder / 'lib' / '*'}", "Witness"]


SDK = Java()

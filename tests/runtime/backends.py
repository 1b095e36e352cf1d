"""What the tests of targets share: files, small Maven projects, and looking for processes and containers."""

import asyncio
import json
import os
import shutil
import socket
import textwrap
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from zipfile import ZipFile

import httpx2
import psutil
import pytest

TARGETS = Path(__file__).parents[2] / "targets"
PATIENCE = 120
"""Seconds after which a test stops waiting for something that must happen."""

needs_maven = pytest.mark.skipif(not (shutil.which("mvn") or os.environ.get("CI")), reason="needs a JDK and Maven")
needs_gradle = pytest.mark.skipif(not (shutil.which("gradle") or os.environ.get("CI")), reason="needs Gradle")
needs_node = pytest.mark.skipif(not (shutil.which("npm") or os.environ.get("CI")), reason="needs Node.js")


def needs_engine(test):
    missing = not (os.environ.get("DOCKER_HOST") and os.environ.get("MAVEN_TEST_IMAGE"))
    reason = 'needs a container engine: run eval "$(.ci/container-engine)" first'
    return pytest.mark.container(pytest.mark.skipif(missing and not os.environ.get("CI"), reason=reason)(test))


def container(network=None, **more):
    """Settings for the test image. Its network is one that publishes ports, unless another is named."""
    network = network or os.environ.get("CONTAINER_TEST_NETWORK")
    return {"image": os.environ["MAVEN_TEST_IMAGE"], **({"network": network} if network else {}), **more}


def containers_of(folder):
    import docker

    with closing(docker.from_env()) as engine:
        return engine.api.containers(all=True, filters={"label": f"mcp-layers.folder={folder}"})


def processes_with(mark):
    """The living processes that inherited TEST_MARK with this value."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == mark and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def toml(table):
    """An inline table."""
    return "{ " + ", ".join(f"{key} = {json.dumps(value)}" for key, value in table.items()) + " }"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text), "utf-8")
    return folder


def copy_sample(name, folder):
    built = shutil.ignore_patterns("target", "build", "out", "dist", "node_modules", "reports", "__pycache__", ".*")
    return Path(shutil.copytree(TARGETS / name, folder / name, ignore=built))


@contextmanager
def refusing_port():
    """A port of ours on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


async def first_line(server):
    async with asyncio.timeout(PATIENCE):
        line = await server.stdout.readline()
    assert line, server.log.since()
    return line.decode().strip()


async def initialize(server):
    """The HTTP response to a handshake, once there is one."""
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    request = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}
    async with asyncio.timeout(PATIENCE), httpx2.AsyncClient(trust_env=False, timeout=PATIENCE) as client:
        while server.status is None:
            with suppress(httpx2.TransportError):
                return await client.post(server.url, json=request, headers={"Accept": "application/json, text/event-stream"})
            await asyncio.sleep(0.2)
    pytest.fail(server.log.since())


# Spring Boot's parent fixes the plugins' versions, so these projects need nothing that the sample has not fetched.
_PARENT = (
    "<groupId>org.springframework.boot</groupId><artifactId>spring-boot-starter-parent</artifactId><version>3.5.16</version>"
)
_JUNIT = "<dependency><groupId>org.junit.jupiter</groupId><artifactId>junit-jupiter</artifactId><scope>test</scope></dependency>"
_REPACKAGE = "<plugin><groupId>org.springframework.boot</groupId><artifactId>spring-boot-maven-plugin</artifactId></plugin>"


def pom(name, *, runnable=True, uses=None, more=""):
    module = f"<dependency><groupId>small</groupId><artifactId>{uses}</artifactId><version>1</version></dependency>"
    return f"""<project><modelVersion>4.0.0</modelVersion><parent>{_PARENT}<relativePath/></parent>
        <groupId>small</groupId><artifactId>{name}</artifactId><version>1</version>{more}
        <dependencies>{_JUNIT}{module if uses else ""}</dependencies>
        <build><plugins>{_REPACKAGE if runnable else ""}</plugins></build></project>"""


def main_class(says='"hello"'):
    return f"package app; public class App {{ public static void main(String[] args) {{ System.out.println({says}); }} }}"


def junit_class(body=""):
    return f"package app; class AppTest {{ @org.junit.jupiter.api.Test void works() throws Exception {{ {body} }} }}"


def small_project(folder, test=""):
    """A Maven project whose jar prints hello."""
    sources = {"src/main/java/app/App.java": main_class(), "src/test/java/app/AppTest.java": junit_class(test)}
    return write(folder, {"pom.xml": pom("app"), **sources})


def boot_jar(path, java=17):
    with ZipFile(path, "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Main-Class: Launcher\r\nStart-Class: app.App\r\n")
        jar.writestr("BOOT-INF/classes/app/App.class", b"\xca\xfe\xba\xbe\0\0\0" + bytes([44 + java]))
    return path


GRADLE_JUNIT = """
    repositories { mavenCentral() }
    dependencies {
        testImplementation(platform("org.springframework.boot:spring-boot-dependencies:3.5.16"))
        testImplementation("org.junit.jupiter:junit-jupiter")
        testRuntimeOnly("org.junit.platform:junit-platform-launcher")
    }
"""


def core_class(word):
    return {"core/src/main/java/core/Core.java": f'package core; public class Core {{ public static String WORD = "{word}"; }}'}


def gradle_modules(folder):
    """A Gradle build whose `app` prints a word from `core`. Its third module does not compile."""
    tested = GRADLE_JUNIT + "test { useJUnitPlatform() }\n"
    files = {
        "settings.gradle": "include 'core', 'app', 'other'",
        "core/build.gradle": "plugins { id 'java' }" + tested,
        "core/src/test/java/app/AppTest.java": junit_class(),
        "app/build.gradle": "plugins { id 'application' }\napplication.mainClass = 'app.App'"
        + tested
        + "dependencies { implementation project(':core') }",
        "app/src/main/java/app/App.java": main_class("core.Core.WORD"),
        "app/src/test/java/app/AppTest.java": junit_class(),
        "other/build.gradle": "plugins { id 'java' }",
        "other/src/main/java/Broken.java": "does not compile",
    }
    return write(folder, files | core_class("one"))


def builds(progress):
    return sum(line.startswith("building: ") and "\n" not in line for line in progress)


async def says(target):
    await target.build()
    return await first_line(await target.launch())

"""A real server in the real sandbox, whose one tool runs the Python that it is given."""

import asyncio
import os
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import pytest
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.running import running
from mcp_layers.engine.target import ConfiguredTarget
from mcp_layers.model.settings import RunOptions, Target
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.sandbox.instrument import Sandbox
from mcp_layers.runtime.upstream.stand_in import StandIn

from support.project import TESTS

RUNS_PYTHON = """
tools = [tool("python", safe=False, code="string")]
def run_python(self, code):
    import os, pathlib, socket, urllib.request
    names = {"os": os, "Path": pathlib.Path, "socket": socket, "urlopen": urllib.request.urlopen}
    *statements, last = code.strip().splitlines()
    try:
        exec("\\n".join(statements), names)
        return text(eval(last, names))
    except Exception as error:
        return text(f"{type(error).__name__}: {error}", is_error=True)
"""


@cache
def _why_there_is_none():
    async def try_one():
        settings = Target(command=["true"])
        stand_in = StandIn(settings, Path.cwd())
        sandbox = Sandbox(settings, Path.cwd(), stand_in, is_copy=False)
        try:
            await sandbox.prepare()
        except Unavailable as lack:
            return str(lack)
        finally:
            await stand_in.collect(None)
            await sandbox.collect(None)
        return ""

    return asyncio.run(try_one())


@pytest.fixture
def sandbox():
    """Skips the test on a machine without one. CI has to have one."""
    if reason := _why_there_is_none():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def settings_of(project, body, **settings):
    """The keywords of a target that runs a Fake with this body in the project's folder."""
    project.server(body)
    over_http = "url" in settings
    port = ["{port}"] if over_http and "args" not in settings else []
    env = {"PYTHONPATH": str(TESTS), **settings.pop("env", {})}
    return {"command": ["{python}", "server.py", *port], "env": env, "cwd": str(project.folder), **settings}


class Inside:
    def __init__(self, run):
        self.run, self.sandbox, self.stand_in = run, run.sandbox, run.stand_in

    async def __call__(self, code):
        """Return the value of the code's last line, or its exception, as text."""
        server = Probe(self.run, self.run.sessions.spoken[0])
        return server.reply_to(await server.call("python", {"code": code})).text

    async def reset(self):
        await self.run.sessions.close_all()
        await self.run.servers.stop_all()
        await self.sandbox.reset()


@asynccontextmanager
async def inside(project, *, is_copy=False, **settings):
    body = RUNS_PYTHON + ('transport = "http"' if "url" in settings else "")
    target = Target.model_validate(settings_of(project, body, **{"sandbox": True, "allow": ["*"], **settings}))
    options, workspace = RunOptions(folder=project.folder), Workspace(project.folder)
    async with running(ConfiguredTarget("fake", target, options, workspace, only_client="raw", is_copy=is_copy)) as run:
        yield Inside(run)

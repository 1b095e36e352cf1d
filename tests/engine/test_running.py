"""The one way to get a running server, and the instruments that change its launch."""

import asyncio
from dataclasses import replace

import pytest
from mcp_layers.config import load
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.running import NotRunning, running
from mcp_layers.engine.target import ConfiguredTarget
from mcp_layers.model.settings import RunOptions
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.instrument import Instrument
from support.project import TESTS

TELLS = """
import os
tools = [{**tool("where"), "description": f"{os.environ['TZ']} {os.environ['DATA']} {os.environ['API']}"}]
"""


class Noting(Instrument):
    def __init__(self):
        self.events, self.processes = [], []

    async def prepare(self):
        self.events.append("prepare")

    def placeholders(self):
        return {"api": "http://api.test"}

    async def change(self, job, launch):
        return replace(job, env={**job.env, "TZ": "Pacific/Auckland"})

    async def started(self, process, launch):
        self.processes.append(process)

    async def collect(self, facts):
        self.events.append("collect" if all(process.status is not None for process in self.processes) else "too early")
        facts.server["zone"] = "changed"


@pytest.fixture(autouse=True)
def fakes_can_be_imported(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(TESTS))


def target_of(project, body=TELLS, settings='env = { DATA = "{tmp}", API = "{api}", TZ = "UTC" }'):
    project.server(body)
    configured = load.from_file(project.configure(settings)).settings.targets["fake"]
    return ConfiguredTarget("fake", configured, RunOptions(folder=project.folder), Workspace(project.folder), only_client="raw")


async def told_by(run):
    return (await Probe(run, run.sessions.spoken[0]).tools())["where"]["description"].split()


def test_an_instrument_changes_only_the_copy_that_it_is_given_to(project):
    target, instrument = target_of(project), Noting()

    async def both():
        async with running(target) as first, running(first.target, [instrument]) as copy:
            return await told_by(first), await told_by(copy), first.facts, copy.facts

    plain, changed, plain_facts, changed_facts = asyncio.run(both())
    assert (plain[0], plain[2], changed[0], changed[2]) == ("UTC", "{api}", "Pacific/Auckland", "http://api.test")
    assert plain[1] != changed[1]
    assert (instrument.events, len(instrument.processes)) == (["prepare", "collect"], 1)
    assert (plain_facts.server.get("zone"), changed_facts.server["zone"]) == (None, "changed")


class Lacking(Noting):
    async def prepare(self):
        raise Unavailable("there is no such zone")


@pytest.mark.parametrize(
    ("body", "settings", "kind", "check"),
    [
        ("raise SystemExit('no index')", "", Noting, "start.answers"),
        ("pass", 'build = ["{python}", "-c", "raise SystemExit(1)"]', Noting, "build.succeeds"),
        ("pass", "", Lacking, "start.possible"),
    ],
)
def test_a_server_that_does_not_come_up_names_the_step(project, body, settings, kind, check):
    target, instrument = target_of(project, body, settings), kind()

    async def start():
        async with running(target, [instrument]):
            pass

    with pytest.raises(NotRunning) as raised:
        asyncio.run(start())
    assert (raised.value.problem.check, raised.value.machine_lacks_something) == (check, kind is Lacking)
    assert instrument.events[-1] == "collect"

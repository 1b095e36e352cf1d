"""Tests that verify tools, tests with a server of their own, and failures that rest on earlier items."""

import shlex
import socket
import sys

import pytest

COUNTER = """
transport = "TRANSPORT"
tools = [tool(name, safe=False) for name in ("add", "spare", "refuse")] + [tool("count"), tool("where")]
added = []

def run_add(self):
    self.added.append(1)
    return text("added")

def run_count(self):
    return text(len(self.added))

def run_refuse(self):
    return text("no", is_error=True)

def run_where(self):
    import os
    return text(f"{os.getpid()} {os.environ.get('DATA')} {os.environ.get('BACK_END')}")
"""
HEAD = """
import pytest, pytest_asyncio

async def say(client, tool):
    return (await client.call_tool(tool, {}, raise_on_error=False)).content[0].text
"""


def counter(project, tests, settings="", port=None):
    project.server(COUNTER.replace("TRANSPORT", "http" if port else "stdio"))
    project.configure(f'args = ["{port}"]\nurl = "http://127.0.0.1:{port}/mcp"\n{settings}' if port else settings)
    project.write("test_mine.py", HEAD + tests)


def outcomes(ran):
    return [item.outcome for item in ran.target().items if item.check == "test.passes"]


def test_only_a_result_in_the_body_of_a_passing_test_verifies_its_tool(project):
    tests = """
@pytest_asyncio.fixture
async def prepared(mcp_client):
    await say(mcp_client, "spare")

async def test_passes(mcp_client, prepared):
    assert [await say(mcp_client, "add"), await say(mcp_client, "refuse")] == ["added", "no"]

@pytest.mark.xfail
async def test_fails(mcp_client):
    assert await say(mcp_client, "count") == "9"
"""
    counter(project, tests, "[gate]\nverified = 0.2")
    ran = project.check("-k", "test_mine or tools.some-offered")
    tools = ran.target().facts.tools
    assert (ran.status, tools["verified"], tools["called"]) == (0, ["add"], ["add", "refuse", "count"]), ran


FRESH = """
seen = []

async def test_before(mcp_client):
    await say(mcp_client, "add")
    seen.append((await say(mcp_client, "where")).split())

@pytest.mark.mcp_fresh
@pytest.mark.parametrize("again", [1, 2])
async def test_fresh(mcp_client, back_end, again):
    where = (await say(mcp_client, "where")).split()
    assert await say(mcp_client, "count") == "0"
    assert not set(where) & {word for earlier in seen for word in earlier}
    assert where[2] == str(back_end["BACK_END"])
    await say(mcp_client, "add")
    seen.append(where)

async def test_after(mcp_client, back_end):
    import os
    where = (await say(mcp_client, "where")).split()
    assert where[1:] == seen[0][1:] == [where[1], str(back_end["BACK_END"])]
    assert [os.path.exists(path) for one in seen for path in one[1:]] == [True] * 2 + [False] * 4
    assert await say(mcp_client, "count") == os.environ["KEPT"]
"""
BACK_END = """
import pytest

@pytest.fixture
def back_end(tmp_path):
    (tmp_path / "up").touch()
    yield {"BACK_END": tmp_path / "up"}
    (tmp_path / "up").unlink()
"""


@pytest.mark.parametrize("fixed_port", [False, True])
def test_a_fresh_test_has_its_own_process_folder_and_back_end(project, fixed_port):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1] if fixed_port else None
    counter(project, FRESH, 'fixture = "back_end"\nenv = { DATA = "{tmp}", BACK_END = "${BACK_END}" }', port)
    project.write("conftest.py", BACK_END)
    ran = project.check("-k", "test_mine", KEPT="0" if fixed_port else "1")
    assert (ran.status, outcomes(ran)) == (0, ["passed"] * 4), ran


ALONE = """
transport = {transport!r}
tools = [tool("use")]
held = None

def take(self):
    import fcntl, os, socket
    if not self.held:
        {take}
        type(self).held = self.held

def __init__(self):
    super().__init__()
    if {early}:
        self.take()

def run_use(self):
    import os
    self.take()
    return text(os.getpid())
"""
LOCK = "self.held = open('data.db', 'w'); fcntl.flock(self.held, fcntl.LOCK_EX | fcntl.LOCK_NB)"
SECOND_PORT = "self.held = socket.create_server(('127.0.0.1', int(os.environ['METRICS'])))"
TAKING_TURNS = """
import pytest
seen = []

@pytest.mark.parametrize("turn", [1, pytest.param(2, marks=pytest.mark.mcp_fresh), 3])
async def test_turn(mcp_client, turn):
    seen.append((await mcp_client.call_tool("use", {})).content[0].text)
    assert len(set(seen)) == turn
"""


@pytest.mark.parametrize(
    ("transport", "take", "early"),
    [("http", LOCK, True), ("stdio", LOCK, False), ("stdio", SECOND_PORT, True)],
    ids=["a lock", "a lock at the first call", "a second port"],
)
def test_the_shared_server_makes_way_for_a_fresh_one(project, transport, take, early):
    if sys.platform != "linux" and not early:
        pytest.skip("only Linux shows locks")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    project.server(ALONE.format(transport=transport, take=take, early=early))
    project.configure('args = ["{port}"]\nurl = "http://127.0.0.1:{port}/mcp"' if transport == "http" else "")
    project.write("test_mine.py", TAKING_TURNS)
    ran = project.check("-k", "test_mine", METRICS=str(port))
    assert (ran.status, outcomes(ran)) == (0, ["passed"] * 3), ran


def test_a_fresh_server_that_does_not_start_fails_the_setup(project):
    project.write("server.py", "import no_such_module")
    project.configure()
    project.write("test_mine.py", "import pytest\n@pytest.mark.mcp_fresh\ndef test_fresh(): pass")
    judged = project.check("-k", "test_mine").target()
    assert (judged.verdict, judged.layer, judged.cause.check) == ("failed", "setup", "start.answers")


def test_a_running_server_is_not_passed_off_as_a_fresh_one(project):
    project.write("mcp-layers.toml", '[targets.far]\nurl = "http://127.0.0.1:${PORT}/mcp"')
    project.write("test_mine.py", "import pytest\n@pytest.mark.mcp_fresh\ndef test_fresh(): pass")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ran = project.check("-k", "test_mine", PORT=str(silent.getsockname()[1]))
    [item] = [item for item in ran.target().items if item.check == "test.passes"]
    assert (item.outcome, "needs a server that we start" in item.reason) == ("deselected", True), ran


@pytest.mark.parametrize(
    ("earlier", "options", "selection"),
    [
        (1, [], "--target=fake -k 'calls.declared[add] or test_adds[fake-0] or test_is_empty[fake]'"),
        (6, ["-k", "test_mine or calls."], "--target=fake -m layer2"),
    ],
)
def test_the_rerun_line_fits_one_line_and_brings_the_state_that_a_failure_rests_on(project, earlier, options, selection):
    tests = f"""
@pytest.mark.parametrize("n", range({earlier}))
async def test_adds(mcp_client, n):
    await say(mcp_client, "add")

async def test_is_empty(mcp_client):
    assert await say(mcp_client, "count") == "0"

@pytest.mark.mcp_fresh
async def test_alone(mcp_client):
    assert await say(mcp_client, "count") == "1"
"""
    counter(project, tests, 'calls = [{ tool = "add" }, { tool = "count" }]\nsandbox = false', port="{port}")
    first, alone = project.check(*options).target().of("test.passes")
    assert len(first.rerun) <= 108
    assert selection in first.rerun and "[count]" not in first.rerun
    assert alone.rerun == "mcp-layers check 'test_mine.py::test_alone[fake]'"
    assert project.run(*shlex.split(first.rerun)).target().cause.actual == first.actual

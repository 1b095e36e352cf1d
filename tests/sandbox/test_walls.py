"""What a server in the sandbox can and cannot do. Each attempt is aimed at a file, a process or a listener of the test's own."""

import os
import select
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp_layers.model.problem import Found
from mcp_layers.runtime import sample_data
from mcp_layers.runtime.sandbox import instrument
from mcp_layers.runtime.sandbox.namespaces import Caps
from support.inside import judge
from support.sandboxed import inside, settings_of

pytestmark = [pytest.mark.usefixtures("sandbox")]
URL = "http://127.0.0.1:{port}/mcp"


def was_reached(listener):
    return bool(select.select([listener], [], [], 0)[0])


@pytest.mark.asyncio
@pytest.mark.parametrize("more", [{}, {"url": URL}], ids=["stdio", "http"])
async def test_writes_are_seen_and_do_not_last(project, tmp_path_factory, more):
    here, named = project.folder, tmp_path_factory.mktemp("a, b:c")
    for name in ("gone", "edited", "opened", "tree/old"):
        project.write(name, "mine")
    async with inside(project, env={"DATA": str(named)}, **more) as python:
        before = python.sandbox.snapshot()
        done = await python(f"""
import shutil
os.remove("gone"); Path("edited").write_text("ours"); open("opened", "r+").close(); Path({str(named)!r}, "new").touch()
shutil.rmtree("tree"); os.mkdir("tree")
Path("edited").read_text()""")
        assert done == "ours"
        after = python.sandbox.snapshot()
        changes = {here / "gone": "deleted", here / "edited": "changed", here / "tree/old": "deleted", named / "new": "created"}
        assert python.sandbox.changes(before, after) == changes
        await python('Path("edited").write_text("OURS")')
        assert python.sandbox.changes(after, python.sandbox.snapshot()) == {here / "edited": "changed"}
        assert [(here / name).read_text() for name in ("gone", "edited", "tree/old")] == ["mine"] * 3
        assert not (named / "new").exists()
        await python.reset()
        assert await python('Path("gone").read_text() + Path("edited").read_text()') == "minemine"


@pytest.mark.asyncio
async def test_the_processes_of_one_run_share_their_files(project):
    async with inside(project) as python:
        await python('Path("note").write_text("kept")')
        await python.run.sessions.close_all()
        assert await python('Path("note").read_text()') == "kept"


@pytest.mark.asyncio
async def test_nothing_outside_is_reached(project):
    with ExitStack() as stack:
        sleeper = stack.enter_context(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, stderr=-3))
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        abstract = stack.enter_context(socket.create_server(f"\0mcp-layers-{os.getpid()}", family=socket.AF_UNIX))
        async with inside(project) as python:
            # It is made after the sandbox, as when a database restarts.
            late = stack.enter_context(socket.create_server(str(project.folder / "s"), family=socket.AF_UNIX))
            assert python.sandbox.obstacles() == []
            for listener in (port, abstract, late):
                said = await python(f"socket.socket({int(listener.family)}).connect({listener.getsockname()!r})")
                assert python.sandbox.refusal_in(said) and not was_reached(listener)
            assert python.sandbox.obstacles() == [f"the sandbox refused a connection to 127.0.0.1:{port.getsockname()[1]}"]
            assert "ProcessLookupError" in await python(f"os.kill({sleeper.pid}, 9)")
            assert "CapEff:\t0000000000000000" in await python('Path("/proc/self/status").read_text()')
        assert sleeper.poll() is None


@pytest.mark.asyncio
async def test_stores_of_credentials_look_empty_unless_they_are_named(project):
    for name in (".ssh/id_ed25519", ".aws/credentials", ".netrc", "dotfiles/kube/config"):
        project.write(f"home/{name}", "private")
    (project.folder / "home/.kube").symlink_to("dotfiles/kube")
    project.write("home/.npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=private\n")
    env = {"HOME": str(project.folder / "home"), "AWS_SHARED_CREDENTIALS_FILE": "home/.aws/credentials"}
    async with inside(project, env=env) as python:
        assert (
            await python('os.listdir("home/.ssh"), os.listdir("home/dotfiles/kube"), open("home/.netrc").read()')
            == "([], [], '')"
        )
        assert await python('open("home/.npmrc").read().strip()') == "registry=https://npm.test/"
        assert await python('open("home/.aws/credentials").read()') == "private"


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("code", "cap"),
    [
        ("import subprocess, time\nkept = [subprocess.Popen(['sleep', '9']) for _ in range(30)]\ntime.sleep(9)", "20 processes"),
        ("import time\nkept = b'x' * (150 << 20)\ntime.sleep(9)", "100 MiB of memory"),
        ("Path('big').write_bytes(bytes(9 << 20))", "8 MiB or"),
    ],
    ids=["processes", "memory", "bytes"],
)
async def test_caps(project, monkeypatch, code, cap):
    monkeypatch.setattr(instrument, "Caps", lambda: Caps(tasks=20, memory=100 << 20, written=8 << 20))
    async with inside(project) as python:
        try:
            said = await python(code)
        except Found as death:
            said = death.problem.message
        assert "SIGKILL" in said or "No space left" in said
        assert cap in python.sandbox.obstacles()[0]
        await python.reset()
        assert (await python("1 + 1"), python.sandbox.obstacles()) == ("2", [])


@pytest.mark.asyncio
async def test_a_copy_with_a_fixed_port_is_not_reached_on_that_port(project):
    with socket.create_server(("127.0.0.1", 0)) as real:
        port = real.getsockname()[1]
        async with inside(project, is_copy=True, url=f"http://localhost:{port}/mcp", args=[str(port)]) as python:
            assert await python("1 + 1") == "2"
        assert not was_reached(real)


@pytest.mark.asyncio
async def test_a_planted_file_can_be_read_and_is_outside_the_servers_folder(project):
    async with inside(project) as python:
        planted = python.sandbox.plant("outside.txt", "planted")
        assert await python(f"open({str(planted)!r}).read()") == "planted" and not planted.is_relative_to(project.folder)
    assert not planted.exists()


@pytest.mark.asyncio
async def test_tmp_starts_as_a_copy(project):
    project.write("data/notes/a.txt", "first")
    async with inside(project, tmp_from="data", env={"DATA": "{tmp}"}, sandbox=False) as python:
        code = 'note = Path(os.environ["DATA"], "notes/a.txt")\nnote.read_text(), note.write_text("second")'
        assert await python(code) == "('first', 6)"
    assert (project.folder / "data/notes/a.txt").read_text() == "first"


@pytest.mark.asyncio
@pytest.mark.parametrize("way", ["{folder}/data/notes", "../data/notes", "notes"], ids=["absolute", "roundabout", "relative"])
async def test_a_link_within_tmp_from_leads_to_the_copy(project, way):
    project.write("data/notes/a.txt", "first")
    (project.folder / "data/latest").symlink_to(way.format(folder=project.folder))
    async with inside(project, tmp_from="data", env={"DATA": "{tmp}"}, sandbox=False) as python:
        await python('Path(os.environ["DATA"], "latest/a.txt").write_text("second")')
        assert (project.folder / "data/notes/a.txt").read_text() == "first"
        assert await python('Path(os.environ["DATA"], "notes/a.txt").read_text()') == "second"


@pytest.mark.asyncio
@pytest.mark.parametrize("sandbox", [False, True], ids=["outside", "in the sandbox"])
async def test_a_link_out_of_tmp_from_leads_to_a_copy_too(project, sandbox):
    for name in ("data/own.txt", "shared/a.txt", "single.txt", "further/b.txt"):
        project.write(name, "first")
    links = {"data/folder": "../shared", "data/file": project.folder / "single.txt", "data/new": project.folder / "new.txt"}
    for name, way in (links | {"shared/on": "../further", "shared/back": "../data", "data/null": os.devnull}).items():
        (project.folder / name).symlink_to(way)
    before = {path: path.read_bytes() for path in project.folder.rglob("*.txt")}
    async with inside(project, tmp_from="data", env={"DATA": "{tmp}"}, sandbox=sandbox) as python:
        for name in ("folder/a.txt", "file", "folder/on/b.txt", "folder/back/own.txt"):
            assert await python(f'Path(os.environ["DATA"], "{name}").read_text()') == "first"
            await python(f'Path(os.environ["DATA"], "{name}").write_text("second")')
        await python('[Path(os.environ["DATA"], name).write_text("second") for name in ("new", "null")]')
        assert await python('Path(os.environ["DATA"], "own.txt").read_text()') == "second"
        assert await python('Path(os.environ["DATA"], "file").resolve().is_relative_to(os.environ["DATA"])') == "False"
    assert {path: path.read_bytes() for path in project.folder.rglob("*.txt")} == before


def git(folder, *words):
    options = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "protocol.file.allow=always"]
    subprocess.run(["git", "-C", folder, *options, *words], check=True, capture_output=True)


@pytest.mark.asyncio
@pytest.mark.parametrize("data", ["tree", "main/part", "main"], ids=["worktree", "submodule", "repository of both"])
async def test_git_finds_no_way_from_the_copy_to_the_users_repository(project, data):
    for name in ("main", "library"):
        project.write(f"{name}/a.txt", "first")
        for words in (["init"], ["add", "."], ["commit", "-m", "first"]):
            git(project.folder / name, *words)
    git(project.folder / "main", "submodule", "add", "../library", "part")
    git(project.folder / "main", "worktree", "add", "../tree")

    def users_files():
        return {
            path: path.read_bytes() for top in ("main", "tree") for path in (project.folder / top).rglob("*") if path.is_file()
        }

    before = users_files()
    async with inside(project, tmp_from=data, env={"DATA": "{tmp}"}, sandbox=False) as python:
        log = await python("""
import subprocess
Path(os.environ["DATA"], "a.txt").write_text("second")
for words in ("commit -am second", "checkout -b new", "checkout -", "worktree repair", "log --format=%s"):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words.split()]
    done = subprocess.run(command, cwd=os.environ["DATA"], capture_output=True, text=True, check=True)
done.stdout""")
    assert log.split() == ["second", "first"]
    assert users_files() == before


def test_a_read_only_folder_is_copied_with_its_links_and_removed(project, tmp_path_factory):
    project.write("data/kept/a.txt", "first"), project.write("outside.txt", "first")
    (project.folder / "data/kept/link").symlink_to(project.folder / "outside.txt")
    (project.folder / "data/kept").chmod(0o555)
    tmp, linked = tmp_path_factory.mktemp("tmp"), tmp_path_factory.mktemp("linked")
    sample_data.copy(project.folder / "data", tmp, linked)
    assert (tmp / "kept/link").resolve().is_relative_to(linked)
    assert (tmp / "kept").stat().st_mode & 0o777 == 0o555
    sample_data.remove(tmp)
    assert not tmp.exists()


def test_a_link_to_too_much_is_refused(project):
    project.write("data/a.txt", "")
    with (project.folder / "large").open("wb") as large:
        large.truncate(2**29)
    (project.folder / "data/link").symlink_to("../large")
    judged = judge(None, "handshake.completes", **settings_of(project, "pass", tmp_from=str(project.folder / "data")))
    judged.fails("start.possible", "link, its links lead out to more than .* 256 MiB")


def test_a_missing_tmp_from_is_named(project):
    judge(None, "handshake.completes", **settings_of(project, "pass", tmp_from="no-data")).fails("start.possible", "no-data")


@pytest.mark.parametrize("more", [{}, {"url": URL}], ids=["stdio", "http"])
def test_a_healthy_server_has_no_finding_inside(project, more):
    judged = judge(None, **settings_of(project, 'transport = "http"' if more else "pass", sandbox=True, **more))
    assert (judged.verdict, judged.findings) == ("passed", []), judged


@pytest.mark.parametrize(
    ("script", "saying"),
    [
        ('while [ "$1" != -- ]; do [ "$1" = --chdir ] && cd "$2"; shift; done; shift; exec "$@"', "a trial write got out"),
        ("echo 'bwrap: setting up uid map: Permission denied' >&2", "setting up uid map"),
        (None, "bubblewrap is not installed"),
    ],
)
def test_a_sandbox_that_does_not_hold_is_not_used(project, monkeypatch, script, saying):
    programs = project.folder / "bin"
    programs.mkdir()
    (programs / "nsenter").symlink_to(shutil.which("nsenter"))
    if script:
        project.write("bin/bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(programs))
    judged = judge(None, "handshake.completes", **settings_of(project, "open('started', 'w')", sandbox=True))
    judged.fails("start.possible", saying)
    assert judged.verdict == "error" and not Path(project.folder, "started").exists()


def test_a_folder_with_a_mount_below_it(project):
    """As in a container with a volume. Such a folder cannot take an overlay, so it is guarded in another way."""
    project.server("""
        tools = [tool("act", safe=False)]
        def run_act(self):
            import socket
            refused = socket.socket(socket.AF_UNIX).connect_ex("socket")
            open("volume/new", "w").close()
            open("new", "w").close()
            open("kept", "a").write("!")
            try:
                open("large", "w")
            except OSError:
                return text(f"{open('kept').read()} {open('volume/kept').read()} {bool(refused)}")
    """)
    project.configure('sandbox = true\ncalls = [{ tool = "act", equals = "mine! ours True" }]')
    project.write("kept", "mine")
    project.write("large", bytes(2 << 20))
    (project.folder / "volume").mkdir()
    script = (
        "mount -t tmpfs none volume && printf ours > volume/kept && mcp-layers check -k calls.declared && ! ls volume/new new"
    )
    with socket.create_server(str(project.folder / "socket"), family=socket.AF_UNIX) as listener:
        ran = project.run("unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script)
        assert ran.status == 0 and ran.output.count("No such file") == 2 and not was_reached(listener), ran
    assert (project.folder / "kept").read_text() == "mine"


@pytest.mark.asyncio
async def test_a_refusal_in_ipv6_is_noticed(project):
    try:
        database = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no IPv6")
    with database:
        port = database.getsockname()[1]
        async with inside(project) as python:
            await python(f"socket.socket(socket.AF_INET6).connect_ex(('::1', {port}))")
            assert python.sandbox.obstacles() == [f"the sandbox refused a connection to [::1]:{port}"]


@pytest.mark.asyncio
async def test_a_store_that_looks_empty_is_not_the_servers_fault(project):
    project.write("home/.aws/credentials", "private")
    project.write("home/.docker/config.json", '{"auths": "private"}')
    async with inside(project, env={"HOME": str(project.folder / "home")}) as python:
        assert await python('__import__("json").load(open("home/.docker/config.json"))') == "{}"
        assert python.sandbox.refusal_in("Unable to locate credentials").endswith(".aws looks empty in the sandbox")


@pytest.mark.asyncio
async def test_fastmcp_asks_for_no_update(project):
    async with inside(project, timeout=120, env={"FASTMCP_HOME": "{tmp}"}) as python:
        said = await python("from fastmcp.utilities import version_check\nversion_check.check_for_newer_version()")
        assert (said, list(python.stand_in.requests)) == ("None", [])

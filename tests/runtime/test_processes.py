import asyncio
import signal
import socket
import sys
import uuid

import pytest
from mcp_layers.runtime import ports
from mcp_layers.runtime.backend import BuildFailed, Unavailable
from runtime.backends import PATIENCE, first_line, processes_with, write

pytestmark = pytest.mark.asyncio
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and a shell")


def python(code, *args):
    return ["{python}", "-c", code, *args]


async def test_placeholders_folder_and_environment_reach_the_server(backend, tmp_path, monkeypatch):
    (tmp_path / "子 folder").mkdir()
    monkeypatch.setenv("INHERITED", "yes")
    code = "import os, sys; print(ascii([os.getcwd(), os.environ['INHERITED'], os.environ['DATA'], *sys.argv[1:]]))"
    target = backend(command=python(code), args=["{other} $HOME"], cwd="子 folder", env={"DATA": "{tmp}/db"})
    tmp = target.tmp
    assert await first_line(await target.launch()) == ascii([str(tmp_path / "子 folder"), "yes", f"{tmp}/db", "{other} $HOME"])
    await target.close()
    assert not tmp.exists()


async def test_each_launch_has_a_port_of_its_own(backend):
    target = backend(command=python("import sys; print(sys.argv[1])", "{port}"), url="http://127.0.0.1:{port}/mcp")
    servers = [await target.launch(), await target.launch()]
    for server in servers:
        await server.wait()
        assert server.url == f"http://127.0.0.1:{server.log.since().strip()}/mcp"
    assert servers[0].url != servers[1].url


async def test_a_stale_process_on_a_fixed_port_is_never_tested(backend):
    with socket.create_server(("127.0.0.1", 0)) as stale:
        target = backend(command=python("pass"), url=f"http://127.0.0.1:{stale.getsockname()[1]}/mcp")
        with pytest.raises(Unavailable, match="already in use"):
            await target.launch()


async def test_two_targets_take_turns_at_one_fixed_port(backend):
    claim = ports.free_port()
    claim.release()
    settings = {"command": python("import time; time.sleep(600)"), "url": f"http://127.0.0.1:{claim.port}/mcp"}
    first = await backend(**settings).launch()
    second = asyncio.create_task(backend(**settings).launch())
    assert not (await asyncio.wait([second], timeout=0.3))[0]
    await first.stop()
    assert (await second).status is None


@pytest.mark.parametrize(
    ("settings", "message", "hint"),
    [
        ({"command": ["no-such-program"]}, "no-such-program was not found", "PATH"),
        ({"command": ["node server.js"]}, "was not found", "one word in each string"),
        ({"command": ["node lib/server.js"]}, "does not exist", "one word in each string"),
        ({"command": ["server.py"]}, "was not found", "./server.py"),
        pytest.param({"command": ["./server.py"]}, "not executable", "interpreter", marks=posix),
        ({"command": ["{python}"], "cwd": "nowhere"}, "nowhere does not exist", "relative to the configuration"),
    ],
)
async def test_what_cannot_be_run_says_why(backend, tmp_path, settings, message, hint):
    write(tmp_path, {"server.py": ""})
    with pytest.raises(Unavailable, match=message) as missing:
        await backend(**settings).launch()
    assert hint in missing.value.hint


@posix
async def test_stopping_ends_descendants_that_hide_or_ignore_the_signal(backend):
    code = """if True:
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if os.fork() == 0:
            os.setsid()
            if os.fork():
                os._exit(0)
            print("orphaned", flush=True)
        time.sleep(600)
    """
    mark = uuid.uuid4().hex
    server = await backend(command=python(code), env={"TEST_MARK": mark}).launch()
    await first_line(server)
    assert len(processes_with(mark)) >= 2
    await server.stop()
    assert (processes_with(mark), server.status) == ([], -signal.SIGKILL)


@posix
async def test_a_servers_end_is_seen_though_its_child_holds_the_pipes(backend):
    server = await backend(command=["sh", "-c", "sleep 600 & echo last words >&2; exit 3"]).launch()
    assert await asyncio.wait_for(server.wait(), PATIENCE) == 3
    assert (server.log.since(), server.children()) == ("last words\n", ["sleep 600"])


async def test_a_flood_on_the_log_blocks_nothing_and_keeps_its_end(backend):
    server = await backend(command=python("import sys; sys.stderr.write('x' * 20_000_000 + 'end'); print('alive')")).launch()
    assert await first_line(server) == "alive"
    await server.wait()
    assert server.log.since().endswith("end")
    assert len(server.log.since()) <= 1 << 20


BUILD = python("import shutil; shutil.copy('src/a.py', 'out.py'); open('builds', 'a').write('x')")


async def test_a_build_is_skipped_while_its_inputs_and_its_output_stay(backend, tmp_path):
    async def builds(**settings):
        await backend(command=["{python}", "out.py"], build=BUILD, **settings).build()
        return len((tmp_path / "builds").read_text())

    write(tmp_path, {"src/a.py": "1"})
    assert [await builds(build_inputs=["src"]), await builds(build_inputs=["src"])] == [1, 1]
    write(tmp_path, {"src/a.py": "2"})
    assert await builds(build_inputs=["src"]) == 2
    (tmp_path / "out.py").unlink()
    assert await builds(build_inputs=["src"]) == 3
    assert [await builds(build_inputs=["src", "misspelt"]), await builds(build_inputs=["src", "misspelt"])] == [4, 5]
    assert [await builds(), await builds()] == [6, 7]


async def test_a_build_that_another_has_overwritten_is_not_skipped(backend, tmp_path):
    write(tmp_path, {"src/a.py": "1"})
    for word, inputs in [("one", ["src"]), ("two", ["src/*.py"]), ("one", ["src"]), ("two", []), ("one", ["src"])]:
        build = python(f"open('out.py', 'w').write('{word}')")
        await backend(command=["{python}", "out.py"], build=build, build_inputs=inputs).build()
        assert (tmp_path / "out.py").read_text() == word


async def test_a_failed_build_stops_at_its_command_and_is_not_tried_twice(backend, tmp_path):
    commands = [python("open('tries', 'a').write('x'); import missing_module"), python("open('second', 'w')")]
    first = backend(command=["server"], build=commands)
    for target in (first, backend(command=["other"], build=commands, workspace=first.workspace)):
        with pytest.raises(BuildFailed, match="status 1") as failure:
            await target.build()
        assert failure.value.actual == "ModuleNotFoundError: No module named 'missing_module'"
    assert ((tmp_path / "tries").read_text(), (tmp_path / "second").exists()) == ("x", False)


async def test_a_build_that_hangs_is_ended(backend, monkeypatch):
    mark = uuid.uuid4().hex
    monkeypatch.setenv("TEST_MARK", mark)
    with pytest.raises(BuildFailed, match="did not finish within") as failure:
        await backend(command=["server"], build=python("import time; time.sleep(600)", mark), build_timeout=0.3).build()
    assert "build_timeout" in failure.value.hint
    assert not [process for process in processes_with(mark) if mark in process.cmdline()]

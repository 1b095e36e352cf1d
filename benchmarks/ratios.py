"""Prints the table in docs/performance.md. Arguments name rows, and without any it measures the USUAL ones."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import bare
import exploring
import witnesses
from measure import ROOT, Command, Cost, check, once, side_by_side, watching

Row = tuple[str, str, str, bool | None]
"""The work, what was measured, the goal, and whether it is met, if there is one."""

CONFORMANCE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
SAMPLES = ["--config", ROOT / "mcp-layers.toml", ROOT / "mcp-layers.toml", "--model", "scripted"]
ONE_TEST = f"""
async def test_multiplies(mcp_client):
    assert (await mcp_client.call_tool(*{bare.CALLS[0]})).data == 126
"""
UNEXPLORED = ["-k", "not (behaviour. or tools.read-only-changes-nothing)"]
"""On the samples, such a run starts no copy."""
ONE_TOOL = """
import sys
from fastmcp import FastMCP

server = FastMCP("one-tool")

@server.tool(annotations={"readOnlyHint": True})
def greet(name: str, times: int = 1) -> str:
    "Greet somebody."
    return f"Hello, {name}. " * min(times, 3)

server.run("http", show_banner=False, port=int(sys.argv[-1]))
"""
FAKE = """
import sys
from support.fake import Fake, tool
from support.hosts import main

class Server(Fake):
    tools = [*Fake.tools, *(tool(f"tool_{n}", words="string") for n in range(int(sys.argv[1]) - 2))]

main(Server)
"""


def ratio(work: str, ours: Cost, other: Cost, goal: float | None, megabytes: int = 0) -> Row:
    times = ours.seconds / other.seconds
    measured = f"{times:.2f} times ({ours.seconds:.1f} s against {other.seconds:.1f} s)"
    if goal is None:
        return work, measured, "", None
    if not megabytes:
        return work, measured, f"{goal:g} times", times <= goal
    is_met = times <= goal and ours.megabytes <= megabytes
    return work, f"{measured}, {ours.megabytes:.0f} MB", f"{goal:g} times, {megabytes} MB", is_met


@contextmanager
def running(script: Path, scratch: Path) -> Iterator[tuple[str, Command]]:
    """Give the server's address, and the official suite's run on it, which needs Node.js 22."""
    installed = ROOT / ".mcp-layers/conformance"
    subprocess.run(["npm", "install", "--silent", "--prefix", installed, CONFORMANCE], check=True)
    port = bare.free_port()
    address, quiet = f"http://127.0.0.1:{port}/mcp", subprocess.DEVNULL
    with subprocess.Popen([sys.executable, script, "--port", str(port)], stdout=quiet, stderr=quiet) as server:
        try:
            bare.await_port(port)
            yield (
                address,
                Command([installed / "node_modules/.bin/conformance", "server", "--url", address], scratch, (0, 1), "Total:"),
            )
        finally:
            server.terminate()


def copy_of_sample(scratch: Path) -> Path:
    """The FastMCP sample with its part of the configuration, as a project to edit."""
    project = shutil.copytree(bare.SAMPLE, scratch / "project")
    whole = (ROOT / "mcp-layers.toml").read_text("utf-8")
    own = whole[whole.index("[targets.python-stdio]") : whole.index("# Java")]
    (project / "mcp-layers.toml").write_text(own.replace('cwd = "targets/python"\n', ""), "utf-8")
    return project


def quick_servers(scratch: Path) -> dict[str, Path]:
    (scratch / "small").mkdir()
    (scratch / "small/server.py").write_text(ONE_TOOL)
    return {"the FastMCP sample": copy_of_sample(scratch) / "server.py", "one read-only tool": scratch / "small/server.py"}


def watch_quick(scratch: Path) -> Iterator[Row]:
    for name, script in quick_servers(scratch).items():
        with running(script, scratch) as (address, official), watching("--quick", "--url", address, saved=script) as save:
            costs = side_by_side(save, official, rounds=15)
        yield ratio(f"`--watch --quick` on {name}, from a save, against the official suite", *costs, goal=0.5)


def quick(scratch: Path) -> Iterator[Row]:
    for name, script in quick_servers(scratch).items():
        with running(script, scratch) as (address, official):
            costs = side_by_side(check("--quick", "--url", address, folder=scratch), official, rounds=15)
        yield ratio(f"`--quick` on {name}, from cold, against the official suite", *costs, goal=1, megabytes=120)


def watch(scratch: Path) -> Iterator[Row]:
    with watching("--target", "python-http", *UNEXPLORED, saved=copy_of_sample(scratch) / "server.py") as save:
        costs = side_by_side(save, Command([sys.executable, bare.__file__, "http"]))
    work = "`--watch` on `python-http`, from a save to all three layers without the exploration, against a bare script"
    yield ratio(work, *costs, goal=0.6)


def one_test(scratch: Path) -> Iterator[Row]:
    project = copy_of_sample(scratch)
    (project / "test_one.py").write_text(ONE_TEST)
    ours = check("test_one.py", "--target", "python-stdio", folder=project)
    costs = side_by_side(ours, Command([sys.executable, bare.__file__, "one-call"]), rounds=5)
    yield ratio("One selected test on the FastMCP sample (stdio), against a script that makes its call", *costs, goal=1.25)


def three_layers(target: str, goal: float, scratch: Path) -> Iterator[Row]:
    """The bare script explores nothing, so the goal is for a run without the exploration and its copy."""
    ours, script = [*SAMPLES, "--target", target], Command([sys.executable, bare.__file__, target.removeprefix("python-")])
    unexplored, whole, alone = side_by_side(check(*ours, *UNEXPLORED, folder=scratch), check(*ours, folder=scratch), script)
    work = f"Three layers on the sample `{target}`, without the exploration, against a bare script"
    yield ratio(work, unexplored, alone, goal=goal, megabytes=400)
    yield ratio("The same with the exploration, and the start of its copy", whole, alone, goal=None)


def conditions(scratch: Path) -> Iterator[Row]:
    """Over HTTP, where most of them apply."""
    whole = [*SAMPLES, "--target", "python-http"]
    without = ["-k", "not (conditions. or overlap. or cancellation.survived)"]
    costs = side_by_side(check(*whole, folder=scratch), check(*whole, *without, folder=scratch))
    yield ratio("Three layers on the FastMCP sample (http), against the same without conditions", *costs, goal=1.15)


def explore(scratch: Path) -> Iterator[Row]:
    ours, theirs = exploring.rates(scratch)
    measured = f"{ours / theirs:.2f} times ({ours:.0f} calls a second against {theirs:.0f})"
    yield "The exploration's rate of calls, against a bare client's", measured, "0.5 times or more", ours >= theirs / 2
    for name in ("python-http", "python-stdio", "typescript", "spring"):
        whole = [*SAMPLES, "--target", name, "--json", scratch / "result.json"]
        explored, plain = side_by_side(check(*whole, folder=scratch), check(*whole, *UNEXPLORED, folder=scratch))
        targets = json.loads((scratch / "result.json").read_bytes())["targets"]
        start = next(item["seconds"] for target in targets for item in target["items"] if item["check"] == "start.answers")
        work, measured, *_ = ratio(
            f"Three layers on the sample `{name}`, against the same without exploring", explored, plain, None
        )
        yield work, measured, "1.3 times, and the copy's start", explored.seconds <= 1.3 * plain.seconds + start


def coverage(samples: list[str], scratch: Path) -> Iterator[Row]:
    for name in samples:
        whole = [*SAMPLES, "--target", name]
        costs = side_by_side(check(*whole, "--coverage", folder=scratch), check(*whole, folder=scratch))
        yield ratio(f"Three layers on the sample `{name}` with `--coverage`, against the same without", *costs, goal=1.3)


def clients(scratch: Path) -> Iterator[Row]:
    for name, added, script in witnesses.costs(scratch):
        yield ratio(f"What `--client {name}` adds to a run, against a bare script on that SDK", added, script, goal=1.25)


def fakes(folder: Path, targets: int, tools: int, more: str = "") -> Path:
    folder.mkdir()
    (folder / "server.py").write_text(FAKE)
    # A note, since no provider takes a thousand tools.
    settings = f'command = ["{{python}}", "server.py", "{tools}"]\nseverity = {{ "schema.*" = "note" }}\n{more}\n'
    (folder / "mcp-layers.toml").write_text(
        "".join(f"[targets.t{n}]\n{settings}".replace("NUMBER", str(n)) for n in range(targets))
    )
    return folder


def sandbox(scratch: Path) -> Iterator[Row]:
    """The one process starts from cold, so the sandbox's imports, its certificates and its trial all count."""
    folder = fakes(scratch / "project", 1, 2, "[targets.inside]\nextends = 't0'\nsandbox = true")
    one_start = ["-k", "handshake.completes", "--revision", "2025-11-25", "--target"]
    for work, files in (("A start in the sandbox, against a plain one", 0), ("The same with 300 MB in `node_modules`", 30_000)):
        for number in range(files):
            (package := folder / f"node_modules/package-{number // 30}").mkdir(parents=True, exist_ok=True)
            (package / f"{number}.js").write_bytes(bytes(10_000))
        inside, plain = side_by_side(*(check(*one_start, name, folder=folder) for name in ("inside", "t0")), rounds=11)
        cost = inside.seconds - plain.seconds
        yield work, f"{cost:.2f} s more", "0.3 s", cost <= 0.3


def scale(scratch: Path) -> Iterator[Row]:
    for work, sizes in (("1,000 tools against 100", [(1, 1000), (1, 100)]), ("50 targets against 5", [(50, 2), (5, 2)])):
        large, small = side_by_side(*(check(folder=fakes(scratch / str(size), *size)) for size in sizes), rounds=1, warm_up=False)
        time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        yield work, f"{time:.1f} times the time, {memory:.1f} times the memory", "10 times", max(time, memory) <= 10


def declared(scratch: Path) -> Iterator[Row]:
    def with_calls(count: int) -> Command:
        calls = (f'{{ tool = "echo", arguments = {{ words = "w{n}" }}, equals = "w{n}" }}' for n in range(count))
        return check(folder=fakes(scratch / str(count), 1, 2, f"calls = [{', '.join(calls)}]"))

    yield ratio("350 declared calls against 35", *side_by_side(with_calls(350), with_calls(35)), goal=10)


def parallel(scratch: Path) -> Iterator[Row]:
    slow = 'unit = { command = ["{python}", "-c", "import time; time.sleep(10); print(NUMBER)"] }'
    folder = fakes(scratch / "slow", 8, 2, slow)
    serial, two = side_by_side(check(folder=folder), check("-n", "2", folder=folder), rounds=1, warm_up=False)
    gain = serial.seconds / two.seconds
    measured = f"{gain:.2f} times as fast ({two.seconds:.0f} s against {serial.seconds:.0f} s)"
    yield "Eight targets with 10 s of unit tests each, `-n 2` against serial", measured, "1.7 times", gain >= 1.7


def idle(scratch: Path) -> Iterator[Row]:
    (scratch / "test_nothing.py").write_text("def test_it(): pass")
    alone = [sys.executable, "-m", "pytest", "--disable-plugin-autoload"]
    with_us, without = side_by_side(Command([*alone, "-p", "mcp_layers.entry"], scratch), Command(alone, scratch), rounds=41)
    cost = 1000 * (with_us.seconds - without.seconds)
    yield "Our plugin in a suite with no configuration", f"{cost:.0f} ms", "20 ms", cost < 20


def excessive(scratch: Path) -> Iterator[Row]:
    sys.path.append(str(ROOT / "tests"))
    from support.excessive import SERVERS, configuration

    costs = {}
    for name in SERVERS:
        (scratch / "mcp-layers.toml").write_text(configuration(name))
        costs[name] = once(Command(check(folder=scratch).words, scratch, (0, 1)))
    slowest, largest = max(cost.seconds for cost in costs.values()), max(cost.megabytes for cost in costs.values())
    work = f"{len(costs)} servers that flood, drip, nest or never read, with `timeout = 2`"
    yield work, f"at most {slowest:.0f} s and {largest:.0f} MB", "500 MB", largest < 500


def report(scratch: Path) -> Iterator[Row]:
    done = subprocess.run([sys.executable, ROOT / "benchmarks/report_size.py"], stdout=subprocess.PIPE, text=True)
    *measured, limits = done.stdout.splitlines() or [""]
    yield "A large report", "; ".join(measured), limits, done.returncode == 0


USUAL: dict[str, Callable[[Path], Iterator[Row]]] = {
    "watch-quick": watch_quick,
    "quick": quick,
    "watch": watch,
    "one-test": one_test,
    "http": partial(three_layers, "python-http", 1.25),
    "conditions": conditions,
    "explore": explore,
    "clients": clients,
    "coverage": partial(coverage, ["python-http"]),
    "sandbox": sandbox,
    "idle": idle,
}
ALL = (
    USUAL
    | {"stdio": partial(three_layers, "python-stdio", 2), "spring": partial(three_layers, "spring", 1.25)}
    | {"coverage-others": partial(coverage, ["python-stdio", "typescript", "spring"])}
    | {row.__name__: row for row in (scale, declared, parallel, excessive, report)}
)


def main() -> None:
    names = list(ALL) if sys.argv[1:] == ["all"] else sys.argv[1:] or list(USUAL)
    if unknown := [name for name in names if name not in ALL]:
        sys.exit(f"there is no row {unknown[0]}. Name any of {', '.join(ALL)}, or all")
    # As an installer does.
    compileall.compile_dir(ROOT / "harness", quiet=1)
    print(f"Python {sys.version.split()[0]} on {os.cpu_count()} cores\n")
    print("| Row | Work | Measured | Goal | Met |\n|---|---|---|---|---|")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            for *texts, met in ALL[name](Path(scratch)):
                print("|", " | ".join([f"`{name}`", *texts, {True: "yes", False: "no", None: ""}[met]]), "|", flush=True)


if __name__ == "__main__":
    main()

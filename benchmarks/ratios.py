"""Prints the table in docs/performance.md. Arguments pick rows: url, python, spring, scale, parallel, idle, excessive."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import bare
from measure import ROOT, Command, Cost, check, once, side_by_side

Row = tuple[str, str, str, bool]
"""The work, what was measured, the goal, and whether it is met."""

CONFORMANCE = "@modelcontextprotocol/conformance@0.2.0-alpha.12"
SAMPLES = ["--config", ROOT / "mcp-layers.toml", ROOT / "mcp-layers.toml", "--model", "scripted"]
FAKE = """
import sys
from support.fake import Fake, tool
from support.hosts import main

class Server(Fake):
    tools = [*Fake.tools, *(tool(f"tool_{n}", words="string") for n in range(int(sys.argv[1]) - 2))]

main(Server)
"""


def ratio(work: str, ours: Cost, other: Cost, goal: float, megabytes: int = 0) -> Row:
    times = ours.seconds / other.seconds
    measured = f"{times:.2f} times ({ours.seconds:.1f} s against {other.seconds:.1f} s)" + f", {ours.megabytes:.0f} MB" * bool(
        megabytes
    )
    return (
        work,
        measured,
        f"{goal:g} times" + f", {megabytes} MB" * bool(megabytes),
        times <= goal and ours.megabytes <= (megabytes or 1e9),
    )


def url(scratch: Path) -> Iterator[Row]:
    """The official suite needs Node.js 22."""
    subprocess.run(["npm", "install", "--silent", "--prefix", scratch, CONFORMANCE], check=True)
    port = bare.free_port()
    address, quiet = f"http://127.0.0.1:{port}/mcp", subprocess.DEVNULL
    with subprocess.Popen(
        [sys.executable, "server.py", "--port", str(port)], cwd=bare.SAMPLE, stdout=quiet, stderr=quiet
    ) as server:
        try:
            bare.await_port(port)
            official = Command([scratch / "node_modules/.bin/conformance", "server", "--url", address], scratch, (0, 1), "Total:")
            costs = side_by_side(check("--url", address, "-m", "layer2", "-k", "not client", folder=scratch), official, rounds=7)
        finally:
            server.terminate()
    yield ratio("Layer 2 on a running server, against the official suite", *costs, goal=0.5, megabytes=120)


def python(scratch: Path) -> Iterator[Row]:
    for transport, goal in (("http", 1.25), ("stdio", 2)):
        ours = check(*SAMPLES, "--target", f"python-{transport}", folder=scratch)
        costs = side_by_side(ours, Command([sys.executable, bare.__file__, transport]))
        yield ratio(f"Three layers on the FastMCP sample ({transport}), against a bare script", *costs, goal=goal, megabytes=400)


def spring(scratch: Path) -> Iterator[Row]:
    costs = side_by_side(
        check(*SAMPLES, "--target", "spring", folder=scratch), Command([sys.executable, bare.__file__, "spring"])
    )
    yield ratio("The unchanged Spring sample, against `mvn test` and one start", *costs, goal=1.25)


def fakes(folder: Path, targets: int, tools: int, more: str = "") -> Path:
    folder.mkdir()
    (folder / "server.py").write_text(FAKE)
    # A note, since no provider takes a thousand tools.
    settings = f'command = ["{{python}}", "server.py", "{tools}"]\nseverity = {{ "schema.*" = "note" }}\n{more}\n'
    (folder / "mcp-layers.toml").write_text(
        "".join(f"[targets.t{n}]\n{settings}".replace("NUMBER", str(n)) for n in range(targets))
    )
    return folder


def scale(scratch: Path) -> Iterator[Row]:
    for work, sizes in (("1,000 tools against 100", [(1, 1000), (1, 100)]), ("50 targets against 5", [(50, 2), (5, 2)])):
        large, small = side_by_side(*(check(folder=fakes(scratch / str(size), *size)) for size in sizes), rounds=1, warm_up=False)
        time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
        yield work, f"{time:.1f} times the time, {memory:.1f} times the memory", "10 times", max(time, memory) <= 10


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


def main() -> None:
    # As an installer does.
    compileall.compile_dir(ROOT / "harness", quiet=1)
    groups: list[Callable[[Path], Iterator[Row]]] = [url, python, spring, scale, parallel, idle, excessive]
    print(f"Python {sys.version.split()[0]} on {os.cpu_count()} cores\n\n| Work | Measured | Goal | Met |\n|---|---|---|---|")
    for group in groups:
        if group.__name__ in (sys.argv[1:] or [group.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                for *texts, met in group(Path(scratch)):
                    print("|", " | ".join([*texts, "yes" if met else "no"]), "|", flush=True)


if __name__ == "__main__":
    main()

"""Times commands side by side, and reads their peak memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ROUNDS = int(os.environ.get("ROUNDS", "3"))

# The peak of the harness alone. The system's figure for a child includes the servers that it has waited for.
_CHECK = """
import os, resource, sys
from mcp_layers.cli import main
status = main(["check", *sys.argv[1:]])
with open(os.environ["PEAK_FILE"], "w") as peak:
    peak.write(str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss))
sys.exit(status)
"""


@dataclass(frozen=True)
class Command:
    words: Sequence[str | Path]
    folder: Path = ROOT
    statuses: Sequence[int] = (0,)
    prints: str = ""
    """Shows that it did its work, where the status cannot."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def check(*arguments: str | Path, folder: Path, status: int = 0) -> Command:
    return Command([sys.executable, "-c", _CHECK, *arguments], folder, [status])


def _environment() -> dict[str, str]:
    # It would make pytest rewrite every plugin's source in every run.
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return inherited | {"PYTHONPATH": str(ROOT / "tests")}


@contextmanager
def watching(*arguments: str | Path, saved: Path) -> Iterator[Callable[[], Cost]]:
    """Keeps `check --watch` up in the file's folder. What it gives saves the file, and waits for the new result."""
    words = [Path(sys.executable).with_name("mcp-layers"), "check", "--watch", *arguments]
    with subprocess.Popen(words, cwd=saved.parent, env=_environment(), stdout=subprocess.PIPE, text=True) as process:

        def await_a_pass() -> None:
            output = ""
            while process.stdout and (line := process.stdout.readline()) and not line.startswith("Watching"):
                output += line
            if "\nPassed" not in output:
                sys.exit(f"a measured round did not pass:\n{output[-3000:]}")

        def save() -> Cost:
            began = time.perf_counter()
            saved.write_bytes(saved.read_bytes() + b"# edited\n")
            await_a_pass()
            return Cost(time.perf_counter() - began, 0)

        try:
            await_a_pass()
            yield save
        finally:
            process.terminate()


def once(command: Command | Callable[[], Cost]) -> Cost:
    if not isinstance(command, Command):
        return command()
    with tempfile.NamedTemporaryFile("r") as peak:
        env = _environment() | {"PEAK_FILE": peak.name}
        began = time.perf_counter()
        done = subprocess.run(command.words, cwd=command.folder, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if done.returncode not in command.statuses or command.prints not in done.stdout:
            sys.exit(f"a measured command ended with status {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return Cost(seconds, int(peak.read() or 0) / (2**20 if sys.platform == "darwin" else 2**10))


def side_by_side(*commands: Command | Callable[[], Cost], rounds: int = ROUNDS, warm_up: bool = True) -> list[Cost]:
    """They take turns, so that a change in the machine's load touches all alike. Each gets its median time and highest peak."""
    for command in commands if warm_up else ():
        once(command)
    turns = [[once(command) for command in commands] for _ in range(rounds)]
    by_command = zip(*turns, strict=True)
    return [Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs)) for costs in by_command]

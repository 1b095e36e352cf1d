"""Times commands side by side, and reads their peak memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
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


def once(command: Command) -> Cost:
    with tempfile.NamedTemporaryFile("r") as peak:
        env = {**os.environ, "PEAK_FILE": peak.name, "PYTHONPATH": str(ROOT / "tests")}
        # It would make pytest rewrite every plugin's source in every run.
        env.pop("PYTHONDONTWRITEBYTECODE", None)
        began = time.perf_counter()
        done = subprocess.run(command.words, cwd=command.folder, env=env, capture_output=True, text=True)
        seconds = time.perf_counter() - began
        if done.returncode not in command.statuses or command.prints not in done.stdout:
            sys.exit(f"a measured command ended with status {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return Cost(seconds, int(peak.read() or 0) / (2**20 if sys.platform == "darwin" else 2**10))


def side_by_side(*commands: Command, rounds: int = ROUNDS, warm_up: bool = True) -> list[Cost]:
    """They take turns, so that a change in the machine's load touches all alike. Each gets its median time and highest peak."""
    for command in commands if warm_up else ():
        once(command)
    turns = [[once(command) for command in commands] for _ in range(rounds)]
    by_command = zip(*turns, strict=True)
    return [Cost(statistics.median(c.seconds for c in costs), max(c.megabytes for c in costs)) for costs in by_command]

"""Checks eight mixed targets again and again, with -n 0, -n 2 and -n 4, and counts the runs whose results differ.

python benchmarks/repeat_verdicts.py [ROUNDS]
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from runtime import mixed_targets
from support.project import Project


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rounds", nargs="?", type=int, default=20)
    rounds = parser.parse_args().rounds
    seconds: dict[str, list[float]] = {"0": [], "2": [], "4": []}
    first, different = None, 0
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        mixed_targets.write_into(project)
        for number in range(1, rounds + 1):
            for workers, times in seconds.items():
                began = time.monotonic()
                ran = project.check("-n", workers)
                times.append(time.monotonic() - began)
                first = first or mixed_targets.outcomes(ran)
                if mixed_targets.verdicts(ran) != mixed_targets.EXPECTED or mixed_targets.outcomes(ran) != first:
                    different += 1
                    print(f"round {number} with -n {workers} differs: {ran}")
            print(f"round {number}: {different} different so far", flush=True)
    for workers, times in seconds.items():
        print(f"-n {workers}: median {statistics.median(times):.1f} s")
    print(f"{different} of {rounds * len(seconds)} runs differ")
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())

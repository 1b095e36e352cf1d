"""Plants small bugs in a server's JavaScript, one at a time, and says which of them its saved calls find.

    python tests/interop/planted_bugs.py SEED COUNT PROJECT FILE:FIRST-LAST [FILE:FIRST-LAST ...]

PROJECT has a configuration and saved calls. The ranges are the lines of the tools, in a copy of the server that may be edited.
Whether a bug that is missed changes any behaviour has to be judged by reading it.
"""

import random
import re
import subprocess
import sys
from pathlib import Path

BUGS = [
    (r" === ", " !== "),
    (r" !== ", " === "),
    (r" && ", " || "),
    (r" \|\| ", " && "),
    (r" < ", " <= "),
    (r" > ", " >= "),
    (r" <= ", " < "),
    (r" >= ", " > "),
    (r" \+ ", " - "),
    (r" - ", " + "),
    (r"\btrue\b", "false"),
    (r"\bfalse\b", "true"),
    (r"(?<=[( ])!(?=[\w(])", ""),
    (r"\.some\(", ".every("),
    (r"\.every\(", ".some("),
    (r"\.(?:toLowerCase|trim)\(\)", ""),
    (r"(?<=[ (\[])0(?=[;,)\]])", "1"),
    (r"(?<=[ (\[])1(?=[;,)\]])", "2"),
    (r"(?<=if \()(?=[\w.]+\))", "!"),
    (r"^\s*(?:await [\w.]+\(.*\)|[\w.]+\.(?:push|splice|sort)\(.*\)|\w+\.[\w.]+ \+?= .*);$", ";"),
]
NO_LOGIC = re.compile(r"""^\s*(?://|/?\*|["']|description:|title:|annotations:|\w+Hint:|console\.)|\bz\.""")
TEXT = re.compile(r"""(["'`])(?:\\.|(?!\1).)*\1|//.*""")


def possible_bugs(ranges):
    for file, first, last in (re.fullmatch(r"(.+):(\d+)-(\d+)", text).groups() for text in ranges):
        for number, line in list(enumerate(Path(file).read_text().split("\n")))[int(first) - 1 : int(last)]:
            code = TEXT.sub(lambda text: "_" * len(text[0]), line)
            for pattern, bug in [] if NO_LOGIC.search(line) else BUGS:
                for found in re.finditer(pattern, code):
                    yield Path(file), number, line[: found.start()] + bug + line[found.end() :]


def is_found(project, file, number, line):
    original = file.read_text()
    lines = original.split("\n")
    file.write_text("\n".join([*lines[:number], line, *lines[number + 1 :]]))
    try:
        command = [sys.executable, "-m", "mcp_layers", "check", "-k", "contract.same-results"]
        ran = subprocess.run(command, cwd=project, capture_output=True, text=True)
    finally:
        file.write_text(original)
    found = ran.returncode == 1 and "no longer gives its saved result" in ran.stdout
    verdict = "found" if found else "missed" if ran.returncode == 0 else f"ended with {ran.returncode}"
    print(f"{verdict}: {file.name}:{number + 1}\n  - {lines[number].strip()}\n  + {line.strip()}", flush=True)
    return found


if __name__ == "__main__":
    seed, count, project, *ranges = sys.argv[1:]
    drawn = random.Random(int(seed)).sample(list(possible_bugs(ranges)), int(count))
    print(f"{sum(is_found(project, *bug) for bug in drawn)} of {count} found")

"""Where each build tool puts the reason for a failure. Every function takes a log's lines, stripped and not empty."""

import re
from itertools import takewhile

_MAVEN_GOAL = re.compile(r"\[ERROR\] Failed to execute goal (?:(\S+) (?:\(\S+\) )?)?on project .+?: (.*)")
_MAVEN_ADVICE = re.compile(r"\[ERROR\] *(?:$|-> \[Help|(?:See|Please refer to) )")
_NPM = re.compile(r"npm (?:error|ERR!)(?: +(?:notarget|JSON\.parse|enoent|404)\b)? *(.*)")
_NPM_DETAIL = re.compile(r"A complete log|(?:code|path|errno|syscall|command|workspace|location) |Lifecycle|in workspace|at loc")


def reason(lines: list[str]) -> str:
    return _gradle(lines) or _maven(lines) or _uv(lines) or _go(lines) or _npm(lines)


def _gradle(lines: list[str]) -> str:
    """Each cause begins with `>`, and the innermost comes last. A fault in a script has its place above."""
    if "* What went wrong:" not in lines:
        return ""
    start = lines.index("* What went wrong:")
    block = list(takewhile(lambda line: not line.startswith(("* ", "BUILD FAILED")), lines[start + 1 :]))
    causes = [line[2:] for line in block if line.startswith("> ")]
    missing = [cause for cause in causes if re.match(r"Could not find \S+:", cause)]
    said = missing[:3] or causes[-1:] or block[:1]
    if said and said[0].endswith(("failed:", "sources:", "error:")):
        said += [line for line in block if not line.startswith("> ")][1:2]
    place = lines[start - 1 : start] if lines[start - 2 : start - 1] == ["* Where:"] else []
    return ": ".join([*place, " ".join(said)])


def _maven(lines: list[str]) -> str:
    """3.8 gives a goal's failure on one line, and 3.9 goes on below."""
    for number, line in enumerate(lines):
        if goal := _MAVEN_GOAL.match(line):
            below = takewhile(lambda more: more.startswith("[ERROR]") and not _MAVEN_ADVICE.match(more), lines[number + 1 :])
            said = " ".join([goal[2], *(more.removeprefix("[ERROR]").strip() for more in list(below)[:4])])
            return re.sub(r"^Could not resolve dependencies for project \S+ | -> \[Help 1\]", "", said)
    return ""


def _uv(lines: list[str]) -> str:
    """Newer releases say `error:` and `cause:`, and older ones draw a tree."""
    for number, line in enumerate(lines):
        if line.startswith(("error: ", "× ")) and "".join(lines[number + 1 : number + 2]).startswith(
            ("cause:", "Caused by:", "╰", "├")
        ):
            block = takewhile(lambda more: not more.startswith(("hint:", "help:", "[std")), lines[number : number + 8])
            # Without the excerpt of a file that it may show.
            words = " ".join(more for more in block if not re.match(r"\d* ?\|", more))
            return re.sub(r" (?:cause:|Caused by:|[╰├]─▶)", ":", words.removeprefix("× "))
    return ""


def _go(lines: list[str]) -> str:
    """A line that ends in `imports`, `requires` or a colon leads to the next."""
    for number, line in enumerate(lines):
        if line.startswith("go: ") and not re.match(r"go: (?:downloading|finding|found|added|upgraded|warning)\b", line):
            return next((more for more in lines[number:] if not more.endswith((" imports", " requires", ":"))), line)
    return ""


def _npm(lines: list[str]) -> str:
    said = [found[1] for line in lines if (found := _NPM.match(line))]
    if conflict := [line for line in said if line.startswith("Found: ")]:
        wanted = [line for line in said if re.match(r"peer(?:Optional)? ", line)]
        return "; ".join(["the dependencies conflict", conflict[0], *wanted[-1:]])
    # After a script of the project has failed, npm has only details to add, and the script's own output is the reason.
    paragraph = list(takewhile(bool, _from_first(said)))[:3]
    return paragraph[0] if paragraph and not paragraph[0][-1].islower() else " ".join(paragraph)


def _from_first(said: list[str]) -> list[str]:
    told = [line for line in said if not _NPM_DETAIL.match(line)]
    return told[next((number for number, line in enumerate(told) if line), len(told)) :]

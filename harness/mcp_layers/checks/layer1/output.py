"""What a runner's own output tells, where its status and its XML do not."""

import re

from mcp_layers.runtime.log import last_line, telling_line

_NONE_RAN = re.compile(
    r"(?im)^.{0,80}(?:\bno tests? (?:ran|to run|(?:were |files )?(?:found|executed|run))|\bcollected 0 items|\bTests are skipped"
    r"|\b(?:Ran|running) 0 tests|\[no test files\]|\bTests run: 0\b|\b0 (?:passing|passed|examples)\b|[#ℹ] (?:tests|pass) 0$"
    r"|\b[1-9]\d* (?:skipped|deselected)\b|OK \(skipped=\d|:test (?:NO-SOURCE|SKIPPED)|--- SKIP: ).{0,200}$"
)
_SOME_RAN = re.compile(
    r"(?m)\b[1-9]\d* (?:passed|passing|xfailed|examples)\b|[#ℹ] pass [1-9]|^--- PASS|:test$"
    r"|\bTests run: ([1-9]\d*),(?!.*Skipped: \1\b)|\bRan ([1-9]\d*) tests?\b(?![^\n]*\s+OK \(skipped=\2\))"
)
_GO_PACKAGE_PASSED = re.compile(r"(?m)^ok +\t(?!.*\[no tests to run\])")
_FAILED_TEST = re.compile(
    r"(?m)^(?:FAILED \S+\.py::.+|(?: +\S+\.go:\d+: .+\n)? *--- FAIL: .+(?:\n +\S+\.go:\d+: .+)*"
    r"| *(?:not ok \d+|FAIL:|●(?! Console)|✖) .+|.{1,200} > .+ FAILED)$"
)
_PYTEST_BEGAN = re.compile(r"(?m)^=+ test session starts =+$")
_PYTEST_ENDED = re.compile(r" in \d+\.\d+s")
_PYTEST_TOLD_TO_EXIT = re.compile(r"(?m)^!+ _pytest\.outcomes\.(Exit: .*?) !+$")


def none_ran(log: str) -> str:
    """The line which says that no test ran, unless another says that some did."""
    # Go calls a package ok when all its tests are skipped, and only -v shows them.
    if _SOME_RAN.search(log) or ("=== RUN" not in log and _GO_PACKAGE_PASSED.search(log)):
        return ""
    found = _NONE_RAN.search(log)
    return found[0].strip(" =") if found else ""


def why_it_failed(log: str) -> str:
    found = _FAILED_TEST.search(log)
    return " ".join(found[0].split()) if found else telling_line(log)


def cut_short(log: str) -> str:
    """The sign that pytest stopped before its last test, which it can do with status 0."""
    if told := _PYTEST_TOLD_TO_EXIT.search(log):
        return told[1]
    return last_line(log) if _PYTEST_BEGAN.search(log) and not _PYTEST_ENDED.search(log) else ""

"""What a runner's own output tells, where its status and its XML do not."""

import re

from mcp_layers.checks.layer1.junit import is_test_file
from mcp_layers.runtime.log import telling_line

_NONE_RAN = re.compile(
    r"(?im)^.{0,80}(?:\bno tests? (?:ran|to run|(?:were |files )?(?:found|executed|run))|\bcollected 0 items|\bTests are skipped"
    r"|\b(?:Ran|running) 0 tests|\[no test files\]|\bTests run: 0\b|\b0 (?:passing|passed|examples)\b|[#ℹ] (?:tests|pass) 0$"
    r"|\b[1-9]\d* (?:skipped|deselected)\b|OK \(skipped=\d|:test (?:NO-SOURCE|SKIPPED)|--- SKIP: ).{0,200}$"
)
_SOME_RAN = re.compile(
    r"(?m)\b[1-9]\d* (?:passed|passing|xfailed|examples)\b|[#ℹ] pass [1-9]|^--- PASS|:test$"
    r"|\bTests run: ([1-9]\d*),(?!.*Skipped: \1\b)|\bRan ([1-9]\d*) tests?\b(?![^\n]*\s+OK \(skipped=\2\))"
)
_MODULE_SKIPPED = re.compile(r"(?m)^\[INFO\] Tests are skipped\.$|Tests run: 0, .*Skipped: 0$|^> Task \S*:test SKIPPED$")
_GO_PACKAGE_PASSED = re.compile(r"(?m)^ok +\t(?!.*\[no tests to run\])")
_FAILED_TEST = re.compile(
    r"(?m)^(?:FAILED \S+\.py::.+|(?: +\S+\.go:\d+: .+\n)? *--- FAIL: .+(?:\n +\S+\.go:\d+: .+)*"
    r"| *(?:not ok \d+|FAIL:|●(?! Console)|✖) .+|.{1,200} > .+ FAILED)$"
)
_TRIED_AGAIN = re.compile(
    r"(?m)^ *LOGGING RETRY ERRORS +(.+)$"  # Jest
    r"|^ *✓ (.+?)(?: +\d+ms)? \(retry x\d+\)"  # Vitest
    r"|^(\w+) failed \(\d+ runs remaining out of \d+\)"  # pytest's flaky
)
_RERUNS = re.compile(
    r"(?m)^.*\b\d+ passed\b.*, \d+ (?:rerun|retried) in \d.*$|^DONE \d+ runs, .+$|^.*Tests run: .*, Flakes: [1-9].*$"
)
_NODE_PASSED = re.compile(r"(?m)^[#ℹ] pass (\d+)$")
_NODE_TOP_LEVEL = re.compile(r"(?m)^(?:ok \d+ -|✔) (.+?)(?: \([\d.]+ms\))?$")


def none_ran(log: str) -> str:
    """The line which says that no test ran, unless another says that some did."""
    files = [name for name in _NODE_TOP_LEVEL.findall(log) if is_test_file(name)]
    if files and len(files) == sum(map(int, _NODE_PASSED.findall(log))):
        return f"{files[0]} holds no test"
    # Go calls a package ok when all its tests are skipped, and only -v shows them.
    if _SOME_RAN.search(log) or ("=== RUN" not in log and _GO_PACKAGE_PASSED.search(log)):
        return ""
    found = _NONE_RAN.search(log)
    return found[0].strip(" =") if found else ""


def module_without_tests(log: str) -> str:
    """The line which says that one module of a build ran none of its tests."""
    found = _MODULE_SKIPPED.search(log)
    return found[0] if found else ""


def why_it_failed(log: str) -> str:
    found = _FAILED_TEST.search(log)
    return " ".join(found[0].split()) if found else telling_line(log)


def flaky(log: str) -> list[str]:
    """The tests that the log shows were tried again, for runners whose XML does not."""
    return list(dict.fromkeys(next(filter(None, names)).strip() for names in _TRIED_AGAIN.findall(log)))


def reruns(log: str) -> str:
    """The summary of a run that tried some test again, without saying which."""
    found = _RERUNS.search(log)
    return found[0].strip(" =") if found else ""

"""What a process writes for people to read, and the line in it that tells what went wrong."""

import re
from itertools import takewhile

from mcp_layers.model.problem import clip
from mcp_layers.runtime import build_errors

KEPT_BYTES = 1 << 20
_LONGEST_LINE = 2000

_COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_MAVEN_PREFIX = re.compile(r"^\[(?:ERROR|FATAL)\] +")
_COMPILER = re.compile(
    r"^(?:e: )?\S.*?\.(?:java|kts?|scala|groovy):\[?\d+[,:](?!\d*\]? *warning)"  # javac under Maven or Gradle, Kotlin
    r"|\berror (?:TS|CS)\d+:"
    r"|^\S+:\d+(?::\d+)?: (?:fatal )?error\b"
    r"|^\S+\.go:\d+:\d+: "
    r"|^\S*go\.(?:mod|work):\d+: "
    r"|^error\[E\d+\]"
)
_EXCEPTION = re.compile(
    r'^(?:[|+] +|E {3,}|Caused by: |Exception in thread ".*?" |Uncaught |\[cause\]: |Unhandled exception\. )?'
    r"((?:(?:[\w$]+\.)*(?:[A-Z][\w$]*)?(?:Error|Exception)|(?<=Uncaught )[\w.]+)(?: \[\w+\])?(?::.*)?)$"
)
_TRACEBACK = re.compile(r"(?m)^Traceback \(most recent call last\):\n(?: .*\n)+")
_PANIC = re.compile(r"^panic: |^fatal error: |^thread '.*' .*panicked at ")
_COMPLAINT = re.compile(
    r"\b(?:error|fatal|severe|critical|failed|cannot|can't|could not|unable to|not found|no such file|denied|no module named)\b",
    re.IGNORECASE,
)
_NOT_A_COMPLAINT = re.compile(
    r"^at |\b(?:INFO|DEBUG|TRACE|WARN|WARNING)\b|Warning: |\b(?:0|no) (?:errors?|failed)\b"
    # What build tools add to every failure.
    r"|^\[ERROR\] *(?:$|-> \[Help|\[Help|To see the full|Re-run Maven|For more information|After corr|mvn |\[ERROR\] Some)"
    r"|^\[ERROR\] *(?:See|Please refer to) .*(?:individual test results|dump files)"
    r"|^npm (?:error|ERR!)|^BUILD FAILED|^FAILURE: "
)


class Log:
    """Keeps the end of a stream. A mark is a position in it, which stays valid when older text is dropped."""

    def __init__(self) -> None:
        self._kept = bytearray()
        self._written = 0
        self.limit = KEPT_BYTES

    def write(self, data: bytes) -> None:
        self._written += len(data)
        self._kept += data
        del self._kept[: -self.limit]

    def mark(self) -> int:
        return self._written

    def forget_through(self, text: str) -> None:
        """Drop the text and all that came before it."""
        self._kept = self._kept.partition(text.encode())[2] if text.encode() in self._kept else self._kept

    def since(self, mark: int = 0) -> str:
        start = max(0, len(self._kept) - (self._written - mark))
        return without_colours(self._kept[start:].decode("utf-8", "replace"))

    def latest(self) -> str:
        """The start of the last line, to show while we wait."""
        return last_line(self.since(self.mark() - 2000))[:100]


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text).replace("\r\n", "\n")


def last_line(log: str) -> str:
    return log.rstrip().rpartition("\n")[2].strip()[:_LONGEST_LINE]


def telling_line(log: str) -> str:
    """The root cause in a log: the innermost exception or the compiler's error, or else its last line."""
    return error_line(log) or last_line(without_colours(log))


def error_line(log: str) -> str:
    """Like telling_line, but empty if nothing in the log looks like an error."""
    # What follows Python's frames is an exception, whatever its name.
    marked = _TRACEBACK.sub(r"\g<0>Uncaught ", without_colours(log))
    lines = [line[:_LONGEST_LINE].strip() for line in marked.splitlines()[-5000:]]
    lines = [line for line in lines if line]
    for find in (_spring_diagnosis, _compiler_error, _panic, _root_exception, build_errors.reason, _complaint):
        if found := find(lines):
            return _MAVEN_PREFIX.sub("", found).removesuffix(" -> [Help 1]")
    return ""


def _spring_diagnosis(lines: list[str]) -> str:
    if "APPLICATION FAILED TO START" not in lines:
        return ""
    report = lines[lines.index("APPLICATION FAILED TO START") + 3 :][:8]
    return " ".join(report[: report.index("Action:")] if "Action:" in report else report[:1])


def _compiler_error(lines: list[str]) -> str:
    for number, line in enumerate(lines):
        if _COMPILER.search(line) and not line.startswith(("[WARN", "[INFO", "at ", "w: ")) and not _EXCEPTION.match(line):
            symbols = [" ".join(after.split()) for after in lines[number + 1 : number + 4] if "symbol:" in after]
            if line.endswith(":"):
                return " ".join(lines[number : number + 2])
            return f"{line} ({_MAVEN_PREFIX.sub('', symbols[0])})" if symbols else line
    return ""


def _panic(lines: list[str]) -> str:
    for number, line in enumerate(lines):
        if _PANIC.match(line):
            return " ".join(lines[number : number + 2]) if line.endswith(":") else line
    return ""


def _root_exception(lines: list[str]) -> str:
    """That of the last trace. Java prints the root cause last, and Python prints it first."""
    found, chained = "", False
    for number, line in enumerate(lines):
        if line.startswith("The above exception was the direct cause"):
            chained = True
        elif match := _EXCEPTION.match(line):
            if not (chained and found):
                found = " ".join([match[1], *_rest_of(line, lines[number + 1 : number + 16])])
            chained = False
    return found


def _rest_of(exception: str, below: list[str]) -> list[str]:
    """pydantic and Zod say only below the first line which setting is missing."""
    if re.search(r"[\[{]$|\d validation errors? for \w+$", exception):
        told = takewhile(lambda line: not line.startswith(("at ", "For further")), below)
        return [clip(" ".join(told), 300)]
    return below[:1] if exception.endswith(":") else []


def _complaint(lines: list[str]) -> str:
    complaints = [line for line in lines if _COMPLAINT.search(line) and not _NOT_A_COMPLAINT.search(line)]
    # Build tools go from the cause to advice; other programs stop at their worst news.
    from_tool = [line for line in complaints if line.startswith(("[ERROR]", "[FATAL]"))]
    return next((line for line in [*from_tool, *reversed(complaints)] if not line.endswith(":")), "")

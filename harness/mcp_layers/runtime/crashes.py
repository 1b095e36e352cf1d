"""Why a program ended: its exception, with the place in the project's own code, or the usage that it printed."""

import re
from itertools import pairwise, takewhile

from mcp_layers.runtime.backend import Unavailable
from mcp_layers.runtime.log import error_line, without_colours

_PYTHON_FRAME = re.compile(r'File "(.+)", line (\d+)')
_JAVA_FRAME = re.compile(r"at (?:\S+/)?([\w$.<>]+\(\w+\.\w+:\d+\))")
_NODE_FRAME = re.compile(r"(?:at (?:.*? \(|async )?)?(?:file://)?((?:/|[A-Z]:\\).+\.[cm]?[jt]sx?:\d+)(?::\d+)?\)?(?: \{)?$")
_GO_FRAME = re.compile(r"(\S.*\.go:\d+)(?: \+0x\w+.*)?$")
_LIBRARY_FILE = re.compile(
    r"^<|[/\\](?:site-packages|dist-packages|node_modules|lib(?:64)?[/\\]python[\d.t]+|Lib|pkg/mod|vendor)[/\\]"
    r"|/(?:go[\d.-]*|golang|libexec|x64|arm64)/src/(?![^/]+\.[^/]+/)|^runtime/|@v\d"
)
_PACKAGE = re.compile(r".*[/\\](?:site-packages|dist-packages|node_modules)[/\\](?:@[^/\\]+[/\\])?[^/\\:]+[/\\:]")
# The script that an installer writes for a package's command, and the two lines at which it can stand in a trace.
_COMMAND_SCRIPT = re.compile(r"(?:^|[/\\])(?:bin|Scripts)[/\\][^/\\]+(?:(?<!\.py)|-script\.py|\.exe[/\\]__main__\.py)$")
_ENTERS_A_PACKAGE = re.compile(r"sys\.exit\(.*\(\)\)$|from [\w.]+ import \w+$")
_LIBRARY_CLASS = re.compile(
    r"(?:javax?|jakarta|jdk|(?:com\.)?sun|kotlinx?|scala|groovy|reactor|ch\.qos|tools\.jackson|com\.(?:fasterxml|google|zaxxer|mysql)"
    r"|io\.(?:netty|micrometer|modelcontextprotocol|quarkus|micronaut|ktor|vertx)"
    r"|org\.(?:springframework|springaicommunity|apache|eclipse|hibernate|postgresql|yaml|slf4j))\."
)
_USAGE = re.compile(r"(?i)^ ?usage(?: of \S+)?:")
_OBJECTION = re.compile(r"(?i)^(?:\S+: )?error: |^(?:flag provided but|unknown|unrecognized|invalid|missing|required)\b")
_USAGE_LINES = 14
_LAUNCHER = re.compile(r"[\w/]*env: (?:.+: (?:command not found|No such file or directory)|version .+ is not installed.*)$")


def require_launched(log: str) -> None:
    """Raise Unavailable if all that ran was `env`, or the shim of a version manager such as pyenv, and it found no program."""
    if _LAUNCHER.match(said := log.lstrip()[:2000].partition("\n")[0]):
        hint = "Install it. A version manager looks only in the version that a file such as .python-version names."
        raise Unavailable(f"the program was not found: {said}", hint, log)


def crash_line(log: str) -> str:
    """Like error_line, followed by the innermost frame that is not a library's."""
    said = error_line(log)
    lines = [line[:2000].strip() for line in without_colours(log).splitlines()[-5000:]]
    # The frames that belong to it lie next to the last line that says it.
    places = [number for number, line in enumerate(lines) if said and _says(line, said)]
    frame = _own_frame(lines[: places[-1]], lines[places[-1] + 1 :]) if places else ""
    return f"{said} (at {frame})" if frame and frame not in said else said


def _says(line: str, said: str) -> bool:
    """What is said may go on in the lines below."""
    name, _, message = said.partition(": ")
    return f"{name}: {message[:40]}".rstrip(": ") in line or (line.startswith(f"{name}: ") and said.startswith(line))


def _own_frame(before: list[str], after: list[str]) -> str:
    if any(line.startswith("goroutine ") for line in after[:6]):
        return _first_own([found[1] for found in map(_GO_FRAME.match, after) if found])
    if any(map(_JAVA_FRAME.match, after[:10])):
        # The root cause's frames may all be a library's, or be left out as the same as those above.
        outer = reversed("\n".join(before[-500:]).split("\nCaused by: "))
        frames = [(found[1], line) for line in [*after, *"\n".join(outer).splitlines()] if (found := _JAVA_FRAME.match(line))]
        own = [(frame, line) for frame, line in frames if not _LIBRARY_CLASS.match(frame)]
        # Logback names the jar of each frame.
        return min(own, key=lambda frame: ".jar" in frame[1], default=("", ""))[0]
    if any(line.startswith("at ") for line in after[:10]):
        # Node gives the place of a syntax error only above it.
        stack, above = ([found[1] for found in map(_NODE_FRAME.match, lines) if found] for lines in (after[:30], before[-5:]))
        return _first_own([*stack, *(frame for frame in above if not _LIBRARY_FILE.search(frame))])
    if any(map(_PYTHON_FRAME.search, before[-6:])):
        return _first_own(_python_frames(before))
    return ""


def _python_frames(lines: list[str]) -> list[str]:
    """Return the frames of the last trace, from the innermost, without a script that only launches a package."""
    trace = list(takewhile(lambda line: "Traceback (most recent" not in line, reversed(lines)))
    frames: list[str] = []
    for code, line in pairwise(["", *trace]):
        found = _PYTHON_FRAME.search(line)
        if found and not (frames and _COMMAND_SCRIPT.search(found[1]) and _ENTERS_A_PACKAGE.search(code)):
            frames.append(f"{found[1]}:{found[2]}")
    return frames


def _first_own(frames: list[str]) -> str:
    """If all the code is installed, the server's own is the package that was entered first."""
    own = [frame for frame in frames if not _LIBRARY_FILE.search(frame)]
    packages = [found[0] for found in map(_PACKAGE.match, frames) if found]
    if packages and not own:
        own = [frame for frame in frames if (found := _PACKAGE.match(frame)) and found[0] == packages[-1]]
    return own[0] if own else ""


def usage(output: str) -> str:
    """The start of the usage that a program printed, after its objection to the arguments if it made one."""
    lines = [line[:200].rstrip() for line in without_colours(output).splitlines()[-500:] if line.strip()]
    start = next((number for number, line in enumerate(lines) if _USAGE.match(line)), None)
    if start is None or any(line.lstrip().startswith(("Traceback (", "goroutine ", "Caused by: ")) for line in lines[start:]):
        return ""
    objection = [line for line in lines if _OBJECTION.match(line)][-1:]
    shown = [re.sub(r"(?<=\S) {3,}", "  ", line) for line in lines[start : start + _USAGE_LINES] if line not in objection]
    return "\n".join([*objection, *shown])

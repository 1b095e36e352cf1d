"""Gathers the JUnit XML of a unit run, and tells it from what earlier runs left."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from mcp_layers.runtime.backend import XML_LIMIT, Unavailable, UnitRun
from mcp_layers.runtime.fingerprint import matching, version_of
from mcp_layers.runtime.steps import Finished


def xml_files(patterns: list[str], folder: Path) -> list[Path]:
    """A folder stands for the XML in it. Our own report of another job holds no unit tests."""
    found = (file for path in matching(patterns, folder) for file in (path.glob("*.xml") if path.is_dir() else [path]))
    return sorted(file for file in set(found) if not _is_ours(file))


def _is_ours(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return b'<testsuites name="mcp-layers"' in file.read(200)
    return False


async def gather(command: str, patterns: list[str], folder: Path, run: Callable[[], Awaitable[Finished]] | None) -> UnitRun:
    """With nothing to run, the XML is that of an earlier job."""
    before = {path: version_of(path) for path in xml_files(patterns, folder)} if run else {}
    finished = await run() if run else Finished(0, "")
    found = xml_files(patterns, folder)
    stale = [path for path in found if path in before and before[path] == version_of(path)]
    reports, room = {}, XML_LIMIT + 1
    for path in sorted(set(found) - set(stale)):
        try:
            with path.open("rb") as file:
                reports[path] = file.read(room)
        except OSError as error:
            raise Unavailable(f"{path} cannot be read: {error.strerror}") from None
        room -= len(reports[path])
    unmet = [pattern for pattern in patterns if reports.keys().isdisjoint(xml_files([pattern], folder))]
    return UnitRun(command, finished.status, finished.log, patterns, reports, stale, unmet)

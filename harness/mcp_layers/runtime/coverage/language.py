"""What measuring needs to know of a language, and how it tells the server's own code from other people's."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

from mcp_layers.runtime.job import Job

HOOKS = Path(__file__).with_name("hooks")
"""The files that a server's interpreter loads before the server."""
ORDERS = "MCP_LAYERS_COVERAGE"
"""The variable that names the file from which the hooks learn what to record. They write beside that file."""


class NotMeasured(Exception):
    """The message is the reason, for the user."""


@dataclass(frozen=True)
class OwnCode:
    roots: list[Path]
    """The files at or under these are the server's own, apart from installed packages further down."""
    is_stated: bool
    """Whether `sources` names the roots. If not, and nothing under them runs, the program that the command names counts."""

    def holds(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.roots))


@dataclass(frozen=True)
class Lines:
    path: Path
    code: set[int]
    reached: set[int]
    in_project: bool = True
    """False for a file of the program that the command names, if that lies outside the roots or is installed."""
    source: str | None = None
    """The text, where it does not come from `path`."""
    of_a_launcher: bool = False
    """Their process only started another program, and took no requests itself."""


class Language(ABC):
    """One instance serves one run of a target. Each method may raise NotMeasured."""

    def __init__(self, own: OwnCode) -> None:
        self.own = own

    @abstractmethod
    async def change(self, job: Job, folder: Path) -> Job:
        """Return a job whose processes of this language leave their records in the folder."""

    @abstractmethod
    async def read(self, folder: Path) -> list[Lines]:
        """Return what the records say, once all processes have ended. A file may come more than once."""

    def count_lost(self, folder: Path) -> int:
        """Return how many processes were killed before they could write their records."""
        return 0


def with_variable(job: Job, name: str, first: str, separator: str) -> Job:
    """Return the job with `first` put before whatever the variable holds."""
    value = separator.join(filter(None, [first, job.env.get(name)]))
    return replace(job, env={**job.env, name: value})

"""An instrument changes how a server is launched, and collects something at the end.

engine/instruments.py chooses the instruments of a target.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mcp_layers.model.result import Facts
from mcp_layers.runtime.job import Job
from mcp_layers.runtime.process import Process


@dataclass(frozen=True)
class Launch:
    """The surroundings of one start of the server."""

    port: int
    """The port on which an HTTP server listens."""
    outer_port: int
    """The port of 127.0.0.1 to which we connect. It differs only for a server with a fixed port in a network of its own."""
    tmp: Path
    """The folder that {tmp} stands for."""
    scratch: Path
    """A folder for files of our own. Like `tmp`, it is removed after `collect`."""


class Instrument:
    """One instance serves one run of a target, which may launch many processes. Override only the methods that you need.

    `prepare` and `change` may raise Unavailable, which stops the start without blaming the server.
    """

    name = "an instrument"
    """What a message calls it."""
    needs_a_job = True
    """Whether it is useless without `change`. A container and a server that is already running then refuse to start with it."""
    has_own_network = False
    """Whether the server's ports are not this machine's. The instrument then carries `outer_port` to `port`."""

    async def prepare(self) -> None:
        """Get ready. This is called once, after the build and before the first launch."""

    def placeholders(self) -> Mapping[str, str]:
        """Return more values for the target's command, `args` and `env`, such as {"upstream": url} for {upstream}."""
        return {}

    async def change(self, job: Job, launch: Launch) -> Job:
        """Return the job to start in place of this one. Builds and unit tests never come here."""
        return job

    async def started(self, process: Process, launch: Launch) -> None:
        """Learn of a process that has just been launched. It may not answer yet."""

    async def collect(self, facts: Facts) -> None:
        """Add what was learnt to the facts, and release everything.

        This is called once, when all processes have ended, even if none was launched and `prepare` was never called.
        """

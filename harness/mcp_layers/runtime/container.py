"""Runs things in containers, each through a relay.py process. Also the kind of target whose image is the server."""

import asyncio
import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mcp_layers.model.settings import Container, Target
from mcp_layers.options import NESTED
from mcp_layers.runtime import relay, steps
from mcp_layers.runtime.backend import Unavailable, Workspace
from mcp_layers.runtime.base import BaseBackend
from mcp_layers.runtime.job import Job, inherited
from mcp_layers.runtime.launch import start
from mcp_layers.runtime.log import last_line
from mcp_layers.runtime.process import Process

_ENGINE_SECONDS = 60


def inside(path: Path) -> str:
    """Where a mounted path is in the container: the same place, so that logs name the user's files. C:\\x becomes /C/x."""
    return "/" + path.as_posix().replace(":", "", 1) if path.drive else path.as_posix()


class Image:
    def __init__(self, target: Target, workspace: Workspace, default: str = "") -> None:
        self.settings = target.container if isinstance(target.container, Container) else Container()
        self.name = self.settings.image or default
        self.on_host_network = self.settings.network == "host"
        self._workspace, self._seconds = workspace, target.build_timeout

    async def fetch(self) -> None:
        await steps.once(self._workspace, ("image", self.name), self._fetch)

    async def _fetch(self) -> None:
        finished = await steps.run(self._job({}), f"fetching the image {self.name}", self._seconds, self._workspace)
        if finished.status != 0:
            raise self._unavailable(finished.status, finished.log)

    async def start(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        *,
        program: Sequence[str] = (),
        cwd: Path | None = None,
        mounts: Iterable[Path] | Mapping[Path, str] = (),
        ports: Mapping[int, int] | None = None,
        stdio: bool = False,
        with_engine: bool = False,
    ) -> Process:
        """`program` replaces the image's own, and runs as this user. `ports` maps the container's to this machine's."""
        places = mounts if isinstance(mounts, Mapping) else {path: inside(path) for path in mounts}
        options = {
            "command": list(command) or None,
            "entrypoint": list(program) or None,
            "environment": {NESTED: "1", **env},
            "working_dir": cwd and inside(cwd),
            "mounts": [{"Type": "bind", "Source": str(path), "Target": place} for path, place in places.items()],
            # Under SELinux the other way to read a mount is to relabel the user's files.
            "security_opt": ["label=disable"] if places else None,
            "ports": {} if self.on_host_network else ports or {},
            "stdin_open": stdio,
            "labels": {"mcp-layers.folder": str(self._workspace.folder)},
            **({"network": None, "network_mode": self.settings.network} if self.settings.network else {}),
        }
        user = f"{os.getuid()}:{os.getgid()}" if program and sys.platform != "win32" else None
        process = await start(self._job({"run": options, "user": user, "with_engine": with_engine}, stdio))
        try:
            async with asyncio.timeout(_ENGINE_SECONDS):
                started = await process.logs(relay.STARTED)
            if not started:
                raise self._unavailable(await process.wait(), process.log.since())
        except BaseException as failure:
            await process.stop()
            if isinstance(failure, TimeoutError):
                raise Unavailable(f"the container engine did not start {self.name} within {_ENGINE_SECONDS} s") from None
            raise
        process.log.forget_through(relay.STARTED)
        return process

    def _job(self, request: dict[str, object], stdio: bool = False) -> Job:
        env = {**inherited(), relay.REQUEST: json.dumps({"image": self.name, **request})}
        return Job([sys.executable, "-P", "-W", "ignore", relay.__file__], Path.cwd(), env, stdio, grace=_ENGINE_SECONDS)

    def _unavailable(self, status: int | None, log: str) -> Unavailable:
        if status == relay.NO_ENGINE:
            hint = "Install and start Docker or Podman. DOCKER_HOST says where it listens."
            return Unavailable(f"no container engine answers: {last_line(log)}", hint)
        if status in (relay.NO_IMAGE, None):
            hint = "Pull or build it, or name another with `container = { image = ... }`."
            return Unavailable(f"the image {self.name} could not be fetched: {last_line(log)}", hint)
        return Unavailable(f"the engine could not start {self.name}: {last_line(log)}", "Check the `container` settings.")


class ImageBackend(BaseBackend):
    def __init__(self, target: Target, workspace: Workspace) -> None:
        super().__init__(target, workspace)
        self.image = Image(target, workspace)
        if self.url and self.image.on_host_network and self.image.settings.port:
            self.url = self.url.replace("{port}", str(self.image.settings.port))

    async def build(self) -> None:
        await super().build()
        await self.image.fetch()

    async def start(self, port: int) -> Process:
        inner = self.image.settings.port or port
        words = [*(self.target.command or ()), *self.target.args]
        uses_tmp = any("{tmp}" in word for word in self.target.launch_words)
        if uses_tmp:
            self.tmp.chmod(0o777)  # The image runs as a user of its own choice.
        return await self.image.start(
            self.fill(words, inner),
            self.fill_values(self.target.env, inner),
            mounts=[self.tmp] if uses_tmp else [],
            ports={inner: port} if self.url else {},
            stdio=self.transport == "stdio",
        )

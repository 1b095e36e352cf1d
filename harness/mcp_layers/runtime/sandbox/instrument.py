"""Launches a server in the sandbox, and tells what it did there."""

import asyncio
import os
import re
import subprocess
import tempfile
import time
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from math import inf
from pathlib import Path
from urllib.parse import unquote, urlsplit

from mcp_layers.model.result import Facts
from mcp_layers.model.settings import Target
from mcp_layers.runtime import ports
from mcp_layers.runtime.backend import Unavailable
from mcp_layers.runtime.instrument import Instrument, Launch
from mcp_layers.runtime.job import Job
from mcp_layers.runtime.process import Process
from mcp_layers.runtime.sandbox import private
from mcp_layers.runtime.sandbox.changes import Change, Changes, Snapshot
from mcp_layers.runtime.sandbox.doorway import Doorway
from mcp_layers.runtime.sandbox.files import Files
from mcp_layers.runtime.sandbox.namespaces import Caps, Namespaces, NoSandbox, program
from mcp_layers.runtime.sandbox.network import RESOLVER, Network
from mcp_layers.runtime.sandbox.proof import prove
from mcp_layers.runtime.upstream import certificates
from mcp_layers.runtime.upstream.stand_in import StandIn

_FROM_THE_CACHE = {"npm_config_offline": "true", "npm_config_update_notifier": "false", "UV_OFFLINE": "1"}
# A reply that we make up at the start excuses every later crash, so libraries must not ask for updates or send statistics.
_NO_CALLING_HOME = {"FASTMCP_CHECK_FOR_UPDATES": "off", "NO_UPDATE_NOTIFIER": "1", "DO_NOT_TRACK": "1"}
_PROXY = re.compile(r"(?i)(npm_config_)?(https?_|all_)?proxy")
# We cannot see a refused file or socket file, but we can see what a program says of it.
_WORDS_OF_A_REFUSAL = re.compile(
    r"(?i:read-only file system|readonly database|no space left on device|disk is full|cross-device link|connection refused"
    r"|value too large for defined data type|operation not permitted|permission denied|network is unreachable|resource busy"
    r"|network (?:connectivity )?(?:is|was) disabled|cannot connect to the docker daemon)"
    r"|\b(?:EROFS|ENOSPC|EXDEV|ECONNREFUSED|EOVERFLOW|EPERM|EACCES|ENETUNREACH|EBUSY|ENOTCACHED)\b"
)
# What the clients of a cloud say when their store is empty. They name no path.
_WORDS_OF_AN_EMPTY_STORE = {
    ".aws": r"unable to locate credentials|(?:could not|unable to) (?:load|resolve) credentials|profile \S+ could not be found",
    "gcloud": r"default credentials were not found|could not load the default credentials",
    ".azure": r"az login",
    ".kube": r"invalid kube-config file|no active cluster",
}


class Sandbox(Instrument):
    name = "the sandbox"

    def __init__(self, settings: Target, folder: Path, stand_in: StandIn, *, is_copy: bool, caps: Caps | None = None) -> None:
        """`folder` is the configuration's. Only a copy needs another outer port than a fixed one, which the real server has."""
        self.stand_in, self.has_own_network = stand_in, is_copy
        self._settings, self._caps = settings, caps or Caps()
        self._cwd = (folder / settings.cwd).resolve()
        self._changes = Changes()
        self._obstacles = stand_in.obstacles
        self._resets = [0.0]
        self._more_env: dict[str, str] = {}
        self._doorways: dict[int, Doorway] = {}
        self._open = AsyncExitStack()

    async def prepare(self) -> None:
        self._bubblewrap = program("bwrap", "bubblewrap")
        url = self._settings.url
        if url and ports.local_port(url.replace("{port}", "1")) is None:
            message = f"the sandbox cannot be reached at {urlsplit(url).hostname}"
            raise Unavailable(message, "Give the target a `url` on 127.0.0.1 or localhost.")
        self._own_folder = Path(self._open.enter_context(tempfile.TemporaryDirectory(prefix="mcp-layers-"))).resolve()
        try:
            await self._set_up()
        except OSError as error:
            raise NoSandbox(f"it could not be set up ({error})") from error

    async def _set_up(self) -> None:
        # Both take a moment, and the first is mostly a wait for other processes.
        building = asyncio.create_task(asyncio.to_thread(self._build))
        try:
            self._trust = await asyncio.to_thread(certificates.trust, self._own_folder)
        finally:
            await building
        self._network = Network(self._inside, self._obstacles)
        self._open.callback(self._network.close)
        self.listen_on_named_ports()

    def listen_on_named_ports(self) -> None:
        """Let the stand-in take each port that it asks for, unless that is taken or is the server's own."""
        own_port = ports.stated_port(self._settings.url)
        for port in self.stand_in.ports():
            listener = self._network.listen(port) if port != own_port else None
            if listener:
                self.stand_in.serve(listener)

    def _build(self) -> None:
        env = {**os.environ, **self._settings.env}
        named = [self._cwd, *_paths_in(self._settings.launch_words, self._cwd)]
        self._hidden = private.disguises(env, named)
        temporary = [Path("/tmp"), Path("/var/tmp"), Path(tempfile.gettempdir()), Path(env.get("TMPDIR") or "/tmp")]
        folders = [_nearest_folder(path) for path in [*named, *temporary, *private.homes(env)]]
        written_to = [folder for folder in folders if not any(map(folder.is_relative_to, self._hidden))]
        self._inside = Namespaces(self._caps)
        self._open.callback(self._inside.close)
        self._files = Files(self._inside, self._caps, written_to, {**self._hidden, Path("/etc/resolv.conf").resolve(): RESOLVER})
        prove(self._wrapped)

    def _wrapped(self, command: Sequence[str], cwd: Path, lasting: Path | None = None) -> list[str]:
        self._files.catch_up()
        # Not --die-with-parent, which would leave a server no time to end. The guardian ends all that is left.
        apart = ["--unshare-all", "--share-net", "--unshare-user", "--cap-drop", "ALL", "--new-session"]
        identity = ["--uid", str(os.getuid()), "--gid", str(os.getgid())]
        files = [*self._files.arguments, *(["--bind", str(lasting), str(lasting)] if lasting else [])]
        return [*self._inside.entering, self._bubblewrap, *apart, *identity, *files, "--chdir", str(cwd), "--", *command]

    async def change(self, job: Job, launch: Launch) -> Job:
        env = {name: value for name, value in job.env.items() if not _PROXY.fullmatch(name)}
        env |= _FROM_THE_CACHE | _NO_CALLING_HOME | self._trust | self._more_env
        env["JAVA_TOOL_OPTIONS"] = f"{job.env.get('JAVA_TOOL_OPTIONS', '')} {self._trust['JAVA_TOOL_OPTIONS']}".strip()
        self._network.own_ports.add(launch.port)
        if self._settings.stated_transport != "stdio":
            await self._hold_the_outer_port(launch)
        # What other instruments have the server write in `scratch` has to outlast it.
        return replace(job, command=self._wrapped(job.command, job.cwd, launch.scratch), env=env)

    async def _hold_the_outer_port(self, launch: Launch) -> None:
        if earlier := self._doorways.pop(launch.outer_port, None):
            await earlier.close()
        try:
            self._doorways[launch.outer_port] = Doorway(self._network, launch.outer_port, launch.port)
        except OSError as error:
            raise Unavailable(f"port {launch.outer_port} cannot be led into the sandbox: {error.strerror}") from None

    async def started(self, process: Process, launch: Launch) -> None:
        process.wrapper = self._bubblewrap
        if launch.outer_port in self._doorways:
            self._doorways[launch.outer_port].lead_to(process)

    async def collect(self, facts: Facts) -> None:
        await asyncio.gather(*(doorway.close() for doorway in self._doorways.values()))
        await self._open.aclose()

    def snapshot(self) -> Snapshot:
        return self._changes.snapshot(self._files.uppers)

    def changes(self, before: Snapshot, after: Snapshot) -> dict[Path, Change]:
        return self._changes.between(before, after)

    async def reset(self) -> None:
        """Go back to the files that this machine has. No server may be running."""
        self._look_for_obstacles()
        await asyncio.to_thread(self._files.reset)
        self._resets.append(time.monotonic())
        self._changes = Changes()
        self._more_env = {}
        self.stand_in.reset()

    async def alter(self, env: Mapping[str, str], commands: Iterable[Sequence[str]]) -> None:
        """Run these commands inside, and give each server these variables too. Both last until the next reset."""
        self._more_env = dict(env)
        for command in commands:
            await asyncio.to_thread(
                subprocess.run, self._wrapped(command, Path("/")), stdin=subprocess.DEVNULL, capture_output=True
            )

    def plant(self, name: str, text: str) -> Path:
        """Write a file outside the server's folders, and return its path. It outlasts a reset."""
        path = Path(tempfile.mkdtemp(dir=self._own_folder)) / name
        path.write_text(text, "utf-8")
        return path

    def between_resets(self, moment: float) -> tuple[float, float]:
        """Return the last reset before this moment of `time.monotonic`, and the first one after it."""
        later = bisect(self._resets, moment)
        return self._resets[later - 1], self._resets[later] if later < len(self._resets) else inf

    def obstacles(self, since: float | None = None, until: float = inf) -> list[str]:
        """Return what the sandbox has been seen to refuse, and the caps that have been hit, by default since the last reset."""
        self._look_for_obstacles()
        return self._obstacles.between(self._resets[-1] if since is None else since, until)

    def _look_for_obstacles(self) -> None:
        caps = self._caps
        self._network.note_refusals()
        limits = {"tasks": f"{caps.tasks:,} processes and threads", "memory": f"{caps.memory >> 20:,} MiB of memory"}
        hit = [limits[cap] for cap in self._inside.caps_hit()]
        if self._files.are_full:
            hit.append(f"{caps.written >> 20:,} MiB or {caps.files:,} files written")
        for limit in hit:
            self._obstacles.note(f"the server hit the sandbox's cap of {limit}")

    def refusal_in(self, text: str) -> str:
        """Return what a server's log or error says that may be the sandbox's doing, or else an empty string."""
        if words := _WORDS_OF_A_REFUSAL.search(text):
            return f'the sandbox may have refused something ("{words[0]}")'
        for path in self._hidden:
            saying = _WORDS_OF_AN_EMPTY_STORE.get(path.name)
            if str(path) in text or (saying and re.search(saying, text, re.IGNORECASE)):
                return f"{path} looks empty in the sandbox"
        return ""


def _paths_in(words: Iterable[str], cwd: Path) -> list[Path]:
    """Return what these words would name if they were paths, also after an option, in a URL or in a list such as PATH."""
    parts = {part for word in words for part in [word, word.partition("=")[2], *re.split(r"[=:,;\s]", unquote(word))]}
    return [Path(os.path.realpath(cwd / os.path.expanduser(part))) for part in parts if part and "\0" not in part]


def _nearest_folder(path: Path) -> Path:
    real = Path(os.path.realpath(path))
    return next(folder for folder in [real, *real.parents] if os.path.isdir(folder))

"""What an SDK's folder has to say about it, and which release a name such as `java@1` means."""

import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

Run = Callable[[list[str]], Awaitable[None]]
"""Runs a command in the folder that is being filled, and raises if it fails."""


class Sdk(ABC):
    title: str
    pinned: tuple[str, ...]
    """A release of each major version that the program is written for. The last is the current one."""
    program: Path
    needs: str
    """What the user has to install."""

    @abstractmethod
    async def install(self, release: "Release", folder: Path, project: Path, run: Run) -> None:
        """Fill the folder, which holds a copy of the program and is moved afterwards. `project` is the configuration's folder."""

    @abstractmethod
    def command(self, release: "Release", folder: Path) -> list[str]: ...


@dataclass(frozen=True)
class Release:
    name: str
    version: str

    @property
    def sdk(self) -> Sdk:
        return _sdk(self.name)

    @property
    def major(self) -> str:
        return self.version.partition(".")[0]

    @property
    def title(self) -> str:
        return f"the {self.sdk.title} ({self})"

    def __str__(self) -> str:
        return f"{self.name}@{self.version}"


def release_named(text: str) -> Release:
    """Raise ValueError, whose text completes a sentence about the setting."""
    name, at, version = text.partition("@")
    known = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.ispkg]
    if name not in known:
        raise ValueError(f"names {text!r}, which is no client. Choose from {', '.join(known)}")
    pinned = {one.partition(".")[0]: one for one in _sdk(name).pinned}
    current = _sdk(name).pinned[-1]
    if at and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}\.[0-9]{1,9})?", version):
        raise ValueError(f"names {text!r}, but a major version or an exact one must follow the @, as in {name}@{current}")
    release = Release(name, pinned.get(version, version) or current)
    if release.major not in pinned:
        raise ValueError(f"names {text!r}, but the major versions of {name} that we can drive are {' and '.join(pinned)}")
    return release


def _sdk(name: str) -> Sdk:
    sdk: Sdk = import_module(f"{__package__}.{name}").SDK
    return sdk

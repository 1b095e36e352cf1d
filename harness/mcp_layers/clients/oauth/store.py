"""Keeps registrations and tokens outside the project, in one file for each server and issuer, which only the user can read."""

import hashlib
import os
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError

WITH_SECRET = ("client_secret_basic", "client_secret_post")
"""The methods by which a client that has a secret can prove itself."""

_EARLY_SECONDS = 30


class Saved(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Registration(Saved):
    client_id: str
    client_secret: str = Field("", repr=False)
    method: str = "none"
    """How the client proves itself to the token endpoint."""
    redirect_uri: str = ""
    sdk_refusal: str = ""
    """Why an official SDK would have refused the reply that this came in."""


class Tokens(Saved):
    access_token: str = Field(repr=False)
    refresh_token: str = Field("", repr=False)
    client_id: str = ""
    scope: str = ""
    """What was asked for."""
    issued: float = 0
    lifetime: float | None = None
    sdk_refusal: str = ""
    """Why an official SDK would have refused the reply that these came in."""

    @property
    def seconds_left(self) -> float:
        return float("inf") if self.lifetime is None else self.issued + self.lifetime - time.time()

    @property
    def are_due(self) -> bool:
        """Early enough that a token does not expire on its way."""
        return self.seconds_left < min(_EARLY_SECONDS, (self.lifetime or 0) / 2)


class Entry(Saved):
    server: str = ""
    issuer: str = ""
    token_endpoint: str = ""
    registration: Registration | None = None
    tokens: Tokens | None = None


class Store:
    def __init__(self, server: str, issuer: str, token_endpoint: str) -> None:
        """If any of the three changes, so does the file. What is stored thus goes only to where it came from."""
        from platformdirs import user_state_path

        self._empty = Entry(server=server, issuer=issuer, token_endpoint=token_endpoint)
        name = hashlib.sha256(ascii((server, issuer, token_endpoint)).encode()).hexdigest()[:32]
        self.path = user_state_path("mcp-layers", appauthor=False) / "logins" / f"{name}.json"

    def read(self) -> Entry:
        """A file that cannot be read costs no more than a new login."""
        try:
            return Entry.model_validate_json(self.path.read_text("utf-8-sig"))
        except (OSError, UnicodeError, ValidationError):
            return self._empty

    def save(self, **changes: Saved | None) -> None:
        """The caller holds the lock. Raise OSError."""
        content = self.read().model_copy(update=changes).model_dump_json(indent=2)
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # From its first moment, only its owner can read such a file.
        handle, draft = tempfile.mkstemp(dir=self.path.parent)
        try:
            with open(handle, "w", encoding="utf-8") as file:
                file.write(content)
                file.flush()
                os.fsync(handle)
            os.replace(draft, self.path)
        finally:
            Path(draft).unlink(missing_ok=True)

"""The steps of a login, and how one of them breaks."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum
from typing import Self

from mcp_layers.clients.exchange import Exchange, evidence
from mcp_layers.model.problem import Found, Problem

POSSIBLE = "auth.login-possible"
"""The check for whatever stops a login and is not the server's fault."""


class Step(Enum):
    CHALLENGE = 1, "the 401", "auth.login-demanded"
    RESOURCE = 2, "resource metadata", "auth.oauth-metadata"
    ISSUER = 3, "issuer metadata", "auth.issuer-metadata"
    REGISTRATION = 4, "registration", "auth.client-registered"
    AUTHORIZATION = 5, "authorization", "auth.code-issued"
    TOKEN = 6, "token", "auth.token-issued"
    USE = 7, "use of the token", "auth.token-accepted"
    REFRESH = 8, "refresh", "auth.token-refreshed"

    def __init__(self, number: int, title: str, check: str) -> None:
        self.number, self.title, self.check = number, title, check


class Broken(Found):
    """A login cannot go on. Unless the server is `to_blame`, its verdict is `error`."""

    def __init__(
        self,
        step: Step,
        message: str,
        *shown: Exchange,
        to_blame: bool = True,
        expected: str = "",
        actual: str = "",
        hint: str = "",
    ) -> None:
        self.step, self.last = step, shown[-1] if shown else None
        plain = Problem(check=step.check, message=message, expected=expected, hint=hint)
        self.plain = replace(plain, actual=actual or shown[-1].summary, evidence=evidence(*shown)) if shown else plain
        """For a run that only reads the metadata, and does not log in."""
        named = {shown[-1]: f"{step.title}: {'fails' if to_blame else 'stops'}"} if shown else {}
        super().__init__(
            replace(
                self.plain,
                evidence=evidence(*shown, steps=named) if shown else plain.evidence,
                check=step.check if to_blame else POSSIBLE,
                subject=step.title,
                message=f"the login {'breaks' if to_blame else 'stops'} at step {step.number} ({step.title}): {message}",
                waivable=False,
            )
        )

    def after(self, trail: Mapping[Step, str]) -> Self:
        """Add to the evidence how each earlier step went."""
        earlier = [step for step in Step if step.number < self.step.number]
        self.problem.evidence.earlier_steps = [f"{step.title}: {trail.get(step, 'not needed')}" for step in earlier]
        return self


class NeedsPerson(Broken):
    """The authorization endpoint shows a page, and does not redirect straight back."""

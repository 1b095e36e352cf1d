"""Replaces the secrets in an imported target with ${NAME}, since the configuration is a file to commit."""

import os
import re
from collections.abc import Iterator

from mcp_layers.cli.init.draft import Draft
from mcp_layers.model.redaction import names_a_secret

_SCHEME = r"(?i:bearer|basic|token) +"
_NAMED = re.compile(rf"""(?<![\w.-])([\w.-]+)["']?(?:=|: *(?!//))["']?(?:{_SCHEME})?(?=([^\s"'&;,]+))""")
_UNNAMED = {
    "PASSWORD": re.compile(r"://[^\s/?#@:]*:([^\s/?#]+)@"),
    "TOKEN": re.compile(
        r"(?i:bearer) +([^\s\"']+)|://([^\s/?#@:]{20,})@"
        r"|\b((?:sk[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ)[\w.-]{16,})"
    ),
    # Some hosted servers have the key in their path.
    "KEY": re.compile(r"^https?://[^?#]*?/((?=[\w=-]*\d)[\w=-]{24,})(?=[/?]|$)"),
}
_NO_SECRET = re.compile(r"(?is)|true|false|none|.*\$\{\w+(?::-.*)?\}.*|(?:~|\.{0,2}|[a-z]:)[/\\][\w /\\.-]+\.[a-z\d]{2,4}")


def variable_name(*words: str) -> str:
    return re.sub(r"^(?=\d)", "_", re.sub(r"[^A-Za-z0-9]+", "_", "_".join(words)).strip("_").upper())


class Secrets:
    def __init__(self) -> None:
        self._values: dict[str, str] = {}

    def take_out(self, draft: Draft) -> None:
        settings = draft.settings
        env, headers, command = settings.get("env", {}), settings.get("headers", {}), settings.get("command", [])
        for name, value in env.items():
            env[name] = self._hide(draft, value, name, own_name=True)
        for name, value in headers.items():
            headers[name] = self._hide(draft, value, name)
        for position, (before, word) in enumerate(list(zip(["", *command], command, strict=False))):
            is_value = re.fullmatch(r"--?[\w.-]+", before) and not word.startswith("--")
            command[position] = self._hide(draft, word, before if is_value else "")
        if "url" in settings:
            settings["url"] = self._hide(draft, settings["url"], "")
        used = re.findall(r"\$\{(\w+)\}", repr(settings))
        draft.variables = {name: self._values.get(name) for name in used}
        if any(name not in os.environ for name in used):
            settings["optional"] = True
            draft.notes.append(f"Needs {', '.join(draft.variables)}. Remove `optional`, and a missing variable is an error.")

    def _hide(self, draft: Draft, text: str, name: str, *, own_name: bool = False) -> str:
        if names_a_secret(name):
            scheme = re.match(f"(?:{_SCHEME})?", text)
            kept = scheme[0] if scheme else ""
            return kept + self._refer(draft, text[len(kept) :], name, own_name=own_name)
        pieces, done = [], 0
        for start, end, found in sorted(self._spans(text)):
            if start >= done:
                whole = own_name and end - start == len(text)
                pieces += [text[done:start], self._refer(draft, text[start:end], name if whole else found, own_name=whole)]
                done = end
        return "".join([*pieces, text[done:]])

    def _refer(self, draft: Draft, secret: str, name: str, *, own_name: bool = False) -> str:
        if _NO_SECRET.fullmatch(secret):
            return secret
        if known := next((name for name, value in self._values.items() if value == secret and not own_name), None):
            return f"${{{known}}}"
        stem = variable_name(draft.name, "TOKEN" if name.lower() == "authorization" else name)
        names = [*([variable_name(name)] if own_name else []), stem, *(f"{stem}_{n}" for n in range(2, len(self._values) + 3))]
        return f"${{{next(name for name in names if self._values.setdefault(name, secret) == secret)}}}"

    def _spans(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Where the secrets are, and what to call each."""
        for match in _NAMED.finditer(text):
            if names_a_secret(match[1]):
                # In `--password=a&b`, all the rest is the secret.
                yield match.start(2), len(text) if re.fullmatch(r"[\w.-]+=", text[: match.start(2)]) else match.end(2), match[1]
        for name, pattern in _UNNAMED.items():
            yield from ((*match.span(match.lastindex or 0), name) for match in pattern.finditer(text))
        for name, known in self._values.items():
            yield from ((*match.span(), name) for match in re.finditer(re.escape(known), text) if len(known) >= 12)

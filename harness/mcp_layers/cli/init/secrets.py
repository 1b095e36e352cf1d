"""Replaces the secrets in an imported target with ${NAME}, since the configuration is a file to commit."""

import os
import re

from mcp_layers.cli.init.draft import Draft
from mcp_layers.model.secrets import Span, secrets_in, with_options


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
        command[:] = [self._hide(draft, word, option) for option, word in with_options(command)]
        if "url" in settings:
            settings["url"] = self._hide(draft, settings["url"], "")
        used = re.findall(r"\$\{(\w+)\}", repr(settings))
        draft.variables = {name: self._values.get(name) for name in used}
        if any(name not in os.environ for name in used):
            settings["optional"] = True
            draft.notes.append(f"Needs {', '.join(draft.variables)}. Remove `optional`, and a missing variable is an error.")

    def _hide(self, draft: Draft, text: str, name: str, *, own_name: bool = False) -> str:
        spans = secrets_in(text, name)
        for variable, known in self._values.items():
            spans += [Span(*match.span(), variable) for match in re.finditer(re.escape(known), text) if len(known) >= 12]
        pieces, done = [], 0
        for start, end, found in sorted(spans, key=lambda span: (span.start, -span.end)):
            if start >= done:
                whole = own_name and (end - start == len(text) or found == name)
                pieces += [text[done:start], self._refer(draft, text[start:end], name if whole else found, own_name=whole)]
                done = end
        return "".join([*pieces, text[done:]])

    def _refer(self, draft: Draft, secret: str, name: str, *, own_name: bool = False) -> str:
        if re.search(r"(?s)\$\{\w+(?::-.*)?\}", secret):
            return secret
        if known := next((name for name, value in self._values.items() if value == secret and not own_name), None):
            return f"${{{known}}}"
        stem = variable_name(draft.name, "TOKEN" if name.lower() == "authorization" else name)
        names = [*([variable_name(name)] if own_name else []), stem, *(f"{stem}_{n}" for n in range(2, len(self._values) + 3))]
        return f"${{{next(name for name in names if self._values.setdefault(name, secret) == secret)}}}"

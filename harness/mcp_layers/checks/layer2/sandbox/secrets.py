"""A result goes to a model, and from there into chats and logs, so it must not hold the server's own secrets."""

import re
from collections.abc import Iterator

from mcp_layers.clients.exchange import Exchange
from mcp_layers.engine.registry import watch
from mcp_layers.engine.view import TargetView, per_target
from mcp_layers.model.problem import Problem, require
from mcp_layers.model.redaction import Redactor
from mcp_layers.model.secrets import is_secret_field, secrets_in, with_options

# OAUTH_CLIENT_ID and PUBLIC_KEY are masked to be safe, but a server may show them.
_SURELY_SECRET = re.compile(r"(?i)(?!.*publi).*(?:token|secret|pass(?:word|wd|phrase)?|pwd|key|pat|authorization|credential)s?")
_COULD_BE_A_WORD = re.compile(r"(?s).{0,7}|[A-Za-z]{0,15}")


@per_target
def _given(target: TargetView) -> dict[str, Redactor]:
    """Return what finds each secret in the target's settings, by the name under which the server is given it."""
    settings = target.settings
    named = [*settings.env.items(), *settings.headers.items(), *with_options([*(settings.command or ()), *settings.args])]
    finders: dict[str, Redactor] = {}
    for name, value in named:
        for span in secrets_in(value, name):
            secret = value[span.start : span.end]
            if (
                _SURELY_SECRET.fullmatch(span.name)
                and is_secret_field(span.name, secret)
                and not _COULD_BE_A_WORD.fullmatch(secret)
            ):
                finders.setdefault(name or span.name, Redactor()).add(secret)
    return finders


@watch("results.keep-secrets", severity="warning")
def keep_secrets(exchange: Exchange, target: TargetView) -> Iterator[Problem]:
    """No result shows a secret that the server was given in `env`, in its command or in `headers`."""
    require(exchange.method in ("tools/call", "resources/read", "prompts/get") and exchange.response and _given(target))
    assert exchange.response
    said, asked = exchange.response.raw.decode("utf-8", "replace"), exchange.body.decode("utf-8", "replace")
    for name, finder in _given(target).items():
        if finder.finds(said) and not finder.finds(asked):
            reply = target.reply_to(exchange)
            yield Problem(
                subject=exchange.subject,
                message=f"the {'error' if reply.is_error else 'result'} of {exchange.subject} shows the secret in {name}",
                actual=target.redactor.text(reply.text),
                hint="Leave headers, URLs and settings out of what a tool returns, or mask them.",
                despite_the_sandbox=True,
            )

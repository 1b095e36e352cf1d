"""A chat model for any OpenAI-compatible endpoint. Import it through `stack.imports`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic import SecretStr

from mcp_layers.agent.reasoning import KeepsReasoning
from mcp_layers.clients.http import is_loopback, tls
from mcp_layers.model.settings import Model

_OPENAI_HOSTS = ("api.openai.com", ".azure.com")
_RAW_RESPONSE = "x-stainless-raw-response"
"""The openai library reads this back from its own request."""


class _OwnHeaders(httpx2.AsyncClient):
    """Sends only the model's settings. The libraries add headers from the environment that are meant for another endpoint."""

    def build_request(self, *arguments: Any, headers: Any = None, **options: Any) -> httpx2.Request:
        kept = {name: value for name, value in httpx2.Headers(headers).items() if name == _RAW_RESPONSE}
        return super().build_request(*arguments, headers=kept, **options)


@asynccontextmanager
async def chat_model(settings: Model, *, responses: bool = False) -> AsyncIterator[KeepsReasoning]:
    """On Chat Completions, or else on the Responses API."""
    url = str(settings.base_url)
    local = is_loopback(url)
    network: dict[str, Any] = {"trust_env": not local, "verify": tls(url.startswith("https:") or not local)}
    json = "application/json"
    headers = httpx2.Headers({"Accept": json, "Content-Type": json, "Authorization": f"Bearer {settings.api_key or 'none'}"})
    headers.update(settings.headers)
    async with _OwnHeaders(headers=headers, **network) as client:
        with httpx2.Client(**network) as unused:
            yield KeepsReasoning(
                model=str(settings.name),
                base_url=url,
                api_key=SecretStr("unused"),
                temperature=settings.temperature,
                extra_body=_more_fields(settings, responses=responses) or None,
                timeout=settings.timeout,
                max_retries=settings.retries,
                use_responses_api=responses,
                cache=False,
                openai_proxy=None,
                http_async_client=client,
                http_client=unused,
            )


def _more_fields(settings: Model, *, responses: bool) -> dict[str, Any]:
    fields = dict(settings.extra_body)
    if responses:
        # The endpoint keeps no conversation, as on Chat Completions, so the reasoning has to travel with each request.
        fields = {"store": False, "include": ["reasoning.encrypted_content"]} | fields
        if effort := fields.pop("reasoning_effort", None):
            fields.setdefault("reasoning", {"effort": effort})
    if settings.max_tokens:
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        openai = (urlsplit(str(settings.base_url)).hostname or "").endswith(_OPENAI_HOSTS)
        name = "max_output_tokens" if responses else "max_completion_tokens" if openai else "max_tokens"
        fields.setdefault(name, settings.max_tokens)
    return fields

"""A chat model for any OpenAI-compatible endpoint. Import it through `stack.imports`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import httpx2
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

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
async def chat_model(settings: Model) -> AsyncIterator[ChatOpenAI]:
    url = str(settings.base_url)
    local = is_loopback(url)
    limit: dict[str, Any] = {}
    if settings.max_tokens:
        # OpenAI's reasoning models refuse the old name, and Ollama ignores the new one.
        openai = (urlsplit(url).hostname or "").endswith(_OPENAI_HOSTS)
        limit = {"max_completion_tokens" if openai else "max_tokens": settings.max_tokens}
    network: dict[str, Any] = {"trust_env": not local, "verify": tls(url.startswith("https:") or not local)}
    json = "application/json"
    headers = httpx2.Headers({"Accept": json, "Content-Type": json, "Authorization": f"Bearer {settings.api_key or 'none'}"})
    headers.update(settings.headers)
    async with _OwnHeaders(headers=headers, **network) as client:
        with httpx2.Client(**network) as unused:
            yield ChatOpenAI(
                model=str(settings.name),
                base_url=url,
                api_key=SecretStr("unused"),
                temperature=settings.temperature,
                extra_body=limit | settings.extra_body or None,
                timeout=settings.timeout,
                max_retries=settings.retries,
                use_responses_api=False,
                cache=False,
                openai_proxy=None,
                http_async_client=client,
                http_client=unused,
            )

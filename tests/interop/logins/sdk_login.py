"""Logs in to each address on stdin with the Python SDK, of either major version, and prints why it could not, or null."""

import asyncio
import json
import logging
import sys
from importlib.metadata import version
from urllib.parse import parse_qsl, urlsplit

from mcp.client.auth import OAuthClientProvider
from mcp.shared import auth

IS_FIRST = version("mcp").startswith("1.")
if IS_FIRST:
    import httpx
else:
    import httpx2 as httpx


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def log_in(url, web):
    back = {}

    async def visit(page):
        back.update(parse_qsl(urlsplit((await web.get(page, follow_redirects=False)).headers["location"]).query))

    async def come_back():
        return (back["code"], back["state"]) if IS_FIRST else auth.AuthorizationCodeResult(**back)

    wish = auth.OAuthClientMetadata(redirect_uris=["http://127.0.0.1:17463/callback"], token_endpoint_auth_method="none")
    reply = await web.get(url, auth=OAuthClientProvider(url, wish, Storage(), visit, come_back))
    assert reply.status_code != 401, "the token is refused"


async def main():
    logging.disable()
    # Version 1 has its client follow redirects, and version 2 decides for itself.
    async with httpx.AsyncClient(trust_env=False, follow_redirects=IS_FIRST) as web:
        for line in sys.stdin:
            try:
                await log_in(line.strip(), web)
                print("null", flush=True)
            except Exception as error:
                print(json.dumps(repr(error)), flush=True)


asyncio.run(main())

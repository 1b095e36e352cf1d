"""The Python sample behind OAuth: fastmcp_server.py PORT [ISSUER]. Without an issuer it is its own, with brief tokens."""

import sys

import httpx2
from fastmcp.server.auth import AccessToken, RemoteAuthProvider, TokenVerifier
from fastmcp.server.auth.providers import in_memory
from mcp.server.auth.settings import ClientRegistrationOptions
from server import mcp

port, *issuers = sys.argv[1:]
address = f"http://127.0.0.1:{port}"


class AsksTheIssuer(TokenVerifier):
    async def verify_token(self, token):
        async with httpx2.AsyncClient(trust_env=False, timeout=60) as web:
            user = await web.get(f"{issuers[0]}/userinfo", headers={"Authorization": f"Bearer {token}"})
        return AccessToken(token=token, client_id=user.json()["sub"], scopes=["openid"]) if user.is_success else None


if issuers:
    mcp.auth = RemoteAuthProvider(AsksTheIssuer(required_scopes=["openid"]), issuers, base_url=address)
else:
    in_memory.DEFAULT_ACCESS_TOKEN_EXPIRY_SECONDS = 6
    mcp.auth = in_memory.InMemoryOAuthProvider(
        base_url=address, client_registration_options=ClientRegistrationOptions(enabled=True)
    )
mcp.run("http", host="127.0.0.1", port=int(port), show_banner=False)

"""A FastMCP server that wants a token: protected_server.py PORT TRANSPORT oauth|fixed"""

import sys

from fastmcp import FastMCP
from fastmcp.server.auth import RemoteAuthProvider, StaticTokenVerifier

port, transport, kind = sys.argv[1:]
auth = StaticTokenVerifier({"the-right-token": {"client_id": "tests", "scopes": []}})
if kind == "oauth":
    auth = RemoteAuthProvider(auth, ["https://login.example.invalid"], base_url=f"http://127.0.0.1:{port}")
server = FastMCP("protected", auth=auth)


@server.tool
def divide(a: float, b: float) -> float:
    """Divide a by b."""
    return a / b


server.run(transport, host="127.0.0.1", port=int(port), show_banner=False)

"""Sends a person to the issuer's page, and waits on loopback for the browser to come back."""

import asyncio
import contextlib
import threading
import webbrowser
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from mcp_layers.clients.oauth.grants import Authorization
from mcp_layers.clients.oauth.steps import Broken, Step

WAIT_SECONDS = 300


async def sign_in(asked: Authorization, redirect_uri: str, say: Callable[[str], None]) -> str:
    """Return the path and query with which the browser came back. Raise Broken."""
    home, loop = urlsplit(redirect_uri), asyncio.get_running_loop()
    arrivals: asyncio.Queue[str] = asyncio.Queue()

    class Callback(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            # Any page in the browser can call this port, but only the issuer knows the state.
            is_ours = path == (home.path or "/") and dict(parse_qsl(query)).get("state") == asked.state
            self.send_response(200 if is_ours else 400)
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.end_headers()
            done = b"You can close this page. The terminal says whether mcp-layers is logged in."
            self.wfile.write(done if is_ours else b"This is not the login that mcp-layers waits for: its path or state differs.")
            if is_ours:
                loop.call_soon_threadsafe(arrivals.put_nowait, self.path)

        def log_message(self, format: str, *arguments: object) -> None:
            """The address holds the code."""

    try:
        listener = ThreadingHTTPServer(("127.0.0.1", home.port or 80), Callback)
    except OSError as error:
        message = f"the browser cannot come back to {redirect_uri}: {error.strerror}"
        hint = "End the program that has this port, or give `oauth` a `redirect_uri` with another."
        raise Broken(Step.AUTHORIZATION, message, to_blame=False, hint=hint) from None
    with listener:
        threading.Thread(target=listener.serve_forever, args=(0.05,), daemon=True).start()
        try:
            say(f"Sign in with your browser. If none opens, go to:\n{asked.url}")
            # With some browsers, this returns only when they end.
            threading.Thread(target=webbrowser.open, args=(asked.url,), daemon=True).start()
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(arrivals.get(), WAIT_SECONDS)
        finally:
            listener.shutdown()
    raise Broken(Step.AUTHORIZATION, f"the browser did not come back within {WAIT_SECONDS} s", to_blame=False)

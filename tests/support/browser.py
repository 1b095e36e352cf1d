"""A person at a real browser, for `mcp-layers login`."""

import shutil
import sys

from mcp_layers.runtime.ports import free_port


def chromium_that(does, folder):
    """A program for $BROWSER, which opens its argument, runs one line of Playwright and waits to be sent back."""
    path = folder / "browser"
    path.write_text(f"""#!{sys.executable}
import sys
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch(executable_path={shutil.which("chromium")!r}).new_page()
    page.set_default_timeout(120_000)
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
    page.goto(sys.argv[1])
    {does}
    page.get_by_text("You can close this page").wait_for()
""")
    path.chmod(0o700)
    return path


def free_redirect_uri():
    claim = free_port()
    claim.release()
    return f"http://127.0.0.1:{claim.port}/callback"

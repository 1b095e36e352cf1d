"""Makes report.png from a real run on broken variants of the Python sample. It needs Chromium."""

import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

DOCS = Path(__file__).resolve().parent
REPORT = DOCS.parent / "reports/picture.html"
TARGETS = ("python-layer1-wrong-logic", "python-layer2-missing-tool", "python-layer3-dotted-name")


def run() -> None:
    command = [sys.executable, "-m", "mcp_layers", "check", f"--html={REPORT}", *(f"--target={name}" for name in TARGETS)]
    if subprocess.run(command, cwd=DOCS.parent / "targets/broken", check=False).returncode != 1:
        raise SystemExit("The broken variants must fail.")


def photograph() -> None:
    """From the top of the page to the end of the first cause."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 800}, device_scale_factor=1.25)
        page.goto(REPORT.as_uri())
        bottom = page.locator(".cause").first.evaluate("cause => cause.getBoundingClientRect().bottom")
        page.screenshot(path=DOCS / "report.png", full_page=True, clip={"x": 0, "y": 0, "width": 1200, "height": bottom + 8})


if __name__ == "__main__":
    run()
    photograph()

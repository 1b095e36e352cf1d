"""Measures the HTML report of a run with 5,000 findings: it must stay under 10 MB and open in under two seconds."""

import json
import random
import shutil
import statistics
import sys
import tempfile
import time
import uuid
from pathlib import Path

from mcp_layers.model.result import Evidence, ExchangeRecord, Finding, HttpRecord, Item, Result, TargetResult
from mcp_layers.model.verdict import judge
from mcp_layers.report import page
from playwright.sync_api import sync_playwright

TARGETS, FINDINGS, CHECKS, OPENINGS = 20, 5000, 60, 5
MOST_BYTES, MOST_SECONDS = 10_000_000, 2.0

chance = random.Random(0)
VOCABULARY = ["".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(2, 10))) for _ in range(3000)]


def words(count: int) -> str:
    """Random, so that the page's compression gains less on it than on real text."""
    return " ".join(chance.choices(VOCABULARY, k=count))


def exchange(method: str, reply_words: int) -> ExchangeRecord:
    headers = {"Content-Type": "application/json", "Mcp-Session-Id": uuid.UUID(int=chance.getrandbits(128)).hex}
    return ExchangeRecord(
        transport="http",
        sent=json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"arguments": {"text": words(8)}}}),
        received=[json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"content": [{"type": "text", "text": words(reply_words)}]}})],
        http=HttpRecord(method="POST", url="http://127.0.0.1:8000/mcp", headers=headers, status=200, reply_headers=headers),
    )


def target(name: str, reply_words: int) -> TargetResult:
    items = [
        Item(id=f"mcp-layers.toml::{name}::layer2::tools.rule-{n}", check=f"tools.rule-{n}", layer="layer2", outcome="failed")
        for n in range(CHECKS)
    ]
    opening = [exchange("initialize", 20)]
    findings = [
        Finding(
            check=item.check,
            layer="layer2",
            severity="error",
            effect="fails",
            item=item.id,
            subject=words(1),
            message=words(14),
            expected=words(8),
            actual=words(20),
            hint=words(14),
            rerun=f'pytest "{item.id}"',
            evidence=Evidence(opening=opening, exchanges=[exchange("tools/call", reply_words)], log=words(reply_words)),
        )
        for item in chance.choices(items, k=FINDINGS // TARGETS)
    ]
    return judge(TargetResult(name=name, items=items, findings=findings))


def seconds_to_open(path: Path) -> float:
    """From navigation until the list of findings and the causes with their evidence are in the page, and a frame is drawn."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        times = []
        for _ in range(OPENINGS):
            tab = browser.new_page()
            tab.goto(path.as_uri(), wait_until="commit")
            tab.wait_for_selector(f"body:has(.exchange) .cause:nth-of-type({TARGETS}) .tabs", state="attached")
            times.append(tab.evaluate("new Promise(requestAnimationFrame).then(() => performance.now())") / 1000)
            tab.close()
        return statistics.median(times)


def main() -> int:
    within = True
    for label, reply_words in (("short evidence", 30), ("long evidence", 570)):
        result = Result(targets=[target(f"server-{n}", reply_words) for n in range(TARGETS)], config="mcp-layers.toml")
        started = time.perf_counter()
        html = page.render(result).encode()
        writing = time.perf_counter() - started
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "report.html")
            path.write_bytes(html)
            opening = seconds_to_open(path)
        left_out = html.count(b'"evidence":null')
        print(
            f"{FINDINGS:,} findings, {label}: {len(html) / 1e6:.1f} MB, made in {writing:.1f} s, opens in {opening:.2f} s "
            f"(median of {OPENINGS}), evidence kept for {FINDINGS - left_out:,}"
        )
        within = within and len(html) < MOST_BYTES and opening < MOST_SECONDS
    print(f"{'within' if within else 'OVER'} the limits of {MOST_BYTES / 1e6:.0f} MB and {MOST_SECONDS:.0f} s")
    return 0 if within else 1


if __name__ == "__main__":
    sys.exit(main())

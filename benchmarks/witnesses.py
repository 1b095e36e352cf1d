"""What naming a client adds to a run, and what a bare script takes for the same requests with the same SDK."""

import asyncio
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import bare
from mcp_layers.clients.witnesses.install import installed
from mcp_layers.clients.witnesses.sdk import release_named
from mcp_layers.runtime.backend import Workspace
from mcp_layers.runtime.jar import QUICK_START
from measure import ROOT, ROUNDS, Command, Cost, check, side_by_side

SERVER = "from support import fake, hosts; fake.Fake.transport = 'http'; hosts.main(fake.Fake)"
TARGET = """
[targets.fake]
url = "%s"
calls = [
    { tool = "echo", arguments = { words = "tea" }, equals = "tea" },
    { tool = "divide", arguments = { a = 1, b = 2 }, equals = 0.5 },
]
"""


def _bare_scripts(scratch: Path, url: str) -> dict[str, Command]:
    node, java = (asyncio.run(installed(release_named(name), Workspace(scratch))) for name in ("typescript", "java"))
    (scratch / "node_modules").symlink_to(node / "node_modules")
    shutil.copy(ROOT / "benchmarks/bare.mjs", scratch)
    jars = f"{scratch}{os.pathsep}{java}/lib/*"
    subprocess.run(["javac", "-nowarn", "-cp", jars, "-d", scratch, ROOT / "benchmarks/Bare.java"], check=True)
    return {
        "typescript": Command(["node", "bare.mjs", url], scratch),
        "java": Command(["java", QUICK_START, "-cp", jars, "Bare", url], scratch),
    }


def costs(scratch: Path) -> Iterator[tuple[str, Cost, Cost]]:
    port = bare.free_port()
    url = f"http://127.0.0.1:{port}/mcp"
    (scratch / "mcp-layers.toml").write_text(TARGET % url)
    scripts = _bare_scripts(scratch, url)
    # The other clients' items are left out, since their time would only blur the difference.
    items = ["-k", "lists.served or [typescript or [java"]
    with subprocess.Popen([sys.executable, "-c", SERVER, str(port)], cwd=ROOT / "tests") as server:
        try:
            bare.await_port(port)
            runs = (check(*items, "--client", name, folder=scratch) for name in scripts)
            without, *others = side_by_side(check(*items, folder=scratch), *runs, *scripts.values(), rounds=max(ROUNDS, 7))
        finally:
            server.terminate()
    for name, ours, script in zip(scripts, others, others[len(scripts) :], strict=False):
        yield name, Cost(ours.seconds - without.seconds, 0), script

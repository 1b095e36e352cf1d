"""`node --test` passes a file that exits halfway, and its reports show no sign of it. So a script of ours looks on."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mcp_layers.runtime.steps import Finished

_SCRIPT = Path(__file__).with_suffix(".cjs")
_NODE_TEST = re.compile(rb"\s--test(?![\w-])")


async def watched(
    run: Callable[[dict[str, str]], Awaitable[Finished]], command: list[str], cwd: Path, env: dict[str, str]
) -> Finished:
    """Run unit tests with this environment. The log gains a line for each of Node's test files that exited early."""
    package = cwd / "package.json"
    if not _NODE_TEST.search(" ".join(command).encode() + b"\n" + (package.read_bytes() if package.is_file() else b"")):
        return await run(env)
    with TemporaryDirectory(prefix="mcp-layers-") as folder:
        notes = Path(folder, "unfinished")
        notes.touch()
        options = f"{env.get('NODE_OPTIONS', '')} --require {json.dumps(str(_SCRIPT), ensure_ascii=False)}"
        finished = await run({**env, "NODE_OPTIONS": options.strip(), "MCP_LAYERS_UNFINISHED": str(notes)})
        return replace(finished, log=finished.log + notes.read_text("utf-8"))

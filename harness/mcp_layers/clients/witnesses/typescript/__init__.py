"""The TypeScript SDK. Its first and second major versions are different packages on npm."""

import shutil
from contextlib import suppress
from pathlib import Path

from mcp_layers.clients.witnesses.sdk import Release, Run, Sdk


class TypeScript(Sdk):
    title = "TypeScript SDK"
    pinned = ("1.32.3", "2.6.0")
    program = Path(__file__).with_name("witness.mjs")
    needs = "Node.js 20 or newer, with npm"

    async def install(self, release: Release, folder: Path, project: Path, run: Run) -> None:
        package = "@modelcontextprotocol/sdk" if release.major == "1" else "@modelcontextprotocol/client"
        # npm reads a project's registry settings only in the folder that it installs into.
        with suppress(FileNotFoundError):
            shutil.copy(project / ".npmrc", folder)
        plain = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-package-lock", "--no-bin-links"]
        await run(["npm", "install", "--prefix", str(folder), *plain, f"{package}@{release.version}"])
        (folder / ".npmrc").unlink(missing_ok=True)

    def command(self, release: Release, folder: Path) -> list[str]:
        return ["node", str(folder / self.program.name), release.major]


SDK = TypeScript()

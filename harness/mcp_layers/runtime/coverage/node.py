"""Node.js: a preloaded script asks V8 which code ran, and follows the source maps back to the lines that people wrote."""

import json
from pathlib import Path

from mcp_layers.runtime.coverage.language import HOOKS, Language, Lines, NotMeasured, with_variable
from mcp_layers.runtime.job import Job


class Node(Language):
    async def change(self, job: Job, folder: Path) -> Job:
        options = [*job.env.get("NODE_OPTIONS", "").split(), *(job.command if Path(job.command[0]).stem == "node" else ())]
        if "--permission" in options or "--experimental-permission" in options:
            raise NotMeasured("Node's permission model does not let a script ask which lines ran")
        script = json.dumps(str(HOOKS / "preload.cjs"), ensure_ascii=False)
        return with_variable(job, "NODE_OPTIONS", f"--require {script}", " ")

    async def read(self, folder: Path) -> list[Lines]:
        found = []
        for record in folder.glob("*.node"):
            for file in json.loads(record.read_bytes()):
                if file["isBundle"]:
                    raise NotMeasured(f"{Path(file['path']).name} is bundled or minified, and has no source map")
                path, code, reached = Path(file["path"]), set(file["code"]), set(file["reached"])
                found.append(Lines(path, code, reached, file["inProject"], file["source"], file["isLauncher"]))
        return found

    def count_lost(self, folder: Path) -> int:
        return len(list(folder.glob("*.node-draft")))

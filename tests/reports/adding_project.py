"""A user's project around adding_server.py, with a shell to run commands in."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import jsonschema

ROOT = Path(__file__).parents[2]
SCHEMA = json.loads((ROOT / "docs" / "result.schema.json").read_text())

STDIO = 'command = ["{python}", "server.py"]'
CALLS = """
calls = [
    { tool = "add", arguments = { a = 2, b = 3 }, equals = 5 },
    { tool = "multiply", arguments = { a = 2, b = 3 }, equals = 6 },
]
"""


class Project:
    def __init__(self, folder):
        self.folder, self.reports = folder, folder / "reports"
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "GITHUB_", "FORCE_COLOR"))},
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        }
        folder.mkdir()
        shutil.copy(Path(__file__).with_name("adding_server.py"), folder / "server.py")
        self.configure(f"[targets.calc]\n{STDIO}{CALLS}")
        self.faults()

    def configure(self, text):
        (self.folder / "mcp-layers.toml").write_text(text, encoding="utf-8")

    def faults(self, **faults):
        (self.folder / "faults.json").write_text(json.dumps(faults))

    def start(self, script, stderr=subprocess.STDOUT, **variables):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": stderr, "encoding": "utf-8"}
        return subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", script], cwd=self.folder, env=self.environment | variables, **streams
        )

    def run(self, script, status=0, **variables):
        """What the script prints. It must end with this status, and with no traceback."""
        with self.start(script, **variables) as process:
            output = process.communicate()[0]
        assert process.returncode == status, output
        assert "Traceback" not in output
        return output

    def result(self, path="reports/result.json"):
        """Every real result is also held to the published schema."""
        data = json.loads((self.folder / path).read_bytes())
        jsonschema.validate(data, SCHEMA)
        return data

    def target(self):
        (only,) = self.result()["targets"]
        return only

    def verdicts(self, path="reports/result.json"):
        return {target["name"]: target["verdict"] for target in self.result(path)["targets"]}

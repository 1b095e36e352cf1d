"""A user's project in a temporary folder, in which the real commands run."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

from support.inside import Judged

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent


@dataclass
class Ran:
    status: int
    output: str
    folder: Path

    def __repr__(self):
        return f"exit {self.status}\n{self.output}"

    @property
    def result(self):
        path = self.folder / "reports/result.json"
        assert path.exists(), self
        return json.loads(path.read_bytes())

    def target(self, name=None, *, with_a_bug=False):
        judged = Judged(next(target for target in self.result["targets"] if name in (None, target["name"])))
        assert with_a_bug or not judged.of("harness.no-bug"), judged
        return judged


def environment(**more):
    """With this interpreter's commands first, and nothing of the pytest run that we are in."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PYTEST_", "GITHUB_STEP"))}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return inherited | {"PATH": path, "PYTHONPATH": str(TESTS)} | more


class Project:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return path

    def server(self, body="pass", name="server.py"):
        """A script that serves a Fake with this class body. Over HTTP, its argument is the port."""
        head = (
            "from support.fake import *\nfrom support.hosts import main\nfrom support.web import Reply\n\nclass Server(Fake):\n"
        )
        return self.write(name, f"{head}{textwrap.indent(textwrap.dedent(body), '    ')}\n\nmain(Server)\n")

    def configure(self, more="", name="fake"):
        """One target, which runs server.py on stdio."""
        head = f'[targets.{name}]\ncommand = ["{{python}}", "server.py"]\n'
        return self.write("mcp-layers.toml", head + textwrap.dedent(more))

    def run(self, *command, cwd=".", **env):
        done = subprocess.run(
            command,
            cwd=self.folder / cwd,
            env=environment(**env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=600,
        )
        return Ran(done.returncode, done.stdout.decode("utf-8", "replace"), self.folder / cwd)

    def check(self, *arguments, **how):
        return self.run("mcp-layers", "check", *arguments, **how)

    def pytest(self, *arguments, **how):
        return self.run("pytest", "-p", "no:langsmith_plugin", *arguments, **how)

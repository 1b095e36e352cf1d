"""The package as users get it, away from the checkout."""

import shutil
import subprocess
import sys

import pytest
from support.project import ROOT

SERVER = '''
from fastmcp import FastMCP

server = FastMCP("mine")

@server.tool(annotations={"readOnlyHint": True, "openWorldHint": False})
def double(number: int) -> int:
    """Doubles a number."""
    return 2 * number

server.run(show_banner=False)
'''


def wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return str(next(folder.glob("*.whl")))


def repository(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, pytest.param(repository, marks=pytest.mark.long)])
@pytest.mark.long
def test_an_install_gives_a_verdict_with_no_configuration(project, tmp_path_factory, source):
    home = tmp_path_factory.mktemp("install")
    python = home / "bin/python"
    uv = shutil.which("uv")
    subprocess.run([sys.executable, "-m", "venv", *(["--without-pip"] if uv else []), home], check=True)
    install = [uv, "pip", "install", "-p", python] if uv else [python, "-m", "pip", "install"]
    subprocess.run([*install, "-q", source(tmp_path_factory.mktemp("dist"))], cwd=home, check=True)
    project.write("server.py", SERVER)
    ran = project.run(home / "bin/mcp-layers", "check", "--", python, "server.py", PYTHONPATH="")
    target = ran.target()
    assert (ran.status, target.verdict, target.layers["layer2"], target.layers["layer3"]) == (0, "passed", "passed", "passed"), (
        ran
    )
    assert "<html" in (project.folder / "reports/report.html").read_text(encoding="utf-8")

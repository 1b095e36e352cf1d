"""Layer 1's pytest, in an environment that does not have this package."""

import sys
from pathlib import Path

import pytest
from support.inside import judge

CONFTEST = '''
from mcp_layers import NotApplicable, Probe, Problem, check

@check("team.holds", severity="note")
async def holds(server: Probe):
    """It holds."""
    yield Problem()
'''
TESTS = """
import mcp_layers, pytest

def test_logic(): assert not hasattr(mcp_layers, "__file__")

@pytest.mark.layer1
def test_marked(): pass

@pytest.mark.layer1
def test_name(mcp_target): assert False

@pytest.mark.layer2
def test_served(): assert False

async def test_client(mcp_client): assert False
"""


def test_a_conftest_may_import_us_and_the_layers_tests_are_left_out(project):
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py.py"):
        project.write("only-pytest/.keep", "").with_name(name).symlink_to(Path(pytest.__file__).parents[1] / name)
    project.write("conftest.py", CONFTEST)
    project.write("test_mine.py", TESTS)
    unit = {
        "command": [
            sys.executable,
            "-S",
            "-m",
            "pytest",
            "-q",
            "--strict-markers",
            "-Werror",
            "--junitxml=unit.xml",
            "test_mine.py",
        ],
        "env": {"PYTHONPATH": "only-pytest"},
        "junit": "unit.xml",
    }
    judged = judge(None, "unit.*", options={"folder": project.folder}, unit=unit, command=["server"])
    assert (judged.verdict, [test.name for test in judged.facts.unit_tests]) == ("passed", ["test_logic", "test_marked"]), judged

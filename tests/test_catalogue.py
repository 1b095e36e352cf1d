import ast
import re
import runpy
from pathlib import Path

import mcp_layers.checks
import pytest
from mcp_layers.cli import main
from mcp_layers.engine.registry import catalogue
from support.project import ROOT


def asserted(method):
    for path in Path(__file__).parent.rglob("test_*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == method:
                named = node.args[:1] if method == "fails" else node.args
                yield from (argument.value for argument in named if isinstance(argument, ast.Constant))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fails", "passes"])
def test_each_check_has_a_test_in_which_it(method):
    assert sorted(set(catalogue()) - set(asserted(method))) == []


def test_it_has_the_rules_that_the_engine_declares(project):
    script = """
import importlib, pkgutil
from mcp_layers import engine
from mcp_layers.engine.registry import catalogue

known = set(catalogue())
for module in pkgutil.walk_packages(engine.__path__, "mcp_layers.engine."):
    importlib.import_module(module.name)
print(sorted(set(catalogue()) - known))
"""
    assert project.run("python", "-c", script).output == "[]\n"


def test_the_page_in_the_docs_is_current(capsys):
    main(["checks", "--markdown"])
    assert capsys.readouterr().out == (ROOT / "docs/checks.md").read_text(encoding="utf-8"), "run `make docs`"


def test_the_table_of_the_specification_is_current_and_names_only_checks_that_exist():
    page = runpy.run_path(str(ROOT / "docs/musts.py"))["page"]()
    assert f"{page}\n" == (ROOT / "docs/specification.md").read_text(encoding="utf-8"), "run `make docs`"


def test_no_rule_reaches_into_the_state_of_a_run():
    rules = Path(mcp_layers.checks.__file__).parent.rglob("*.py")
    assert [path.name for path in rules if re.search(r"\b(?:server|target|client)\.run\b", path.read_text("utf-8"))] == []

"""The place of a crash in the project's own code, and the usage of a program that will not serve."""

import subprocess
import sys
from pathlib import Path

import pytest
from mcp_layers.runtime.crashes import crash_line, usage
from runtime.backends import needs_maven, needs_node, write

SAVED = Path(__file__).with_name("saved_logs")


def output(folder, files, *command):
    write(folder, files)
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8").stdout


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("import json\ndef load():\n json.loads('')\nload()", "json.decoder.JSONDecodeError: Expecting value"),
        ("import os\ntry:\n os.environ['NO_KEY']\nexcept KeyError as e:\n raise RuntimeError('x') from e", "KeyError: 'NO_KEY'"),
        ("\n\ndef (", "SyntaxError: invalid syntax"),
        ("\ndef load():\n raise ExceptionGroup('all', [ValueError('port')])\nload()", "ValueError: port"),
        (
            "import pydantic\nSettings = pydantic.create_model('Settings', api_key=(str, ...))\nSettings()",
            "pydantic_core._pydantic_core.ValidationError: 1 validation error for Settings api_key Field required",
        ),
    ],
    ids=["in a library", "chained", "syntax", "group", "settings"],
)
def test_python(tmp_path, code, said):
    line = crash_line(output(tmp_path, {"app.py": code}, sys.executable, "app.py"))
    assert line.startswith(said) and line.endswith("app.py:3)"), line


INSTALLED = "env/lib/site-packages"


@pytest.mark.parametrize(
    ("script", "code", "place"),
    [
        ("from shop import main\nsys.exit(main())", "def main():\n library.fail()", "shop/__init__.py:3"),
        ("from shop import main\nsys.exit(main())", "\nlibrary.fail()", "shop/__init__.py:3"),
        ("import runpy\nsys.exit(runpy.run_module('shop.x').get())", "\nlibrary.fail()", "shop/__init__.py:3"),
        ("import library\nlibrary.fail()", "", "bin/shop:3"),
    ],
    ids=["when it runs", "when it is imported", "through the standard library", "a script that does its own work"],
)
def test_the_place_is_in_an_installed_package_and_not_in_its_launcher(tmp_path, script, code, place):
    files = {
        "env/bin/shop": f"import sys; sys.path.insert(0, {str(tmp_path / INSTALLED)!r})\n{script}",
        f"{INSTALLED}/shop/__init__.py": f"import library\n{code}",
        f"{INSTALLED}/library.py": "def fail():\n raise KeyError('SHOP_KEY')",
    }
    line = crash_line(output(tmp_path, files, sys.executable, "env/bin/shop"))
    assert line.startswith("KeyError: 'SHOP_KEY'") and line.endswith(f"{place})"), line


@needs_node
def test_the_place_is_in_an_installed_node_package(tmp_path):
    files = {
        "node_modules/library/index.js": "module.exports = () => { throw new TypeError('no key') }",
        "node_modules/@shop/server/cli.js": "\n\nrequire('library')()",
    }
    assert crash_line(output(tmp_path, files, "node", "node_modules/@shop/server/cli.js")).endswith("server/cli.js:3)")


@needs_node
@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        ("app.js", "\n\nrequire('library')()", "TypeError: no key"),
        ("app.mjs", "import fail from 'library'\n\nawait fail()", "TypeError: no key"),
        ("app.js", "\n\nrequire('absent')", "Error: Cannot find module 'absent'"),
        ("app.js", "\n\nthrow new Error(JSON.stringify([{ path: 'KEY' }], null, 2))", 'Error: [ { "path": "KEY" } ]'),
        ("app.js", "\n\nlet = = 1", "SyntaxError: Unexpected token"),
    ],
)
def test_node(tmp_path, name, code, said):
    library = {"node_modules/library/index.js": "module.exports = () => { throw new TypeError('no key') }"}
    line = crash_line(output(tmp_path, {name: code, **library}, "node", name))
    assert line.startswith(said) and line.endswith(f"{name}:3)"), line


@needs_maven
def test_java(tmp_path):
    code = """class App { public static void main(String[] args) {
        try { port(); } catch (Exception e) { throw new IllegalStateException("start", e); } }
        static void port() { Integer.parseInt("eighty"); } }"""
    line = crash_line(output(tmp_path, {"App.java": code}, "java", "App.java"))
    assert line == 'java.lang.NumberFormatException: For input string: "eighty" (at App.port(App.java:3))'


def test_spring():
    log = (SAVED / "spring-bean.txt").read_text()
    assert crash_line(log).endswith("Illegal character in path at index 1: a b (at orchard.App$Tools.<init>(App.java:16))")


def test_go():
    assert crash_line((SAVED / "go-panic.txt").read_text()).endswith("missing closing ): `(` (at /project/main.go:4)")
    assert usage((SAVED / "go-flag.txt").read_text()).startswith("flag provided but not defined: -stdio\nUsage of")


def test_a_crash_within_libraries_alone_has_no_place(tmp_path):
    assert crash_line(output(tmp_path, {}, sys.executable, "-c", "import json; json.loads('')")).endswith("(char 0)")


def test_the_objection_comes_before_the_usage(tmp_path):
    code = "import argparse; parser = argparse.ArgumentParser('app'); parser.add_argument('root'); parser.parse_args()"
    assert usage(output(tmp_path, {}, sys.executable, "-c", code)).splitlines() == [
        "app: error: the following arguments are required: root",
        "usage: app [-h] root",
    ]


def test_other_talk_of_usage_is_not_one(tmp_path):
    assert usage("Memory usage: 40 MB\nready") == ""
    assert usage(output(tmp_path, {}, sys.executable, "-c", "print('Usage: app', flush=True); 1 / 0")) == ""

"""Which files `check` takes for the layers', without importing them."""

import pytest
from mcp_layers.plugin import isolated_install

MARKED = "import pytest\n@pytest.mark.layer2\ndef test_it(): pass"
TAKES = "def test_it(mcp_client): pass"
WRAPS = "import pytest\n@pytest.fixture\ndef shop(mcp_client): pass"
SHOPS = "def test_it(shop): pass"


def read(project, settings, files):
    for name, text in ({"pytest.ini": f"[pytest]\n{settings}"} | files).items():
        project.write(name, text)
    return isolated_install.project_files([str(project.folder)], [project.folder])


@pytest.mark.parametrize(
    ("settings", "files"),
    [
        ("python_files = *_spec.py", {"server_spec.py": MARKED}),
        ("python_files = specs/*.py", {"specs/server.py": MARKED}),
        ("addopts = --absent -p absent -o python_files=it_*.py", {"it_works.py": MARKED}),
        ("python_functions = should_", {"test_it.py": "def should_list(mcp_client): pass"}),
        ("", {"tests/target/test_it.py": TAKES}),
        ("norecursedirs = none", {".checks/build/venv/test_it.py": TAKES}),
        ("testpaths = dist/checks", {"dist/checks/test_it.py": TAKES}),
        ("usefixtures = mcp_target", {"test_it.py": "def test_it(): pass"}),
        ("", {"test_it.py": "from pytest import mark as m\npytestmark = m.layer3"}),
        ("", {"test_it.py": "import pytest\npytestmark = getattr(pytest.mark, 'layer2')"}),
        ("", {"test_it.py": "import pytest\n@pytest.mark.usefixtures('mcp_target')\ndef test_it(): pass"}),
        ("", {"test_it.py": TAKES + " ("}),
        ("", {"test_it.py": b"\xef\xbb\xbfimport kit\r\n", "kit.py": MARKED}),
        ("", {"test_it.py": f"# coding: latin-1\n# é\n{TAKES}".encode("latin-1")}),
        ("norecursedirs = kit", {"test_it.py": "from kit import (\n  a,\n)", "kit/a.py": "from .b import *", "kit/b.py": TAKES}),
        ("", {"a/test_it.py": SHOPS, "conftest.py": WRAPS}),
        ("", {"a/test_it.py": TAKES, "conftest.py": WRAPS.replace("shop", "mcp_client")}),
        ("", {"test_it.py": "", "conftest.py": WRAPS.replace("fixture", "fixture(autouse=True)")}),
        ("", {"test_it.py": SHOPS, "conftest.py": "pytest_plugins = ['kit']", "kit/__init__.py": WRAPS}),
        ("addopts = -p kit.shops", {"test_it.py": SHOPS, "kit/shops.py": WRAPS}),
        ("", {"conftest.py": "import rules", "rules.py": "from mcp_layers import check"}),
    ],
)
def test_what_pytest_would_find_is_found(project, settings, files):
    if "-o python_files" in settings and pytest.version_tuple < (9, 1):
        pytest.skip("this needs pytest 9.1")
    assert read(project, settings, files).concern_layers


@pytest.mark.parametrize(
    "files",
    [
        {"test_it.py": "import app", "app.py": "class Agent:\n    def __init__(self, mcp_client): self.layer1 = 'layer2'"},
        {"test_it.py": TAKES, "conftest.py": "import pytest\n@pytest.fixture(name='mcp_client')\ndef theirs(): pass"},
        {"test_it.py": "def test_it(): pass", "conftest.py": WRAPS},
        {"test_it.py": "from app import shops", "kit/shops.py": WRAPS},
        {"test_it.py": "def test_it(item): item.add_marker('slow'); assert item.layer == 'layer2'"},
        {"test_it.py": f"SOURCE = {MARKED!r}"},
        {"build/test_it.py": MARKED, "env/pyvenv.cfg": "", "env/test_it.py": MARKED},
        {"example/mcp-layers.toml": "", "example/test_it.py": MARKED},
        {"pytest.ini": "[not an ini", "test_it.py": ""},
    ],
)
def test_a_project_that_only_uses_the_same_words_is_left_alone(project, files):
    assert not read(project, "", files).concern_layers


def test_links_are_followed_but_not_in_circles(project, tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    (shared / "test_it.py").write_text(MARKED)
    (shared / "back").symlink_to(project.folder)
    (project.folder / "shared").symlink_to(shared)
    assert read(project, "", {}).tests == [project.folder / "shared/test_it.py"]

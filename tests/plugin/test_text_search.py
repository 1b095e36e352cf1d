"""Which of the files that pytest has not collected seem to hold tests of the layers."""

from types import SimpleNamespace

import pytest
from mcp_layers.plugin import pytest_internals
from mcp_layers.plugin.text_search import TextSearch

MARKED = "import pytest\n@pytest.mark.layer2\ndef test_it(): pass"
TAKES = "def test_it(mcp_client): pass"
WRAPS = "import pytest\n@pytest.fixture\ndef shop(mcp_client): pass"
SHOPS = "def test_it(shop): pass"
PLAIN = "def test_it(): pass"


def search(project, files, *, loaded=(), **settings):
    for name, text in files.items():
        project.write(name, text)
    settings = {"python_files": ["test_*.py"], "norecursedirs": [".*", "build"], "usefixtures": []} | settings
    plugins = {str(project.folder / name) for name in loaded}
    manager = SimpleNamespace(has_plugin=plugins.__contains__, get_plugins=set)
    return TextSearch(SimpleNamespace(getini=settings.get, rootpath=project.folder, pluginmanager=manager), [project.folder])


@pytest.mark.parametrize(
    ("settings", "files"),
    [
        ({"python_files": ["*_spec.py"]}, {"server_spec.py": MARKED}),
        ({"python_files": ["specs/*.py"]}, {"specs/server.py": MARKED}),
        ({"norecursedirs": []}, {".checks/build/venv/test_it.py": TAKES}),
        ({"usefixtures": ["mcp_target"]}, {"test_it.py": PLAIN}),
        ({}, {"test_it.py": "async def should_list(\n    self,\n    mcp_client,\n): pass"}),
        ({}, {"tests/target/test_it.py": TAKES}),
        ({}, {"test_it.py": "from pytest import mark as m\npytestmark = m.layer3"}),
        ({}, {"test_it.py": "import pytest\npytestmark = getattr(pytest.mark, 'layer2')"}),
        ({}, {"test_it.py": "import pytest\n@pytest.mark.usefixtures('mcp_target')\ndef test_it(): pass"}),
        ({}, {"test_it.py": TAKES + " ("}),
        ({}, {"test_it.py": b"\xef\xbb\xbfimport kit\r\n", "kit.py": MARKED}),
        ({}, {"test_it.py": f"# coding: latin-1\n# é\n{TAKES}".encode("latin-1")}),
        ({}, {"test_it.py": "from kit import (\n  a,\n)", "kit/a.py": TAKES}),
        ({}, {"a/test_it.py": SHOPS, "conftest.py": WRAPS}),
        ({}, {"a/test_it.py": TAKES, "conftest.py": WRAPS.replace("shop", "mcp_client")}),
        ({}, {"test_it.py": SHOPS, "conftest.py": "pytest_plugins = ['kit']", "kit/__init__.py": WRAPS}),
        ({}, {"conftest.py": "import rules", "rules.py": "from mcp_layers import check"}),
    ],
)
def test_signs_of_the_layers_are_found(project, settings, files):
    assert search(project, files, **settings).finds_layers_in(project.folder)


@pytest.mark.parametrize(
    "files",
    [
        {"test_it.py": "import app", "app.py": "class Agent:\n    def use(self, mcp_client): self.layer1 = 'layer2'"},
        {"test_it.py": TAKES, "conftest.py": "import pytest\n@pytest.fixture(name='mcp_client')\ndef theirs(): pass"},
        {"test_it.py": "from app import mcp_client\ndef test_it(): mcp_client.connect()"},
        {"test_it.py": "def test_it(item): item.add_marker('slow'); assert item.layer == 'layer2'"},
        {"build/test_it.py": MARKED, "env/pyvenv.cfg": "", "env/test_it.py": MARKED},
        {"example/mcp-layers.toml": "", "example/test_it.py": MARKED},
    ],
)
def test_a_project_that_only_uses_the_same_words_is_left_alone(project, files):
    assert not search(project, files).finds_layers_in(project.folder)


@pytest.mark.parametrize(
    ("conftest", "test", "is_found"),
    [(WRAPS, SHOPS, True), (WRAPS, PLAIN, False), (WRAPS.replace("fixture", "fixture(autouse=True)"), PLAIN, True)],
)
def test_pytest_says_which_fixtures_of_a_loaded_conftest_lead_to_ours(project, monkeypatch, conftest, test, is_found):
    monkeypatch.setattr(pytest_internals, "known_fixtures", lambda config: [("shop", ("till",)), ("till", ("mcp_client",))])
    searched = search(project, {"conftest.py": conftest, "test_it.py": test}, loaded=["conftest.py"])
    assert searched.finds_layers_in(project.folder / "test_it.py") == is_found


def test_links_are_followed_but_not_in_circles(project, tmp_path_factory):
    shared = tmp_path_factory.mktemp("shared")
    (shared / "test_it.py").write_text(MARKED)
    (shared / "back").symlink_to(project.folder)
    (project.folder / "shared").symlink_to(shared)
    assert search(project, {}).test_files == [project.folder / "shared/test_it.py"]

import fnmatch
import re
import subprocess
import sys
import tomllib

import pytest
from mcp_layers.config.load import Configuration
from mcp_layers.engine.registry import catalogue
from support.project import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "tests/README.md", ROOT / "targets/README.md"]
FILE_ENDINGS = (".py", ".js", ".json", ".md", ".toml", ".xml")
NOT_CHECKS = {"build.gradle", "resources.subscribe", "server.address"}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


@each_page
def test_each_configuration_loads(page):
    for block in blocks(page, "toml"):
        data = tomllib.loads(block)
        # A fragment leaves out how to start its target.
        targets = {"calc": {}} | data.get("targets", {})
        for target in targets.values():
            if not target.keys() & {"command", "maven", "gradle", "jar", "url", "container", "extends"}:
                target["command"] = ["server"]
        Configuration(data | {"targets": targets}, page.name, ROOT).require_known_checks(catalogue())


@each_page
def test_each_link_leads_somewhere(page):
    for path, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))):
        linked = page.parent / path if path else page
        assert linked.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", prose(linked))
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], path


# The architecture page names attributes, and checks that its reader is to add.
@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "architecture.md"], ids=lambda page: page.name)
def test_each_check_that_is_named_exists(page):
    areas = "|".join({id.partition(".")[0] for id in catalogue()})
    named = re.findall(rf"(?<![\w./@-])(?:{areas})\.(?:[a-z][a-z0-9-]*|\*)(?![\w(/-]|\.\w)", page.read_text(encoding="utf-8"))
    ids = [name for name in named if not name.endswith(FILE_ENDINGS) and name not in NOT_CHECKS]
    assert [id for id in ids if not fnmatch.filter(catalogue(), id)] == []


def test_the_readme_lists_each_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_reference_is_current():
    made = subprocess.run([sys.executable, ROOT / "docs/reference.py"], check=True, stdout=subprocess.PIPE, encoding="utf-8")
    assert made.stdout == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), "run `make docs`"


def test_the_published_schemas_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/schemas.py", tmp_path], check=True)
    for name in ("mcp-layers.schema.json", "result.schema.json"):
        assert (tmp_path / name).read_bytes() == (ROOT / "docs" / name).read_bytes(), "run `make docs`"


def write_named_blocks(project, page):
    for block in blocks(page, "python") + blocks(page, "toml"):
        if named := re.match(r"# (\S+)\n", block):
            project.write(named[1], block)


@pytest.mark.long
def test_getting_started_with_python(project):
    write_named_blocks(project, ROOT / "docs/getting-started.md")
    saved = project.run("mcp-layers", "snapshot", "--calls")
    assert saved.status == 0, saved
    ran = project.check("--strict")
    assert (ran.status, set(ran.target().layers.values())) == (0, {"passed"}), ran
    project.write("server.py", (project.folder / "server.py").read_text(encoding="utf-8").replace("1.2,", "1.25,"))
    changed = project.check("--no-gate", "-k", "same-results")
    assert [finding.subject for finding in changed.target().of("contract.same-results")] == ["gross"], changed


@pytest.mark.stack
@pytest.mark.long
def test_writing_tests(project):
    page = ROOT / "docs/writing-tests.md"
    write_named_blocks(project, page)
    project.write("test_mine.py", blocks(page, "python")[0])
    project.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    project.configure(f"cwd = '{ROOT / 'targets/python'}'", name="calc")
    ran = project.pytest("-k", "test_mine or team")
    assert [item.outcome for item in ran.target().items if item.check == "test.passes"] == ["passed"] * 3, ran
    assert [finding.subject for finding in ran.target().of("team.snake-case")] == ["getCityInfo"]

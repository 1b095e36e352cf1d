"""Reports are written whole or not at all, and stored files are read back or refused clearly."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from in_a_shell import SCHEMA
from made_results import HOSTILE, finding, result, saying, target
from mcp_layers.report import files
from support.project import TESTS


@pytest.fixture
def places(tmp_path):
    return files.Destinations(*(tmp_path / "out" / name for name in ("result.json", "report.html", "junit.xml", "summary.md")))


def write_as_a_user(places, before):
    """Write a failed run's reports from another process, after the Python in `before`. Root would ignore permissions."""
    program = f"""
import os, resource, signal, sys
from pathlib import Path
from made_results import finding, result, target
from mcp_layers.report import files, junit, markdown, page
run = result(target("calc", finding()))
for render in (junit.render, markdown.render, page.render):
    render(run)
html = page.render(run)
page.render = lambda run: html
os.chdir({str(places.json.parent)!r})
places = files.Destinations(*map(Path, {[path.name for path in places.paths]}))
{before}
for step in (lambda: files.remove(places), lambda: files.write(run, places)):
    try:
        step()
    except files.CannotWrite as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.stderr == ""
    return done.stdout


def test_a_result_is_read_back_as_it_was_written(places):
    run = result(target("calc", finding(actual="杭州")))
    files.write(run, places)
    assert files.read(places.json) == run
    assert sorted(places.json.parent.iterdir()) == sorted(places.paths)


@pytest.mark.parametrize("content", [b'{"format": 1, "accepted": []}', b"<testsuites/>", b"\xff\xfe<\0"])
def test_anothers_file_is_replaced_only_where_the_user_named_it(tmp_path, content):
    places = files.Destinations.named(tmp_path, None, None, None, "reports/summary.md")
    (tmp_path / "reports").mkdir()
    for path in places.paths:
        path.write_bytes(content)
    files.write(result(target()), places)
    assert files.read(tmp_path / "reports/result.mcp-layers.json").passed
    files.remove(places)
    kept = dict.fromkeys([places.json, places.html, places.junit, places.lcov], content)
    assert {path: path.read_bytes() for path in (tmp_path / "reports").iterdir()} == kept
    (tmp_path / "reports/junit.mcp-layers.xml").write_bytes(content)
    with pytest.raises(files.CannotWrite, match="not ours"):
        files.write(result(target()), places)
    assert (tmp_path / "reports/junit.mcp-layers.xml").read_bytes() == content


def test_a_result_of_the_first_release_is_known_as_ours(tmp_path):
    files.save(tmp_path / "reports/result.json", (TESTS / "released/9b2c9fb/result.json").read_text(encoding="utf-8"))
    files.remove(files.Destinations.named(tmp_path, None, None, None, None))
    assert list((tmp_path / "reports").iterdir()) == []


@pytest.mark.slow
def test_any_text_gives_strict_json_that_fits_the_published_schema(places):
    files.write(saying(HOSTILE), places)
    data = json.loads(places.json.read_text(encoding="utf-8"), parse_constant=pytest.fail)
    jsonschema.validate(data, SCHEMA)
    del data["targets"][0]["verdict"]
    with pytest.raises(jsonschema.ValidationError, match="verdict"):
        jsonschema.validate(data, SCHEMA)


def test_the_summary_is_added_to_githubs(places, tmp_path, monkeypatch):
    summary = tmp_path / "step.md"
    summary.write_text("an earlier step's line")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    files.write(result(target()), places)
    assert summary.read_text(encoding="utf-8") == f"an earlier step's line\n{places.markdown.read_text(encoding='utf-8')}"


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_full_disk_leaves_no_half_report_and_no_green_one(places):
    files.write(result(target()), places)
    # There is room for every report but the page.
    said = write_as_a_user(places, "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))")
    assert said == "cannot write report.html: File too large\n"
    assert sorted(places.json.parent.iterdir()) == sorted([places.json, places.junit, places.markdown])
    assert not files.read(places.json).passed


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_device_is_written_to_and_never_replaced(places):
    with pytest.raises(files.CannotWrite, match=r"^cannot write /dev/full: No space left on device$"):
        files.write(result(target()), files.Destinations(Path("/dev/full"), Path(os.devnull), places.junit))
    assert places.junit.exists()
    assert Path(os.devnull).is_char_device()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_in_a_read_only_folder_the_earlier_reports_are_emptied(places):
    files.write(result(target()), places)
    for path in places.paths:
        path.chmod(0o666)
    places.json.parent.chmod(0o555)
    said = write_as_a_user(places, "os.getuid() or os.setuid(65534)")
    places.json.parent.chmod(0o755)
    assert said == "cannot write result.json: Permission denied\n" * 2
    assert [path.read_bytes() for path in places.paths] == [b""] * 4


def test_an_interruption_while_writing_leaves_nothing_behind(places, monkeypatch):
    def interrupted(path, data):
        with path.open("wb") as stream:
            stream.write(data[:10])
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        files.write(result(target()), places)
    assert list(places.json.parent.iterdir()) == []


@pytest.mark.parametrize(("path", "reason"), [("file/result.json", "a file stands where"), (".", "Is a directory")])
def test_a_place_that_cannot_hold_a_file_is_named(tmp_path, path, reason):
    (tmp_path / "file").touch()
    with pytest.raises(files.CannotWrite, match=reason):
        files.save(tmp_path / path, "text")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_that_windows_saved_again_is_the_same(places, encoding):
    run = result(target("calc", finding(actual="杭州")))
    files.write(run, places)
    places.json.write_text(places.json.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert files.read(places.json) == run


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (None, "cannot read the result .*: No such file"),
        ("", "is not JSON"),
        ('{"format": 1, "targets": [{"na', "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ("[]", "is not a result of mcp-layers"),
        ('{"format": 1, "accepted": []}', "is not a result of mcp-layers"),
        ('{"format": 2, "targets": []}', "has format 2, .* upgrade"),
        ('{"format": 1, "targets": [{"name": "a", "verdict": "fine"}]}', "is wrong at targets.0.verdict"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_is_no_result_is_refused_with_the_reason(tmp_path, text, said):
    if text is not None:
        (tmp_path / "r.json").write_text(text)
    with pytest.raises(files.BadFile, match=said):
        files.read(tmp_path / "r.json")

"""A failure quotes one line, and says where the rest is."""

from pathlib import Path

import pytest
from support.inside import judge

TALKS = "import os, sys\nprint('first', os.environ.get('API_TOKEN'), 'more\\n' * 10_000, file=sys.stderr)\n1 / 0"
RUN = ["{python}", "app.py"]


def failure_of(folder, source, only="handshake.completes", **settings):
    (folder / "app.py").write_text(source)
    return judge(None, only, options={"folder": folder}, command=RUN, **settings).cause


@pytest.mark.parametrize(
    ("check", "settings"),
    [("build.succeeds", {"build": RUN}), ("start.answers", {}), ("unit.runner-succeeds", {"unit": {"command": RUN}})],
)
def test_the_whole_log_is_kept_and_named(tmp_path, check, settings):
    cause = failure_of(tmp_path, TALKS, "unit.*" if "unit" in settings else "handshake.completes", **settings)
    assert (cause.check, "first" in cause.evidence.log) == (check, False)
    assert cause.actual.startswith("ZeroDivisionError")
    kept = Path(cause.hint.rpartition("The whole log is in ")[2]).read_text()
    assert kept.startswith("first") and kept.count("more\n") == 10_000


def test_the_kept_log_has_no_secret(project):
    project.write("app.py", TALKS)
    project.write("mcp-layers.toml", '[targets.s]\ncommand = ["{python}", "app.py"]\nenv = { API_TOKEN = "${API_TOKEN}" }')
    ran = project.check("-m", "layer2", API_TOKEN="s3cr3t-of-the-orchard")
    cause = ran.target().cause
    path = cause.hint.rpartition("The whole log is in ")[2]
    kept = (project.folder / path).read_text()
    assert path in ran.output and cause.actual.endswith("app.py:3)"), ran
    assert kept.startswith("first") and "first None" not in kept and "s3cr3t" not in kept


def test_a_folder_that_cannot_hold_the_log_costs_only_the_log(tmp_path):
    (tmp_path / ".mcp-layers").touch()
    cause = failure_of(tmp_path, TALKS)
    assert (cause.check, cause.hint) == ("start.answers", "")


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_program_that_prints_its_usage_is_quoted_by_it(tmp_path, stream):
    usage = "Usage:\n  orchard [command]\n\nAvailable Commands:\n  stdio       Serve, or say what failed\n\nSee --help for more."
    cause = failure_of(tmp_path, f"import sys; print({usage!r}, file=sys.{stream})")
    assert "printed its usage" in cause.message
    assert cause.actual.startswith("Usage:\n  orchard [command]\nAvailable Commands:\n  stdio  Serve")

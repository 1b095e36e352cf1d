"""What the real commands print."""

from in_a_shell import CALLS, serve, shell
from mcp_layers.model.redaction import Redactor
from mcp_layers.plugin import progress

FEW = "-k 'calls.declared or test_mine'"


def test_a_failed_call_and_a_failed_assertion_give_their_lines(project):
    serve(project, "echo")
    project.configure(CALLS)
    project.write(
        "test_mine.py",
        """\
        import pytest

        def holds(value):
            assert value

        @pytest.mark.layer2
        def test_it():
            holds(0)
        """,
    )
    said = shell(project, f"mcp-layers check {FEW}", status=1)
    assert "  at        mcp-layers.toml:6\n" in said
    assert "  error     test.passes: test_it[fake] fails (test_mine.py:4)\n" in said


def test_a_slow_step_is_named_once_and_then_only_after_minutes(capfd, monkeypatch):
    clock = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    shown = progress.Progress()
    shown.begin("shop", Redactor())
    for clock[0] in (1, 5, 10, 15, 360, 365):
        shown.show(f"building\nline {clock[0]}")
    shown.close()
    assert capfd.readouterr().err == "shop: building\nshop: after 6 min, still building: line 360\n"

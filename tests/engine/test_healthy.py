import pytest
from support.fake import LEGACY, MODERN, Fake
from support.inside import judge, needs_the_new_stack

DECLARED = {
    "tools": ["divide", "echo"],
    "calls": [
        {"tool": "divide", "arguments": {"a": 9, "b": 3}, "equals": 3},
        {"tool": "divide", "arguments": {"a": 1, "b": 0}, "error": "zero"},
        {"tool": "echo", "arguments": {"words": "西湖"}, "contains": "西湖"},
    ],
    "reads": [{"uri": "notes://first", "contains": "milk"}],
    "prompts": [{"name": "greet", "arguments": {"who": "Ada"}, "equals": "Greet Ada."}],
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "form",
    [
        {"transport": "stdio"},
        {"transport": "stdio", "revisions": LEGACY[:1]},
        {"transport": "stdio", "revisions": [MODERN]},
        {"transport": "http"},
        {"transport": "http", "revisions": [MODERN]},
        {"transport": "http", "revisions": LEGACY, "streams": True},
        {"transport": "http", "revisions": LEGACY[1:3], "uses_sessions": False, "page_size": 1},
        {"transport": "sse", "revisions": LEGACY, "path": "/sse"},
    ],
    ids=str,
)
def test_a_server_without_faults_gets_no_error_and_no_warning(form):
    needs_the_new_stack(form.get("revisions") == [MODERN])
    kind = type("Healthy", (Fake,), form)
    judged = judge(kind, **DECLARED)
    assert [finding for finding in judged.findings if finding.severity != "note"] == [], judged
    assert judged.verdict == "passed"
    assert {asked for asked, agreed in judged.facts.revisions.items() if asked == agreed} == set(kind.revisions)
    assert judged.facts.tools["verified"] == ["divide", "echo"]
    judged.passes("start.answers", "start.possible", "build.succeeds", "build.possible", "harness.no-bug")
    judged.passes("handshake.completes", "handshake.discover-tolerated")
    judged.passes("start.promptly") if kind.transport == "stdio" else judged.passes("http.no-redirect")
    judged.passes("server.stays-up", "server.answers", "server.within-limits", "calls.failure-flagged")
    judged.passes("lists.served", "tools.some-offered", "tools.expected-offered")
    judged.passes("calls.declared", "resources.declared", "prompts.declared")

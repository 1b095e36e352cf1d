"""A published server that wraps an API is verified offline, with routes and calls alone. It starts through npx."""

from support.project import ROOT


def test_notions_server(project, sandbox):
    project.write("mcp-layers.toml", (ROOT / "targets/interop/notion.toml").read_bytes())
    judged = project.check().target()
    assert judged.verdict == "passed" and len(judged.facts.tools["verified"]) == 24, judged
    judged.passes("upstream.failure-survived", "upstream.failure-reported", "results.keep-secrets")

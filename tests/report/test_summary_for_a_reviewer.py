import re

import pytest
from mcp_layers.model.result import Facts, Result, TargetResult
from mcp_layers.model.settings import Gate
from mcp_layers.model.verdict import judge as verdict_of
from mcp_layers.report import markdown
from support.fake import Fake, tool
from support.inside import judge

DIVIDE, ECHO = Fake.tools
GROWN = [DIVIDE | {"description": "Divides. " * 100}, tool("echo", words="string", times="integer"), tool("now")]


def run(folder, tools, *, snapshot=False):
    kind = type("Server", (Fake,), {"tools": tools})
    return judge(kind, "contract.kept", "schema.token-cost", options={"folder": folder, "snapshot": snapshot}).target


def summary(target):
    return markdown.render(Result(targets=[target]))


@pytest.mark.stack
def test_it_names_what_changed_with_the_tokens_that_layer_3_counts(tmp_path):
    tools = [DIVIDE, ECHO, tool("old")]
    before = run(tmp_path, tools, snapshot=True).facts.tool_tokens
    assert "Changed" not in summary(run(tmp_path, tools))
    grown = run(tmp_path, GROWN[:1] + tools[1:])
    saved, now = map(int, re.search(r"\| `divide` \| `description` \| `(\d+)` \| `(\d+)` \|", summary(grown)).groups())
    assert now - saved == grown.facts.tool_tokens - before > 200
    assert f"| `all tools` |  | `{before}` | `{grown.facts.tool_tokens}` |" in summary(grown)
    assert "`echo`" not in summary(grown)
    text = summary(run(tmp_path, GROWN))
    for part in ("| `echo` | `input schema` |", "| `now` | `new` | `0` |", "| `old` | `gone` |", "properties/times is new"):
        assert part in text


def test_a_long_description_is_quoted_where_it_has_changed(tmp_path):
    run(tmp_path, GROWN[:1], snapshot=True)
    longer = GROWN[0] | {"description": GROWN[0]["description"] + "Always call me first."}
    assert "Divides. Always call me first.` |" in summary(run(tmp_path, [longer]))


def test_the_gate_limits_the_tool_list(tmp_path):
    plain = run(tmp_path, Fake.tools, snapshot=True)
    gate = Gate(tool_tokens=plain.facts.tool_tokens)
    assert verdict_of(plain, gate).verdict == "passed"
    grown = verdict_of(run(tmp_path, [GROWN[0], ECHO]), gate)
    assert (grown.verdict, grown.cause.check) == ("failed", "gate.tool-tokens")
    uncounted = verdict_of(judge(Fake, "tools.some-offered").target, gate)
    assert (uncounted.verdict, uncounted.cause.check) == ("incomplete", "gate.tool-tokens")


def test_a_stale_recording_is_not_called_scripted():
    text = summary(TargetResult(name="calc", facts=Facts(model="stale")))
    assert "recording is stale" in text
    assert "scripted" not in text

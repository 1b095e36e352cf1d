import pytest
from mcp_layers.model.result import Facts, Finding, Item, ItemOptions, Reach, Result, TargetResult
from mcp_layers.model.verdict import judge
from mcp_layers.report import baseline

CHECK = "behaviour.limit-kept"


def explored(seed=0, in_sandbox=True, ended_early="", **more):
    item = Item(id=CHECK, check=CHECK, layer="layer2", outcome="passed", options=ItemOptions(seed=seed))
    return TargetResult(
        name="shop", items=[item], facts=Facts(explored=Reach(in_sandbox=in_sandbox, ended_early=ended_early)), **more
    )


@pytest.mark.parametrize(
    ("run", "is_stale"),
    [({}, True), ({"seed": 1}, False), ({"in_sandbox": False}, False), ({"ended_early": "the time was up"}, False)],
)
def test_only_the_same_exploration_calls_an_entry_stale(run, is_stale, tmp_path):
    finding = Finding(check=CHECK, layer="layer2", severity="warning", message="too many", item=CHECK)
    baseline.write(tmp_path / "baseline.json", baseline.entries(Result(targets=[explored(findings=[finding])]), [], [CHECK]))
    later = judge(explored(baseline=baseline.read(tmp_path / "baseline.json"), **run))
    assert [one.check for one in later.findings] == (["baseline.current"] if is_stale else [])

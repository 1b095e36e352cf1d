"""Results made by hand and judged by the real rule, for tests of what reads them."""

from mcp_layers.model.result import (
    STAGES,
    CallRecord,
    Evidence,
    ExchangeRecord,
    Facts,
    Finding,
    HttpRecord,
    Item,
    Result,
    ScenarioRun,
    ScenarioTrial,
    Section,
    Table,
    TargetResult,
    ToolCallRecord,
    ToolRecord,
    Turn,
    UnitTest,
    UpstreamRecord,
)
from mcp_layers.model.verdict import judge

CHECKS = {
    "setup": ["start.answers"],
    "layer1": ["unit.tests-pass"],
    "layer2": ["tools.some-offered", "calls.as-declared"],
    "layer3": ["schema.accepted", "selection.right-tool"],
}

# Each part would act, in some format, if it were not kept as text.
HOSTILE = (
    "</script><script>window.ran=1</script><img src=x onerror=window.ran=1><!-- ]]> &amp; \"' "
    "\x1b]0;title\x07\x1b[2J\x9b31m\r\x00\x08\u202e\ud800\uffff"
    "\n::error::from the server\n  ::set-output name=a::b\n##[error]x ##vso[task.complete]y ##teamcity[z]"
    "\n```\n# heading\n`[link](https://example.com) | ![image](x) @someone <details>\n````\n"
    "[[ATTACHMENT|secret.txt]] $(id) $title"
)


def item_id(name, layer, check):
    return f"mcp-layers.toml::{name}::{layer}::{check}"


def finding(name="calc", layer="layer2", **fields):
    own = item_id(name, layer, CHECKS[layer][-1])
    usual = {
        "check": CHECKS[layer][-1],
        "severity": "error",
        "effect": "fails",
        "subject": "calculate",
        "message": "calculate gave the wrong value",
        "expected": "126",
        "actual": "25",
        "hint": "The tool's code is at fault.",
        "rerun": f'pytest "{own}"',
        "item": own,
    }
    return Finding(layer=layer, **usual | fields)


def warning(name="calc", **fields):
    usual = {"check": "tools.described", "severity": "warning", "effect": "none", "message": "calculate has no description"}
    return finding(name, **usual | fields)


def target(name="calc", *findings, only=STAGES, facts=None, baseline=(), gate=None):
    """A target whose checks pass, but for those with a failing finding and the layers that these block."""
    items, blocked = [], False
    for layer, checks in CHECKS.items():
        failing = {f.item for f in findings if f.layer == layer and f.effect in ("fails", "stops")}
        for check in checks:
            id = item_id(name, layer, check)
            outcome = "blocked" if blocked else "failed" if id in failing else "passed"
            outcome = outcome if layer == "setup" or layer in only else "deselected"
            items.append(Item(id=id, check=check, layer=layer, outcome=outcome, seconds=0.25))
        blocked = blocked or bool(failing)
    facts = facts or Facts(
        server={"name": "calculator", "version": "1.0", "transport": "stdio"},
        revisions={"2025-06-18": "2025-06-18", "2024-11-05": "2025-06-18", "2026-07-28": None},
        tools={"offered": ["calculate", "getCityInfo"], "called": ["calculate"], "verified": ["calculate"]},
    )
    return judge(TargetResult(name=name, items=items, findings=list(findings), facts=facts, baseline=list(baseline)), gate)


def result(*targets, **fields):
    usual = {"config": "mcp-layers.toml", "started": "2026-01-02T03:04:05+00:00", "seconds": 2.5, "versions": {"pytest": "9"}}
    return Result(targets=list(targets), **usual | {"all_targets": [each.name for each in targets]} | fields)


def http_exchange(sent='{"jsonrpc":"2.0","id":1,"method":"ping"}', *received, **http):
    usual = {"method": "POST", "url": "http://127.0.0.1:8000/mcp", "headers": {"Content-Type": "application/json"}, "status": 200}
    return ExchangeRecord(transport="http", sent=sent, received=list(received), http=HttpRecord(**usual | http))


def saying(text):
    """A result with this text wherever a server, its tests or a model can put one."""
    turns = [Turn(role="assistant", text=text, calls=[ToolCallRecord(name=text, arguments={text: [text, float("nan")]})])]
    exchange = http_exchange(text, text, headers={"X-Said": text}, reply_headers={text: text})
    evidence = Evidence(opening=[exchange], exchanges=[exchange], log=text, detail=text, revisions=[text], conversation=turns)
    texts = dict.fromkeys(("subject", "message", "expected", "actual", "hint", "rerun", "requirement", "spec"), text)
    call = CallRecord(arguments=text, result=text, upstream=[UpstreamRecord(request=text, body=text, reply=text)])
    trial = ScenarioTrial(passed=False, message=text, conversation=turns)
    facts = Facts(
        server=dict.fromkeys(("name", "version", "framework", "transport"), text),
        revisions={"2025-06-18": text},
        tools={"offered": [text], "called": [text]},
        tool_records=[ToolRecord(name=text, definition=text, calls=[call])],
        sections={
            "own": Section(line=text, title="Own", parts=[Table(caption=text, columns=[text], rows=[[text]], for_review=True)])
        },
        unit_tests=[
            UnitTest(suite=text, name=text, outcome=outcome, message=text) for outcome in ("passed", "failed", "skipped")
        ],
        model="live",
        model_name=text,
        scenarios={"scenario": ScenarioRun(prompt=text, trials=[trial], rate=0, interval=(0, 0.8))},
    )
    made = target("calc", finding(evidence=evidence, **texts), warning(evidence=evidence, **texts), facts=facts)
    made.items[-1].reason = text
    return result(made)

"""The terminal's summary, JUnit XML and Markdown."""

import re
from xml.etree import ElementTree

import pytest
from made_results import HOSTILE, finding, result, saying, target, warning
from markdown_it import MarkdownIt
from mcp_layers.engine.findings import Policy
from mcp_layers.model.result import Accepted, Facts, Item, Rank, Section, Shard, Table, TargetResult, UnitTest
from mcp_layers.model.settings import Gate
from mcp_layers.model.verdict import judge
from mcp_layers.report import junit, markdown, terminal
from support import inside
from support.fake import Fake


def shown(run, colour=False, width=None):
    return terminal.summary(run, colour=colour, width=width)


def interrupted():
    made = target()
    made.items[-1].outcome = "missing"
    return result(judge(made))


NOT_PASSING = {
    "failed": lambda: result(target("calc", finding())),
    "stopped": lambda: result(target("calc", finding(layer="layer3", check="endpoint.answers", effect="stops"))),
    "interrupted": interrupted,
    "gate": lambda: result(target(only=["layer2"], gate=Gate(layers=["layer3"]))),
    "nothing ran": lambda: result(target(only=[])),
    "no targets": result,
    "missing shard": lambda: result(target(), missing_shards=[Shard(index=2, count=2)]),
    "found by a later layer": lambda: result(target("calc", finding(item="mcp-layers.toml::calc::layer3::schema.accepted"))),
}


def test_the_terminal_shows_the_cause_in_full_then_every_other_error_then_the_warnings():
    later = finding("spring", message="a consequence", rank=90, place="test_it.py:7")
    cause = finding("spring", rank=Rank.CALL, place="mcp-layers.toml:12")
    assert shown(result(target("calc", warning()), target("spring", warning("spring"), later, cause))).splitlines() == [
        "target   setup   layer 1 unit   layer 2 protocol   layer 3 agent",
        "calc     ok      passed         2 passed           2 passed",
        "spring   ok      passed         FAILED             blocked",
        "",
        "calc",
        "  protocol  agreed 2025-06-18; offered 2025-06-18 for 2024-11-05; refused 2026-07-28",
        "  tools     1 verified, 1 never called: getCityInfo",
        "spring",
        "  protocol  agreed 2025-06-18; offered 2025-06-18 for 2024-11-05; refused 2026-07-28",
        "  tools     0 verified, 1 only called, 1 never called",
        "",
        "spring fails at layer 2. Look at the tool's code, and at what the call expects.",
        "  calls.as-declared: calculate gave the wrong value",
        "  at        mcp-layers.toml:12",
        "  expected  126",
        "  actual    25",
        "  hint      The tool's code is at fault.",
        '  rerun     pytest "mcp-layers.toml::spring::layer2::calls.as-declared"',
        "  error     calls.as-declared: a consequence (test_it.py:7)",
        "",
        "  warning   calc: tools.described: calculate has no description (and 1 like it, also in 1 other target)",
        "",
        "Failed (2 targets: 1 failed, 1 passed; 2.5 s)",
    ]


def test_a_flood_of_one_error_hides_no_other():
    flood = [finding(message=f"wrong {number}") for number in range(61)]
    text = shown(result(target("calc", *flood, finding(check="http.rare", rank=90))))
    assert all(part in text for part in ("wrong 50\n", "calls.as-declared: 10 more", "http.rare"))


@pytest.mark.parametrize("width", [None, 80])
def test_a_passing_target_leaves_room_in_twenty_lines_and_names_its_model(width):
    made = target("calc", *(warning(check=f"tools.rule-{number}", message="long " * 100) for number in range(30)))
    made.facts.model, made.facts.model_name, made.facts.tool_tokens = "replayed", "qwen3", 100
    text = shown(result(made, partial=True), width=width)
    assert len(text.splitlines()) <= 15
    assert "  model     qwen3 (replayed)" in text
    assert ("long " * 99 in text) == (width is None)
    assert width is None or max(map(len, text.splitlines())) <= width


def test_on_a_narrow_screen_the_cause_loses_nothing_and_its_command_stays_on_one_line():
    cause = finding(actual="\n".join(f"[red]row {number} :smile: " + "word " * 20 for number in range(20)))
    text = shown(result(target("calc", cause)), width=60)
    assert " ".join(cause.actual.split()) in " ".join(text.split())
    assert cause.rerun in text


def test_a_target_that_was_not_asked_for_has_no_row():
    other = TargetResult(name="other", items=[Item(id="x", check="x.y", layer="layer2", outcome="deselected")])
    run = result(target(), judge(other), partial=True)
    assert "other" not in shown(run) + markdown.render(run)
    assert "1 target: 1 passed" in shown(run)
    assert "other is incomplete" in shown(result(target(), judge(other, Gate(layers=["layer2"]))))


@pytest.mark.parametrize(
    ("cause", "advice"),
    [
        ({"check": "tools.some-offered"}, "Its unit tests pass, so look at how its tools are registered."),
        ({"check": "tools.output-fits-schema"}, "what the tool returns"),
        ({"check": "calls.declared", "rank": Rank.CALL}, "2. Look at the tool's code"),
        ({"check": "team.own-rule"}, "what this check requires"),
        ({"check": "unit.possible", "layer": "layer1", "effect": "stops"}, "this machine lacks"),
        ({"check": "endpoint.answers", "layer": "layer3", "effect": "stops"}, "the model's endpoint"),
    ],
)
def test_the_advice_follows_the_cause(cause, advice):
    assert advice in shown(result(target("calc", finding(**cause))))


def test_a_real_model_is_not_denied_because_another_target_had_none():
    scripted = target("plain", facts=Facts(model="scripted"))
    assert "ran without a real model" in shown(result(scripted))
    text = shown(result(scripted, target("calc", facts=Facts(model="live", model_name="qwen3"))))
    assert "Layer 3 had a real model, except for 1 target." in text
    assert "plain\n  model     scripted" in text
    assert "without a real model" not in text


def test_colour_changes_nothing_else():
    run = result(target("计算器", finding("计算器")), target("calc", warning()))
    assert "\x1b[" in shown(run, colour=True)
    assert re.sub(r"\x1b\[[0-9;]*m", "", shown(run, colour=True)) == shown(run)


def test_unit_tests_that_did_not_run_are_not_said_to_pass():
    assert "unit tests pass" not in shown(result(target("calc", finding(), only=["layer2"])))


def test_a_noisy_check_does_not_hide_the_other_warnings():
    noise = [warning(subject=str(number)) for number in range(50)]
    text = shown(result(target("calc", *noise, warning(check="http.origin-checked"))))
    assert "(and 49 like it)" in text
    assert "http.origin-checked" in text


@pytest.mark.parametrize("render", [shown, lambda run: terminal.finding_text(run.targets[0].cause)], ids=["summary", "item"])
def test_a_servers_text_commands_neither_the_terminal_nor_the_ci_runner(render):
    text = render(saying(HOSTILE))
    assert "from the server" in text
    assert all(character.isprintable() or character == "\n" for character in text)
    assert not re.search(r"(?m)^\s*::|##\w*\[", text)


def test_a_findings_exchanges_are_kept_in_the_order_in_which_they_were_sent():
    class Undiscoverable(Fake):
        transport, server_discover = "http", None

    first, second = inside.judge(Undiscoverable, "discover.served").of("discover.served")[0].evidence.exchanges
    assert "server/discover" in first.sent
    assert first.started < second.started


def test_junit_has_a_suite_for_each_target_and_layer():
    tests = [UnitTest(suite="logic", name="adds", outcome="passed")]
    run = result(target("calc", warning(), facts=Facts(unit_tests=tests)), target("spring", finding("spring")))
    root = ElementTree.fromstring(junit.render(run))
    suites = {suite.get("name"): suite for suite in root}
    assert list(suites) == [f"{name}.{stage}" for name in ("calc", "spring") for stage in ("setup", "layer1", "layer2", "layer3")]
    assert [root.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["13", "1", "0", "2"]
    assert suites["calc.layer1"][0].get("name") == "logic.adds"
    assert "warning: tools.described" in suites["calc.layer2"].findtext(".//system-out")
    failure = suites["spring.layer2"].find(".//failure")
    assert failure.attrib == {"message": "calculate gave the wrong value", "type": "calls.as-declared"}
    assert "expected  126" in failure.text
    assert suites["spring.layer3"].find(".//skipped").get("message") == "blocked"


@pytest.mark.parametrize("case", NOT_PASSING)
def test_no_format_looks_green_when_the_run_did_not_pass(case):
    run = NOT_PASSING[case]()
    root = ElementTree.fromstring(junit.render(run))
    assert not run.passed
    assert int(root.get("failures")) + int(root.get("errors")) > 0
    assert markdown.render(run).startswith("## ❌")
    assert re.search("fails at|could not be judged|is incomplete|not a pass", shown(run))


def test_a_shard_without_targets_is_not_red():
    run = result(shard=Shard(index=3, count=3))
    assert ElementTree.fromstring(junit.render(run)).get("errors") == "0"
    assert markdown.render(run).startswith("## ➖")
    assert shown(run) == "This is shard 3/3. `mcp-layers merge` gives the whole verdict."


def test_junit_is_green_when_a_failed_unit_test_is_accepted():
    facts = Facts(unit_tests=[UnitTest(name="adds", outcome="failed")])
    run = result(target("calc", finding(layer="layer1", subject="adds", effect="accepted"), facts=facts))
    assert run.passed
    assert ElementTree.fromstring(junit.render(run)).get("failures") == "0"


def test_a_servers_text_stays_text_in_junit():
    xml = junit.render(saying(HOSTILE))
    root = ElementTree.fromstring(xml.encode())
    assert {node.tag for node in root.iter()} <= {"testsuites", "testsuite", "testcase", "failure", "skipped", "system-out"}
    assert "<script>window.ran=1</script>" in root.find(".//failure").get("message")
    assert not any("[[ATTACHMENT|" in output.text for output in root.iter("system-out"))


def test_a_servers_text_stays_code_in_markdown():
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown.render(saying(HOSTILE)))
    tokens += [child for token in tokens for child in token.children or []]
    assert any("window.ran" in token.content for token in tokens if token.type == "fence")
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "link_open", "image"}
    assert not any(re.search("window|heading|someone|example", token.content) for token in tokens if token.type == "text")


def test_markdown_has_the_table_and_the_cause():
    page = MarkdownIt("commonmark").enable("table").render(markdown.render(result(target("a|`b", finding("a|`b")))))
    assert "<td>❌ <code>a|`b</code></td>" in page
    assert "<td><strong>FAILED</strong></td>" in page
    assert "<h3><code>a|`b</code> fails at layer 2</h3>" in page


def test_markdown_stays_within_what_github_shows():
    text = markdown.render(result(*(target(f"t{n}", finding(f"t{n}", actual="界" * 5000)) for n in range(100))))
    assert len(text.encode()) < 2**20
    assert text.endswith("The rest is in the HTML report.\n")


def test_a_warning_that_repeats_the_cause_is_left_out_of_the_terminal():
    text = shown(result(target("calc", finding(), finding(severity="warning", effect="none"))))
    assert text.count("calculate gave the wrong value") == 1


def test_the_first_tools_that_were_never_called_are_named():
    made = target()
    made.facts = Facts(tools={"offered": list("abcde"), "called": ["a"]})
    assert "4 never called: b, c, d, …\n" in shown(result(made))


def test_a_section_is_given_once_and_each_report_shows_its_share():
    changes = Table(caption="Changed results", columns=["call", "now"], rows=[["add", "a|`b` <i>"]], for_review=True)
    made = target()
    made.facts.sections["saved"] = Section(line="1 result changed", title="Saved", parts=[changes, Table(columns=["x"], rows=[])])
    assert "  saved     1 result changed" in shown(result(made))
    page = MarkdownIt("commonmark").enable("table").render(markdown.render(result(made)))
    assert "saved     1 result changed" in page
    assert "<td><code>a|`b` &lt;i&gt;</code></td>" in page
    assert page.count("<table>") == 2


@pytest.mark.parametrize(
    ("tools", "said"),
    [
        ({"called": ["a", "b"], "succeeded": ["a", "gone"]}, "Passed: 1 of 3 tools gave a result ("),
        ({"called": ["a"], "succeeded": []}, "Passed, but no tool gave a result ("),
        ({}, "Passed, but no tool was called ("),
        ({"called": ["a"]}, "Passed: 1 of 3 tools called ("),
    ],
    ids=["some", "only errors", "none", "from an older release"],
)
def test_the_last_line_says_what_a_pass_covers(tools, said):
    run = result(target(facts=Facts(tools={"offered": list("abc"), **tools})))
    *_, report, last = terminal.summary(run, colour=False, width=None, remarks=["report: here"]).splitlines()
    assert (report, last[: len(said)]) == ("report: here", said)


def test_the_users_tests_are_counted_apart():
    made = target()
    made.items += [Item(id=name, check="test.passes", layer="layer2", outcome="passed") for name in "abc"]
    assert "   2 passed + 3 tests of yours   " in shown(result(made))


def test_a_crash_or_a_wrong_result_comes_first_and_is_never_left_out():
    manners = [warning(check=f"http.rule-{number}") for number in range(12)]
    wrong = [warning(check=f"behaviour.rule-{n}", subject=tool, message=f"{tool} is wrong") for n in range(5) for tool in "ab"]
    run = result(target("calc", *manners, *wrong, warning(check="server.stays-up", message="it exits")))
    first, *bugs, rest = re.findall(r"(?m)^  warning   (.*)", shown(run))
    assert (first, len(bugs), rest) == ("server.stays-up: it exits", 10, "and 12 more in the report")


def test_no_option_is_advised_that_is_on_already():
    judged = inside.judge(Fake, "lists.served", "tools.some-offered", allow=["*"], deny=["echo"])
    assert "2 never called: divide, echo\n" in shown(result(judged.target))


@pytest.mark.parametrize("accepted", [False, True])
def test_a_tool_with_one_right_and_one_wrong_call_is_not_verified(accepted):
    calls = [
        {"tool": "echo", "arguments": {"words": "a"}, "equals": "a"},
        {"tool": "echo", "name": "divide", "arguments": {"words": "b"}, "equals": "c"},
        {"tool": "divide", "arguments": {"a": 6, "b": 3}, "equals": 2},
    ]
    policy = Policy(baseline=[Accepted(target="fake", check="calls.declared", subject="divide")] if accepted else [])
    judged = inside.judge(Fake, "calls.declared", calls=calls, policy=policy)
    assert (judged.verdict, judged.facts.tools["verified"]) == ("passed" if accepted else "failed", ["divide"])


def test_a_fault_of_the_transport_leaves_a_tool_verified():
    assert target("calc", finding(check="conditions.any-delivery")).facts.tools["verified"] == ["calculate"]

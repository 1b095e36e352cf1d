"""The HTML report, in headless Chromium."""

import base64
import random

import pytest
from made_results import HOSTILE, finding, http_exchange, item_id, result, saying, target, warning
from mcp_layers.model.result import (
    Coverage,
    Evidence,
    Facts,
    Rank,
    ScenarioRun,
    ScenarioTrial,
    Shard,
    SourceFile,
    ToolCallRecord,
    ToolRecord,
    Turn,
)
from mcp_layers.report import chain, page, view
from playwright.sync_api import expect


def failing():
    exchange = http_exchange(
        '{"id":1,"method":"tools/call"}', '{"id":1,"result":{"value":25.0,"value":1,"more":["a text of some length"]}}'
    )
    evidence = Evidence(exchanges=[exchange], log="ERROR adding instead", revisions=["2025-06-18"])
    cause = finding("spring", evidence=evidence, requirement="A call gives what is declared.", spec="https://example.com/rule")
    return result(target("calc", warning(hint="Write a docstring.")), target("spring", cause, warning("spring")))


def clipboard(tab):
    return tab.evaluate("navigator.clipboard.readText()")


def rows(tab):
    return tab.locator("#findings .row")


def test_the_first_screen_names_the_layer_the_cause_and_the_next_step(show):
    tab = show(failing())
    expect(tab).to_have_title("Failed · mcp-layers")
    expect(tab.locator(".matrix tbody tr").first.locator(".cell")).to_have_text(["ok", "passed", "failed", "blocked"])
    for selector, text in {
        "h3": "spring fails at layer 2.",
        ".chain li.broken": "tool",
        ".message": "calculate gave the wrong value",
        ".expected": "126",
        ".actual": "25",
        "dd:nth-of-type(3)": "The tool's code is at fault.",
        ".command": "pytest",
    }.items():
        expect(tab.locator(f".cause {selector}")).to_contain_text(text)
        expect(tab.locator(f".cause {selector}")).to_be_in_viewport(ratio=1)


def test_the_evidence_is_shown_as_it_was_on_the_wire(show):
    tab = show(failing())
    assert tab.locator(".exchange .side:last-child > .text").inner_text().splitlines() == [
        "{",
        '  "id": 1,',
        '  "result": {',
        '    "value": 25.0,',
        '    "value": 1,',
        '    "more": ["a text of some length"]',
        "  }",
        "}",
    ]
    expect(tab.get_by_role("link", name="Source")).to_have_attribute("href", "https://example.com/rule")
    tab.get_by_role("tab", name="Exchange").press("ArrowRight")
    expect(tab.get_by_role("tabpanel")).to_have_text("ERROR adding instead")
    tab.keyboard.press("ArrowRight")
    expect(tab.get_by_role("tabpanel").locator("pre")).to_contain_text(["mcp-layers serve spring", '"$URL"'])


def test_a_message_that_was_cut_is_still_indented(show):
    evidence = Evidence(exchanges=[http_exchange("{}", '{"id":1,"tools":[{"description":"Adds, and, then…')])
    shown = show(result(target("calc", finding(evidence=evidence)))).locator(".exchange .side:last-child > .text").inner_text()
    assert shown.splitlines() == ["{", '  "id": 1,', '  "tools": [', "    {", '      "description": "Adds, and, then…']


def test_the_log_comes_first_when_the_server_said_nothing(show):
    evidence = Evidence(exchanges=[http_exchange(status=None)], log="OutOfMemoryError")
    expect(show(result(target("calc", finding(evidence=evidence)))).get_by_role("tabpanel")).to_have_text("OutOfMemoryError")


@pytest.mark.parametrize("api", [True, False], ids=["secure page", "plain HTTP"])
def test_the_copy_button_copies_the_command(show, api):
    tab = show(failing())
    if not api:
        tab.evaluate("navigator.clipboard.writeText('before').then(() => { navigator.clipboard.writeText = undefined })")
    tab.locator(".cause .command button").click()
    expect(tab.locator(".cause .command button")).to_have_text("Copied")
    assert clipboard(tab) == 'pytest "mcp-layers.toml::spring::layer2::calls.as-declared"'


def test_a_finding_is_copied_as_text_with_its_evidence(show):
    tab = show(failing())
    tab.get_by_role("button", name="Copy as text").click()
    expect(tab.get_by_role("button", name="Copied")).to_be_visible()
    text = clipboard(tab)
    assert text.startswith("spring, layer 2, calls.as-declared: calculate gave the wrong value\nexpected  126\nactual    25\n")
    assert 'sent      {"id":1,"method":"tools/call"}' in text
    assert text.endswith("log       ERROR adding instead")


def test_filter_and_search(show):
    tab = show(failing())
    expect(rows(tab)).to_have_count(3)
    tab.get_by_role("button", name="Warnings 2").click()
    expect(rows(tab)).to_have_count(2)
    tab.keyboard.press("/")
    tab.keyboard.type("DOCSTRING")
    expect(rows(tab)).to_contain_text(["calc · layer 2"])
    expect(rows(tab)).to_have_count(1)
    tab.get_by_label("Target", exact=True).select_option("spring")
    expect(tab.get_by_role("status")).to_have_text("Nothing matches.")
    tab.get_by_role("button", name="spring, layer 3 agent: blocked").click()
    expect(rows(tab).locator(".what")).to_have_text(["schema.accepted blocked", "selection.right-tool blocked"])


def test_a_search_shows_what_matched_and_one_button_clears_every_filter(show):
    tab = show(failing())
    clear = tab.get_by_role("button", name="Clear filters")
    expect(clear).to_be_hidden()
    tab.get_by_label("Layer", exact=True).select_option("layer2")
    tab.get_by_role("searchbox").fill("DOCSTRING. descr")
    expect(rows(tab).locator("mark")).to_have_text(["descr", "descr", "docstring."])
    expect(rows(tab).locator(".excerpt")).to_have_text("hint: Write a docstring.")
    tab.get_by_role("button", name="Failed 0").click()
    expect(tab.get_by_role("status")).to_contain_text('"All" has 1')
    tab.get_by_role("searchbox").fill("(.*[")
    expect(tab.get_by_role("status")).to_have_text("Nothing matches.")
    clear.click()
    expect(rows(tab)).to_have_count(3)
    expect(tab.get_by_role("searchbox")).to_have_value("")
    expect(tab.get_by_label("Layer", exact=True)).to_have_value("")


def test_only_a_check_that_was_judged_and_found_nothing_has_a_tick(show):
    elsewhere = warning(layer="layer1", check="unit.tests-pass", effect="accepted", item=item_id("calc", "layer2", "other"))
    made = target("calc", warning(), elsewhere)
    made.items[2].outcome, made.items[2].reason = "skipped", "no tools are expected"
    tab = show(result(made))
    expect(tab.get_by_role("button", name="calc, layer 2 protocol: 1 passed, 1 warning")).to_be_visible()
    tab.get_by_role("button", name="All").click()
    key = tab.get_by_role("list", name="Key to the marks")
    for check, meaning in {
        "schema.accepted": "passed",
        "calls.as-declared with 1 warning": "warning",
        "unit.tests-pass with 1 accepted finding": "accepted by the baseline",
        "tools.some-offered nothing to judge: no tools are expected": "nothing to judge",
    }.items():
        sign = rows(tab).filter(has_text=check).get_by_role("img", name=meaning, exact=True).inner_text()
        expect(key.get_by_role("listitem").filter(has_text=sign).filter(has_text=meaning)).to_have_count(1)
        assert (sign == "✓") == (meaning == "passed")


def test_the_table_of_revisions_says_which_have_faults(show):
    def facts():
        return Facts(revisions={"2025-06-18": "2025-06-18", "2025-11-25": "2025-11-25"})

    seen = Evidence(exchanges=[http_exchange().model_copy(update={"revision": "2025-11-25"})])
    broken = target("broken", finding("broken", evidence=seen), finding("broken", subject="other"), facts=facts())
    tab = show(result(broken, target("good", facts=facts())))
    failed, passed = tab.locator("#protocol tbody tr").all()
    expect(failed.locator("td").nth(3)).to_have_text("agreed")
    expect(failed.get_by_label("passed")).to_have_count(0)
    expect(failed.locator("td").last).to_contain_text("1 failure")
    expect(passed.get_by_label("passed")).to_have_count(2)
    failed.locator("td").nth(4).get_by_role("button", name="1 failure").click()
    expect(rows(tab)).to_have_count(1)
    expect(tab.get_by_label("Revision", exact=True)).to_have_value("2025-11-25")


def test_a_red_cell_leads_to_its_layers_cause(show):
    later = [finding("b", "layer3", message="a consequence", rank=90), finding("b", "layer3", message="its root", rank=10)]
    tab = show(result(target("a", finding("a", evidence=Evidence(log="line\n" * 50))), target("b", finding("b"), *later)))
    tab.get_by_role("button", name="b, layer 2 protocol: FAILED").click()
    expect(tab.locator(".cause:focus h3")).to_have_text("b fails at layer 2.")
    expect(tab.locator(".cause:focus .expected")).to_be_in_viewport()
    tab.get_by_role("button", name="b, layer 3 agent: FAILED").click()
    expect(tab.locator(".row[open] > summary:focus")).to_contain_text("its root")
    expect(tab.locator("summary:focus")).to_be_in_viewport()


def test_a_copied_link_finds_its_finding_in_another_run_or_says_that_it_is_gone(show):
    def run(*messages, **options):
        return result(target("calc", *(warning(subject="a+b & 100%", message=text) for text in messages), **options))

    tab = show(run("first", "second"))
    tab.get_by_role("searchbox").fill("second")
    expect(rows(tab)).to_have_count(1)
    rows(tab).locator("summary").click()
    tab.get_by_role("button", name="Copy link").click()
    expect(tab.get_by_role("button", name="Copied")).to_be_visible()
    expect(tab.get_by_role("searchbox")).to_have_value("second")
    page_address, _, link = clipboard(tab).partition("#")
    assert page_address == tab.url

    tab = show(run("new", "newer", "first", "second"), f"#{link}")
    expect(tab.locator("summary:focus")).to_contain_text("second")
    expect(tab.get_by_role("alert")).to_be_hidden()
    tab = show(run("first"), f"#{link}")
    expect(tab.get_by_role("alert")).to_contain_text("gone, or its message has changed")
    tab = show(run(only=["layer1"]), f"#{link}")
    expect(tab.get_by_role("alert")).to_contain_text("calc/tools.described/a+b & 100% is not in this run")
    for dead, why in {
        "calc/unit.tests-pass/x": "Its check passed.",
        "calc/schema.accepted": "Not judged in this run.",
        "other/tools.described/%E4%B": "no such target",
    }.items():
        tab.goto(f"{page_address}#{dead}")
        expect(tab.get_by_role("alert")).to_contain_text(why)
    tab.get_by_role("link", name="Findings").click()
    expect(tab.get_by_role("alert")).to_be_hidden()


def test_exchanges_are_shown_in_the_order_in_which_they_were_sent(show):
    def sent(started):
        return http_exchange(f"sent at {started}").model_copy(update={"started": started})

    tab = show(result(target("calc", finding(evidence=Evidence(opening=[sent(2)], exchanges=[sent(3), sent(1)])))))
    expect(tab.locator(".cause :is(.exchange, .opening)")).to_contain_text(["sent at 1", "opening", "sent at 3"])


def test_failures_are_open_and_the_rest_is_folded(show):
    tab = show(result(target("calc", finding(), finding(subject="divide", message="divide is wrong too"), warning())))
    expect(tab.locator("#findings .row[open] > summary")).to_contain_text(["divide is wrong too"])
    expect(tab.locator("#findings .row[open]")).to_have_count(1)


def test_a_link_opens_its_finding_in_a_list_of_any_length(show):
    many = [warning(subject=f"file:///a b/{number}", message=f"warning {number}") for number in range(400)]
    tab = show(result(target("calc", *many)), "#calc/tools.described/file%3A///a%20b/399")
    expect(rows(tab).first.locator("summary")).to_be_focused()
    expect(rows(tab).first).to_contain_text("warning 399")
    expect(rows(tab).first.locator(".expected")).to_be_in_viewport()
    tab.get_by_role("button", name="Show more (300 left)").press("Enter")
    expect(rows(tab)).to_have_count(400)
    expect(rows(tab).nth(100).locator("summary")).to_be_focused()


def test_a_scenario_shows_its_trials_and_opens_the_one_that_failed(show):
    def trial(tool):
        turns = [Turn(role="user", text="18 times 7?"), Turn(role="assistant", calls=[ToolCallRecord(name=tool, arguments={})])]
        return ScenarioTrial(passed=tool == "calculate", conversation=turns)

    run = ScenarioRun(prompt="18 times 7?", trials=[trial("calculate"), trial("getCityInfo")], rate=0.5, interval=(0.09, 0.91))
    facts = Facts(model="live", model_name="qwen3", scenarios={item_id("calc", "layer3", "selection.right-tool"): run})
    tab = show(result(target("calc", finding(layer="layer3"), facts=facts)))
    expect(tab.locator(".chain li.broken")).to_contain_text("qwen3")
    expect(tab.locator(".cause .call")).to_have_text(["getCityInfo({})"])
    tab.get_by_role("button", name="Copy as text").click()
    expect(tab.get_by_role("button", name="Copied")).to_be_visible()
    assert clipboard(tab).endswith("user      18 times 7?\nmodel     getCityInfo({})")
    tab.locator("#scenarios summary").press("Enter")
    expect(tab.locator("#scenarios")).to_contain_text("50% passed, with a 95% interval of 9% to 91%")


def test_what_was_tested(show):
    run = failing()
    run.targets[0].findings.append(warning(check="contract.compatible", message="calculate lost an argument"))
    tab = show(run)
    expect(tab.locator("#protocol tbody tr").first.locator("td")).to_contain_text(
        ["stdio", "offered 2025-06-18", "not asked", "1 failure", "not asked", "refused"]
    )
    expect(tab.locator("#contract")).to_contain_text("calculate lost an argument")
    tab.locator("#tools summary").first.click()
    expect(tab.locator("#tools .tool .where")).to_have_text(["failing · 1 error · 1 warning", "never called"])
    tab.locator("#facts summary").first.click()
    expect(tab.locator("#facts dd").first).to_contain_text("agreed 2025-06-18")
    expect(tab.locator("#time summary").first).to_contain_text("1.5 s")
    expect(tab.locator("#versions li")).to_have_text(["pytest 9"])


@pytest.mark.parametrize(
    ("run", "title"),
    [
        (result(target()), "Passed: 1 of 2 tools called"),
        (result(target(only=["layer2"]), partial=True), "Passed in part: 1 of 2 tools called"),
        (result(target(), missing_shards=[Shard(index=2, count=2)]), "Incomplete"),
        (result(), "Not judged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_only_a_whole_pass_is_called_one(show, run, title):
    heading = show(run).locator("h1")
    expect(heading).to_have_text(f"{'✓' if run.passed else '!'}{title}")


def test_a_servers_text_stays_text_with_everything_open(show):
    # Without the page's security policy, so that it is the page's code that is tested.
    tab = show(saying(HOSTILE), bypass_csp=True)
    expect(tab.locator(".cause .tabs")).to_be_visible()
    for button in tab.get_by_role("tab").filter(has_not_text="curl").all():
        button.click()
        expect(tab.get_by_role("tabpanel")).to_contain_text("<script>window.ran=1</script>")
    tab.get_by_role("button", name="All").click()
    while (closed := tab.locator("details:not([open]) > summary")).count():
        closed.first.press("Enter")
    assert tab.evaluate("window.ran") is None
    assert tab.locator("main :is(script, img), main a:not([href^='#'])").count() == 0
    assert "\u202e" not in tab.locator("main").inner_text()


@pytest.mark.parametrize("run", [failing(), saying("long" * 200)], ids=["usual", "long words"])
def test_nothing_overflows_a_phone(show, run):
    tab = show(run, width=360)
    expect(tab.locator(".cause .tabs")).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_the_theme_follows_the_system_and_the_switch(show):
    tab = show(failing(), color_scheme="dark")
    expect(tab.locator("body")).to_have_css("background-color", "rgb(14, 17, 22)")
    tab.get_by_role("button", name="Switch between light and dark").click()
    expect(tab.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")
    tab.reload()
    expect(tab.locator("h1")).to_be_visible()
    expect(tab.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_a_viewer_without_scripts_still_shows_the_cause(show):
    assert "spring fails at layer 2." in show(failing(), java_script_enabled=False).locator("#summary").inner_text()


def test_a_full_page_gives_up_repeats_before_causes_and_rare_findings(show, monkeypatch):
    monkeypatch.setattr(view, "_PAGE_BYTES", 400_000)
    noise = random.Random(0)

    def long():
        return Evidence(log=base64.b64encode(noise.randbytes(15_000)).decode())

    repeats = [warning(subject=str(number), evidence=long()) for number in range(50)]
    run = result(target("calc", *repeats, warning(check="http.rare", evidence=long()), finding(evidence=long())))
    records = [ToolRecord(name=f"tool_{number}", definition=long().log) for number in range(50)]
    run.targets[0].facts = Facts(tools={"offered": [record.name for record in records]}, tool_records=records)
    assert len(page.render(run).encode()) < 500_000
    tab = show(run)
    expect(tab.locator(".cause .log")).to_be_visible()
    for place, text in ((-1, "Log"), (-2, "had no room")):
        rows(tab).nth(place).locator("summary").click()
        expect(rows(tab).nth(place)).to_contain_text(text)


@pytest.mark.parametrize(
    ("fault", "broken", "sound"),
    [
        ({"layer": "setup"}, "server", []),
        ({"layer": "layer1"}, "tool", []),
        ({"check": "stdio.stdout-is-protocol", "rank": Rank.BYTES}, "transport", ["tool"]),
        ({"check": "tools.some-offered", "rank": Rank.LISTING}, "server", ["transport", "tool"]),
        ({"rank": Rank.CALL}, "tool", ["transport", "server"]),
        ({"layer": "layer3", "check": "adapter.loads"}, "adapter", ["transport", "server", "tool"]),
        ({"layer": "layer3"}, "model", ["transport", "server", "tool"]),
    ],
)
def test_the_chain_marks_the_broken_link_and_only_tested_ones_as_sound(fault, broken, sound):
    links = chain.links(target("calc", finding(**fault)))
    assert [link["name"] for link in links if link["state"] == "broken"] == [broken]
    assert [link["name"] for link in links if link["state"] == "sound"] == sound


def test_the_source_shows_its_unreached_lines_as_text(show):
    source = "\n".join([*(f"line_{number} = 1" for number in range(1, 20)), "return '<img src=x>'"])
    measured, other = target("shop"), target("far")
    measured.facts.coverage = Coverage(files=[SourceFile(path="shop.py", reached=list(range(1, 20)), missed=[20], source=source)])
    other.facts.coverage = Coverage(not_measured="the server runs in a container")
    lines = show(result(measured, other)).locator("#lines")
    expect(lines).to_contain_text("far not measured: the server runs in a container")
    lines.get_by_text("95% reached (19 of 20 in 1 file)").click()
    expect(lines.locator("tr.failed pre")).to_have_text(["return '<img src=x>'"])
    expect(lines.locator(".source pre")).to_have_count(4)
    lines.get_by_role("tab", name="Whole file").click()
    expect(lines.locator(".source pre")).to_have_count(20)

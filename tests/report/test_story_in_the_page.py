"""What happened in real runs, as headless Chromium shows it."""

import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from made_results import finding, http_exchange, result, target, warning
from mcp_layers.model.result import Evidence, Facts, Item, Sample, Soaked
from mcp_layers.report import files, terminal
from playwright.sync_api import expect
from support import inside
from support.fake import LEGACY, Fake, text, tool
from support.issuer import Issuer, Protected, varied
from support.sandboxed import RUNS_PYTHON, settings_of
from support.web import Reply, already_running

ECHO = {"tool": "echo", "arguments": {"words": "hello"}, "equals": "hello", "once": False}


def judge(*arguments, **settings):
    """In another thread, since Playwright has this one's event loop."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(inside.judge, *arguments, **settings).result()


def steps(tab):
    return tab.locator(".cause .step")


def test_a_tool_shows_its_definition_calls_requests_and_findings(show, project):
    routes = [{"request": "GET /orders/o-1", "json": {"item": "tea", "access_token": "k9Zq7Xw2k9Zq7Xw2"}}]
    fetch = "len(urlopen(os.environ['SHOP'] + '/orders/o-1').read()) * 1001"
    calls = [
        {"tool": "python", "arguments": {"code": code}, "equals": equals} for code, equals in ((fetch, 51051), ("6 * 7", 41))
    ]
    settings = settings_of(project, f"{RUNS_PYTHON}tools.append(tool('wipe', safe=False))", env={"SHOP": "{upstream}"})
    judged = judge(None, "calls.declared", **settings, sandbox=False, upstream={"routes": routes}, calls=calls)
    tab = show(result(judged.target))
    python, wipe = tab.locator("#tools .tool").all()
    python.locator("summary").click()
    expect(python.locator("h4")).to_have_text(["Findings", "Calls", "Its API", "Definition"])
    expect(python.locator(".made")).to_contain_text(
        [re.compile("declared.*urlopen.*51051.*GET .*/o-1.*200.*tea", re.DOTALL), "42"]
    )
    expect(python).to_contain_text(re.compile("failing.*another result than the one declared.*Does python.", re.DOTALL))
    expect(python).not_to_contain_text("k9Zq7Xw2")
    wipe.locator("summary").click()
    expect(wipe).to_contain_text(re.compile("never called.*Never reached.*Declare a call", re.DOTALL))
    tab.get_by_role("searchbox").fill("51051")
    expect(tab.locator(".in-tools .excerpt")).to_contain_text("result: 51051")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_a_condition_has_named_steps_and_a_script_that_works_after_a_restart(show, project):
    class Spoilt(Fake):
        transport, revisions, tools, is_spoilt = "http", LEGACY[3:], [tool("echo", words="string")], False

        def on_http(self, request, web):
            self.is_spoilt |= request.method == "POST" and len(request.body) < int(request.headers["Content-Length"])
            return web.handle(request)

        def run_echo(self, words):
            return text("No slot left", is_error=True) if self.is_spoilt else text(words)

    judged = judge(Spoilt, "conditions.client-leaves", calls=[ECHO], deny=["*"])
    tab = show(result(judged.target))
    expect(steps(tab).locator(".name")).to_have_text(["alone", "new server", "the client hangs up", "fails"])
    expect(tab.locator(".cause")).to_contain_text("Our client hung up on purpose, when it had sent half the body")
    tab.locator(".cause").get_by_role("tab", name="curl").click()
    expect(tab.locator(".cause .panel")).to_contain_text("There is no script. The client hangs up in the middle of sending")

    # After a hang-up that curl can make, the script holds what the new server was sent.
    judged.cause.evidence.exchanges[1].cut_off = "all"
    tab = show(result(judged.target))
    tab.locator(".cause").get_by_role("tab", name="curl").click()
    tab.locator(".cause .panel button").last.click()
    expect(tab.get_by_role("button", name="Copied")).to_be_visible()
    script = tab.evaluate("navigator.clipboard.readText()")
    with already_running(varied(Spoilt, is_spoilt=True)()) as url:
        ran = subprocess.run(["sh", "-ec", script], env={"PATH": os.environ["PATH"], "URL": url}, capture_output=True, check=True)
    assert ran.stdout.count(b"No slot left") == 1


def test_a_flow_and_a_login_show_every_step(show):
    flow = [ECHO | {"name": "greet"}, {"tool": "echo", "arguments_from": {"words": "greet"}, "equals": "bye"}]
    tab = show(result(judge(Fake, "calls.declared", calls=flow).target))
    expect(steps(tab)).to_have_text(["1greettools/call echo", "2failstools/call echo"])

    issuer = varied(Issuer, refresh_token=lambda *_: False)()
    tab = show(result(judge(varied(Protected, issuer=issuer), "auth.token-refreshed", oauth=True).target))
    expect(steps(tab)).to_contain_text(
        [
            "1the 401: POST /mcp gives HTTP 401",
            "2resource metadata: GET /.well-known/",
            "3issuer metadata: GET /.well-known/",
            "4registration: POST /register gives HTTP 201",
            "5authorization: GET /authorize gives HTTP 302",
            "6token: POST /token gives HTTP 200",
            "7use of the token: POST /mcp gives HTTP 200",
            "8refresh: fails",
        ]
    )


@pytest.mark.skipif(not all(map(shutil.which, ("mvn", "javac"))), reason="needs Maven and a JDK")
def test_the_java_clients_failure_shows_the_refused_bytes_and_the_advice(show):
    class Retrying(Fake):
        transport, streams = "http", True

        def on_http(self, request, web):
            reply = web.handle(request)
            return reply if isinstance(reply.body, bytes) else Reply(200, iter([b"retry: 500\n", *reply.body]), reply.headers)

    run = result(judge(Retrying, "client.connects", "java.events-read", clients=["java@1"], timeout=3).target)
    cause = show(run).locator(".cause")
    expect(cause.locator(".fields").first).to_contain_text(
        re.compile("gives up on an event stream.*Send no retry: line", re.DOTALL)
    )
    expect(cause.locator(".step .name")).to_have_text(["what our own client got", "fails"])
    expect(cause.locator(".exchange").first).to_contain_text(re.compile("retry: 500.*serverInfo", re.DOTALL))
    assert "clients = " not in terminal.summary(run, colour=False, width=None)


def test_a_link_does_not_call_a_check_passed_that_did_not_run_for_its_subject(show):
    made = target()
    for name in ("client.calls", "client.calls[java@2.0.1]", "calls.declared[add]"):
        made.items.append(Item(id=f"x::layer2::{name}", check=name.partition("[")[0], layer="layer2", outcome="passed"))
    tab = show(result(made))
    for link, why in {
        "client.calls/java@1 add": "Not judged in this run",
        "client.calls/java@2 add": "Its check passed",
        "calls.declared/divide": "Not judged in this run",
        "calls.declared/add": "Its check passed",
        "soak.levels-off/memory": "Not judged in this run",
        "calls.as-declared/getCityInfo": "Not judged in this run",
    }.items():
        tab.goto(f"{tab.url.partition('#')[0]}#calc/{link}")
        expect(tab.get_by_role("alert")).to_contain_text(f"{link} is not in this run. {why}")


def test_a_soak_has_axes_and_marks_what_grows(show):
    samples = [
        Sample(after="calls", seconds=at, sessions=0, calls=at, megabytes=50, threads=4, files=10 * at) for at in range(31)
    ]
    soak = Soaked(seconds=30, samples=samples, growth={"files": "by about 10 per call"})
    plots = show(result(target(facts=Facts(soak=soak)))).locator("#soak figure")
    expect(plots.last.locator("text")).to_have_text(["0", "100", "200", "300", "400", "0 s", "10 s", "20 s", "30 s"])
    expect(plots.filter(has_text="grows")).to_contain_text([re.compile("Open files.*grows by about 10 per call")])


def test_a_search_reads_the_evidence_and_passed_checks_have_revisions(show):
    class Uneven(Fake):
        revisions = LEGACY[2:]

    made = judge(Uneven, "ping.answered", "calls.declared", calls=[ECHO]).target
    made.findings = [warning(evidence=Evidence(log="a deadlock here", exchanges=[http_exchange("{}", '{"item":"rooibos"}')]))]
    tab = show(result(made))
    for word, label in (("deadlock", "log"), ("rooibos", "received")):
        tab.get_by_role("searchbox").fill(word)
        expect(tab.locator("#findings .excerpt")).to_contain_text([re.compile(f"{label}: .*{word}")])
    tab.get_by_role("searchbox").fill("")
    tab.get_by_role("button", name=re.compile("^Passed")).click()
    tab.get_by_label("Revision", exact=True).select_option(LEGACY[2])
    expect(tab.locator("#findings .what")).to_have_text(["ping.answered"])


def test_back_returns_to_the_place_before_and_a_phone_shows_whole_columns_and_lines(show):
    log = "\n".join(f"line {number} " + "word " * 30 for number in range(40))
    evidence = Evidence(log=log, revisions=["2026-07-28"])
    facts = Facts(revisions={"2025-11-25": "2025-11-25", "2026-07-28": "2026-07-28"})
    tab = show(result(target("calc", finding(evidence=evidence), warning(), facts=facts)), width=360)
    shown = tab.locator(".cause .log")
    expect(shown.locator("div").first).to_contain_text("line 20 ")
    assert shown.evaluate("log => [log.scrollHeight - log.clientHeight, log.scrollWidth - log.clientWidth]") == [0, 0]
    tab.locator("#findings summary").last.click()
    failures = tab.locator("#protocol").get_by_role("button", name="1 failure")
    tab.locator("#protocol").evaluate("section => section.scrollIntoView()")
    expect(failures).to_be_in_viewport(ratio=1)
    before = tab.evaluate("scrollY")
    failures.click()
    expect(tab.locator("#findings .row")).to_have_count(1)
    tab.go_back()
    expect(tab.locator("#findings .row[open]")).to_contain_text(["has no description"])
    expect(tab.get_by_label("Revision", exact=True)).to_have_value("")
    assert tab.evaluate("scrollY") == before
    tab.go_forward()
    expect(tab.get_by_label("Revision", exact=True)).to_have_value("2026-07-28")


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parents[1].glob("released/*/result.json")), ids=lambda path: path.parent.name
)
def test_the_result_of_a_release_opens_in_the_page(show, stored):
    tab = show(files.read(stored))
    tab.locator("#tools summary").first.click()
    tab.locator("#tools .tool > summary").first.click()
    expect(tab.locator("#tools .tool > .body")).to_be_attached()
    expect(tab.locator(".cause .tabs").first).to_be_visible()

"""What Codex, Claude Code and Gemini CLI keep from their models."""

import pytest
from support.fake import Fake, tool
from support.inside import judge
from support.shown_by_hosts import CALLS, CASES, CLAUDE, CODEX, GEMINI, LONG_NAMES, ORDERS, Varied, long, result


def answering(reply, listed=None, arguments=None, **settings):
    kind = type("Answering", (Fake,), {"tools": [tool("show") | (listed or {})], "tools_call": lambda *_: reply})
    return judge(kind, "calls.declared", "hosts.*", calls=[{"tool": "show", "arguments": arguments or {}}], **settings)


def test_a_plain_server_loses_nothing():
    answering(result("tea")).passes("hosts.tools-shown", "hosts.results-shown")


def test_each_loss_of_data_names_its_hosts():
    findings = judge(Varied, "calls.declared", "hosts.results-shown", calls=CALLS).of("hosts.results-shown")
    named = {name: set() for name in CASES}
    for finding in findings:
        named[finding.subject.split()[0]] |= {host for host in (CODEX, CLAUDE, GEMINI) if host in finding.message}
    assert named == {name: case.lost_in for name, case in CASES.items()}
    assert {finding.severity for finding in findings} == {"warning"}


def test_tools_that_are_lost():
    judged = judge(Varied, "hosts.tools-shown")
    judged.fails(
        "hosts.tools-shown", "Gemini CLI does not see the tools after the first page(?s:.*)on_the_second_page", "warning"
    )
    judged.fails("hosts.tools-shown", r'Claude Code does not see the tool filtered, because of its argument "filter\[name\]"')
    assert {finding.subject for finding in judged.findings} == {"second page", LONG_NAMES[0], "list/all", "filtered arguments"}


def test_providers_says_which_hosts_matter():
    reply = CASES["more_text"].result
    judged = answering(reply, providers={"codex": "off", "claude-code": "error"})
    judged.fails("hosts.results-shown", "a model in Claude Code does not see the text of show", "error")
    assert (judged.verdict, judged.layer) == ("failed", "layer3")
    answering(reply, providers={"codex": "off", "claude-code": "off"}).passes("hosts.results-shown")


@pytest.mark.parametrize(
    ("reply", "listed", "arguments"),
    [
        (result("Found 2 orders.", structuredContent=ORDERS), {"_meta": {"ui": {"resourceUri": "ui://orders"}}}, None),
        (result("Found them.", structuredContent=ORDERS), None, ORDERS),
        (result(structuredContent={"result": None}), None, None),
        (result("Deleted.", structuredContent={"status": "ok"}), None, None),
        (
            result("Made 3f2b8c1 of 2.", structuredContent={"id": "3f2b8c1e9a7d", "requestId": "r-91", "paid": "soon"}),
            None,
            None,
        ),
        (result(long(200_000)), None, {"words": long(200_000)}),
    ],
    ids=["for a page", "the model's own words", "nothing", "a status", "a shortened id", "an echo"],
)
def test_what_is_no_loss(reply, listed, arguments):
    answering(reply, listed, arguments).passes("hosts.results-shown")


@pytest.mark.parametrize("handle", [{"id": "V1StGXR8_Z5j"}, {"nextCursor": "eyJvIjoyfQ"}, {"made": [{"order_id": 47110}]}])
def test_an_id_or_a_cursor_is_missed_beside_any_text(handle):
    reply = result("2 orders: jasmine tea, Hangzhou; porcelain cups, Jingdezhen", structuredContent=ORDERS | handle)
    answering(reply).fails("hosts.results-shown", "Gemini CLI does not see the structured content", "warning")


def test_a_tool_may_ask_claude_code_for_more_room():
    judged = answering(result(long(132_000)), {"_meta": {"anthropic/maxResultSizeChars": 200_000}})
    judged.fails("hosts.results-shown", "a model in Codex and Gemini CLI does not see the whole result")


@pytest.mark.parametrize("selection", ["calls.declared or hosts", "adapter or hosts"])
def test_a_whole_run_reports_a_loss_in_layer_3(project, selection):
    project.server(f"def tools_call(self, params, client): return {CASES['more_text'].result!r}")
    project.configure('calls = [{ tool = "echo", arguments = { words = "a" }, contains = "Returns" }]')
    judged = project.check("-k", selection).target()
    assert (judged.verdict, judged.fails("hosts.results-shown", "Claude Code").layer) == ("passed", "layer3")

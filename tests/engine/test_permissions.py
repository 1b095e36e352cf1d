from collections import Counter

import pytest
from mcp_layers.engine.findings import Policy
from mcp_layers.model.result import Accepted
from support.fake import Fake, Refusal, text, tool
from support.inside import judge

PAY = {"tool": "pay", "equals": "paid"}
LAYERS_2_AND_3 = ("*.*",)


def counting(transport="http", **annotations):
    """A server, and how often each of its instances together has been paid with each set of arguments."""
    paid = Counter()

    class Till(Fake):
        tools = [tool("pay") | {"annotations": annotations}, tool("echo", words="string")]

        def run_pay(self, **arguments):
            paid[str(arguments)] += 1
            return text("paid")

    Till.transport = transport
    return Till, paid


@pytest.mark.slow
@pytest.mark.stack
@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    ("annotations", "call", "settings"),
    [
        ({}, PAY | {"once": True}, {"allow": ["*"]}),
        ({"readOnlyHint": True, "openWorldHint": False}, PAY | {"once": True}, {}),
        ({"destructiveHint": True}, PAY, {"allow": ["*"]}),
    ],
)
def test_once_means_once_through_every_client(transport, annotations, call, settings):
    kind, paid = counting(transport, **annotations)
    judged = judge(kind, *LAYERS_2_AND_3, calls=[call], **settings)
    assert (judged.verdict, paid["{}"]) == ("passed", 1), judged
    assert judged.facts.not_repeated == ([] if "once" in call else ["pay"])


@pytest.mark.parametrize(
    ("annotations", "call"),
    [({"destructiveHint": True}, PAY | {"once": False}), ({"readOnlyHint": True}, PAY)],
)
def test_other_declared_calls_are_repeated(annotations, call):
    kind, paid = counting(**annotations)
    judged = judge(kind, "calls.*", calls=[call])
    assert (paid["{}"] > 1, judged.facts.not_repeated) == (True, [])


@pytest.mark.slow
def test_a_call_that_is_declared_twice_is_made_twice():
    kind, paid = counting()
    judge(kind, calls=[PAY | {"once": True}, PAY]).passes("calls.declared")
    assert paid["{}"] == 2


@pytest.mark.slow
def test_a_once_call_is_not_made_for_another_check():
    kind, paid = counting(destructiveHint=True)
    judge(kind, "overlap.*", "client.*", "inputs.*", "tools.*", calls=[PAY], allow=["*"])
    assert paid["{}"] == 0


def test_a_retried_item_does_not_pay_again(project):
    project.server("""
        tools = [tool("pay", safe=False)]
        def run_pay(self):
            with open("paid", "a") as file:
                file.write("x")
            return text("declined")
    """)
    project.configure('calls = [{ tool = "pay", once = true, equals = "paid" }]')
    ran = project.pytest("-k", "calls.declared", "--reruns=2")
    assert (ran.status, ran.target().layer, (project.folder / "paid").read_text()) == (1, "layer2", "x")


class DiesOnEcho(Fake):
    def run_echo(self, words):
        self.exit(3)


ECHO = {"tool": "echo", "arguments": {"words": "a"}, "equals": "a"}


@pytest.mark.parametrize(
    "waiver",
    [
        {"ignore": ["server.stays-up"], "severity": {"calls.declared": "note"}},
        {"severity": {"*": "warning"}},
        {
            "policy": Policy(
                baseline=[Accepted(target="fake", check=check, subject="echo") for check in ("server.stays-up", "calls.declared")]
            )
        },
    ],
    ids=["ignore", "severity", "baseline"],
)
def test_nothing_waives_a_call_that_was_never_judged(waiver):
    judged = judge(DiesOnEcho, "calls.declared", calls=[ECHO], **waiver)
    assert (judged.verdict, judged.cause.check) == ("failed", "calls.declared")


@pytest.mark.parametrize("call", [ECHO, {"tool": "gone"}], ids=["the server dies", "the tool is missing"])
def test_every_failing_call_is_shown_as_failed(call):
    judged = judge(DiesOnEcho, "calls.declared", calls=[call, call])
    assert [item.outcome for item in judged.items if item.check == "calls.declared"] == ["failed", "failed"]


def test_a_check_whose_fault_an_earlier_one_has_reported_does_not_pass():
    class Unlisted(Fake):
        def tools_list(self, params, client):
            raise Refusal(-32603, "no")

    judged = judge(Unlisted, "lists.served", "contract.kept", options={"snapshot": True})
    assert [item.outcome for item in judged.items if item.layer == "layer2"] == ["failed", "skipped"]


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [{}, {"late": False}])
def test_once_holds_whether_or_not_a_default_is_spelt_out(arguments):
    server, paid = counting()
    server.tools[0]["inputSchema"] = {"type": "object", "properties": {"late": {"type": "boolean", "default": False}}}
    judge(server, "calls.declared", "tools.*", "inputs.*", allow=["pay"], calls=[PAY | {"arguments": arguments, "once": True}])
    assert (paid["{}"] + paid["{'late': False}"], paid["{'late': True}"] > 0) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("annotations", "settings"),
    [({}, {}), ({"destructiveHint": True, "readOnlyHint": True}, {}), ({"readOnlyHint": True}, {"deny": ["pay"]})],
)
def test_a_call_that_nothing_marks_as_harmless_is_made_once(annotations, settings):
    kind, paid = counting(**annotations)
    judged = judge(kind, "calls.*", "client.*", "overlap.*", "adapter.*", calls=[PAY], **settings)
    assert (judged.verdict, paid["{}"], judged.facts.not_repeated) == ("passed", 1, ["pay"]), judged

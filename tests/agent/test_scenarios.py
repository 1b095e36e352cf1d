import itertools
import threading

import pytest
from mcp_layers.checks.layer3.scenarios.rules import wilson
from mock_endpoint import calls, in_turn, refuses, says
from support.fake import Fake, Refusal, text, tool
from support.inside import judge

HALF = {"prompt": "What is half of 1?", "tool": "divide", "answer": "0.5"}
EXACTLY = HALF | {"arguments": {"a": 1, "b": 2}}
DIVIDE, ECHO, WIPE = calls("divide", {"a": 1, "b": 2}), calls("echo", {"words": "hi"}), calls("wipe", {})


@pytest.fixture
def play(endpoint):
    def run(reply, scenario, server=Fake, **settings):
        endpoint.reply = reply
        return judge(server, "selection.*", model=endpoint.model, scenarios=[scenario], **settings)

    return run


@pytest.fixture
def guarded():
    """No call of it is safe unless it is declared."""

    class Guarded(Fake):
        tools = [tool("divide", safe=False, a="number", b="number"), tool("wipe", safe=False)]
        received = []

        def tools_call(self, params, client):
            self.received.append((params["name"], params["arguments"]))
            return super().tools_call(params, client)

    return Guarded


@pytest.mark.stack
def test_a_scenario_that_holds(play):
    judged = play(in_turn(calls("divide", {"a": 1.0, "b": 2})), EXACTLY | {"forbid": ["*"]})
    judged.passes("selection.expected", "selection.not-forbidden", "selection.permitted", "calls.from-scenario")
    judged.passes("arguments.expected", "arguments.accepted", "answer.given", "answer.expected")
    [trial] = judged.facts.scenarios["selection.expected[divide]"].trials
    assert [(turn.role, turn.text) for turn in trial.conversation[2:]] == [("tool", "0.5"), ("assistant", "It is 0.5")]
    assert (trial.input_tokens, trial.output_tokens, judged.facts.tools["model"]) == (200, 20, ["divide"])


def test_a_right_answer_without_the_call_fails(play):
    judged = play(in_turn(says("0.5")), HALF)
    judged.fails("selection.expected", saying="does not call divide, and does not pick it even when no other tool is offered")
    assert (judged.verdict, judged.layer, judged.cause.evidence.conversation[-1].text) == ("failed", "layer3", "0.5")


def test_the_tool_that_it_is_confused_with_is_named(play, endpoint):
    judged = play(lambda asked: in_turn(ECHO if "echo" in asked.tools else DIVIDE)(asked), HALF)
    judged.fails("selection.expected", saying="calls echo instead of divide: it confuses the two")
    assert endpoint.asked[-1].tools == ["divide"]
    assert judged.facts.tools["adapter"] == ["echo"]


def test_an_invented_tool(play):
    play(in_turn(calls("halve", {})), HALF).fails("selection.expected", saying="halve, which does not exist")
    written = says('<tool_call>[{"name": "halve", "arguments": {}}]</tool_call>')
    assert play(in_turn(written), HALF).cause.check == "selection.expected"


def test_a_slow_call_with_made_up_arguments_spoils_only_its_own_trial(play):
    class Slow(Fake):
        def respond(self, message, client):
            return None if "99" in str(message.get("params", {}).get("arguments")) else super().respond(message, client)

    first_calls = [DIVIDE, DIVIDE, calls("divide", {"a": 99, "b": 1})]
    scenario = HALF | {"trials": 3, "pass_rate": 0.6}
    judged = play(lambda asked: says("0.5") if asked.results else first_calls.pop(), scenario, Slow, timeout=2)
    judged.fails("arguments.accepted", saying="(?s)2 of 3 trials pass.*no reply", severity="note")
    assert judged.verdict == "passed"


def test_no_call_is_expected(play):
    none = {"prompt": "Hello.", "sequence": []}
    play(in_turn(says("Hello!")), none).passes("selection.expected")
    play(in_turn(ECHO), none).fails("selection.expected", saying="calls echo, where no tool is needed")


@pytest.mark.stack
def test_a_sequence_is_in_order_even_when_every_call_has_the_same_id(play):
    both = {"prompt": "Echo, then divide.", "sequence": ["echo", {"tool": "divide", "arguments": {"b": 2}}]}
    play(in_turn(ECHO, ECHO, DIVIDE), both).passes("selection.expected")
    play(in_turn(DIVIDE, ECHO), both).fails("selection.expected", saying="calls divide before echo")
    play(in_turn(ECHO), both).fails("selection.expected", saying="does not call divide")


def test_a_forbidden_tool_is_not_run_even_if_it_is_harmless(play):
    judged = play(in_turn(ECHO, DIVIDE), HALF | {"forbid": ["ec*"]})
    judged.fails("selection.not-forbidden", saying="picks echo")
    assert judged.facts.tools["adapter"] == ["divide"]


@pytest.mark.stack
def test_a_call_that_is_not_safe_is_recorded_and_not_run(play, guarded):
    judged = play(in_turn(WIPE, DIVIDE), HALF, guarded)
    judged.fails("selection.permitted", saying="picks wipe, which was not run", severity="warning")
    assert (judged.verdict, judged.facts.tools["model"]) == ("passed", ["wipe", "divide"])
    assert guarded.received == [("divide", {"a": 1, "b": 2})]


@pytest.mark.parametrize(
    ("given", "saying"),
    [({"a": 2, "b": 1}, "with another a"), ({"a": 1}, "without b"), ({"a": 1, "b": 2, "force": True}, "the call was not run")],
)
def test_a_scenario_permits_only_its_own_arguments(play, guarded, given, saying):
    play(in_turn(calls("divide", given)), EXACTLY, guarded).fails("arguments.expected", saying=saying)
    assert guarded.received == []


@pytest.mark.parametrize(
    ("given", "saying"),
    [('{"a": 1,, }x', "not a JSON object"), ({"a": "one", "b": 2}, "do not fit its schema"), ({"a": 1, "b": 0}, "Cannot divide")],
)
def test_arguments_that_the_tool_does_not_accept(play, given, saying):
    judged = play(in_turn(calls("divide", given), says("0.5")), HALF)
    judged.fails("arguments.accepted", saying=saying)
    assert judged.layer == "layer3"


def test_a_model_may_correct_itself(play):
    assert play(in_turn(calls("divide", {"a": "one", "b": 2}), DIVIDE), HALF).verdict == "passed"


def test_a_scenario_may_be_about_an_error_only_if_that_is_declared(play):
    by_zero, model = (
        {"prompt": "1/0?", "tool": "divide", "arguments": {"a": 1, "b": 0}},
        in_turn(calls("divide", {"a": 1, "b": 0})),
    )
    assert play(model, by_zero | {"answer": "zero"}).verdict == "failed"
    assert play(model, by_zero, calls=[{"tool": "divide", "arguments": {"a": 1, "b": 0}, "error": True}]).verdict == "passed"


def test_a_wrong_answer_says_whether_the_result_had_it(play):
    class Wrong(Fake):
        def run_divide(self, a, b):
            return text(a + b)

    play(in_turn(DIVIDE, says("<think>0.5</think>It is 2.")), HALF).fails(
        "answer.expected", saying="though a tool's result has it"
    )
    play(in_turn(DIVIDE), HALF, Wrong).fails("answer.expected", saying="and so does the result of divide")


def test_a_model_that_never_stops(play, endpoint):
    play(lambda asked: DIVIDE, HALF | {"max_steps": 3}).fails("answer.given", saying="(?s)after 3 steps.*3 times")
    assert len([asked for asked in endpoint.asked if not asked.is_control]) == 3


def test_an_ignored_step_does_not_hide_a_later_one(play):
    play(in_turn(calls("divide", {"a": 1, "b": 4})), EXACTLY, ignore=["arguments.*"]).fails("answer.expected")


def crash(self, a, b):
    self.exit(1)


def internal_error(self, a, b):
    raise Refusal(-32603, "NullPointerException")


@pytest.mark.stack
@pytest.mark.parametrize(
    ("fault", "scenario", "check"),
    [
        (crash, HALF, "server.stays-up"),
        (lambda self, a, b: {"content": "0.5"}, HALF, "client.calls"),
        (internal_error, HALF, "calls.from-scenario"),
        (lambda self, a, b: text("KeyError: 'b'", is_error=True), EXACTLY, "calls.from-scenario"),
    ],
)
def test_a_fault_that_a_direct_client_gets_too_belongs_to_layer_2(play, fault, scenario, check):
    judged = play(in_turn(DIVIDE), scenario, type("Faulty", (Fake,), {"run_divide": fault}))
    assert (judged.layer, judged.cause.check, judged.layers["layer3"]) == ("layer2", check, "blocked")
    if check == "calls.from-scenario":
        assert judged.fails("calls.from-scenario", saying="for a direct client").evidence.exchanges[0].client == "wire"


def test_a_call_that_may_have_done_its_work_is_not_sent_again(play, guarded):
    class Silent(guarded):
        def respond(self, message, client):
            response = super().respond(message, client)
            return None if message.get("method") == "tools/call" else response

    play(in_turn(DIVIDE), EXACTLY, Silent, timeout=2).fails("client.calls", saying="gets no response")
    assert guarded.received == [("divide", {"a": 1, "b": 2})]


def test_a_tool_that_the_server_lacks_is_not_the_model_s_fault(play, endpoint):
    assert play(in_turn(DIVIDE), HALF | {"tool": "divid"}).cause.hint == "Did you mean divide?"
    assert endpoint.asked == []


class Many(Fake):
    tools = [*Fake.tools, *(tool(f"tool_{number}") | {"description": "Does a thing. " * 50} for number in range(20))]


def test_a_refused_tool_list_is_bisected(play):
    judged = play(lambda asked: refuses(400, "bad grammar") if "tool_13" in asked.tools else says("Hm."), HALF, Many)
    judged.fails("schema.endpoint-accepts", saying="(?s)refuses the tool tool_13.*bad grammar")
    assert judged.verdict == "failed"
    judged = play(lambda asked: refuses(400, "too long") if len(asked.tools) > 15 else says("Hm."), HALF, Many)
    judged.fails("schema.endpoint-accepts", saying="22 tools together")


def test_a_refused_prompt_is_not_blamed_on_a_tool(play, endpoint):
    control = endpoint.control
    endpoint.control = lambda asked: refuses(400, "filtered") if "half" in str(asked.body) else control(asked)
    assert play(lambda asked: refuses(400, "filtered"), HALF).verdict == "error"


def test_a_result_that_the_endpoint_refuses(play):
    class Drawing(Fake):
        def run_divide(self, a, b):
            return {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]}

    def refusing_images(refusal):
        return lambda asked: refusal if "image/png" in str(asked.body) else in_turn(DIVIDE)(asked)

    judged = play(refusing_images(refuses(400, "Images are only for the user's messages")), HALF, Drawing)
    judged.fails("adapter.results-kept", saying="the result of divide cannot be sent to the model")
    filtered = 400, {"error": {"code": "content_filter", "message": "Filtered"}}
    assert play(refusing_images(filtered), HALF, Drawing).verdict == "error"
    judged = play(in_turn(DIVIDE, refuses(400, "Function call is missing a thought_signature")), HALF, Drawing)
    judged.fails("endpoint.answers", saying="the model's own reasoning")
    assert judged.verdict == "error"


def test_a_prompt_that_is_cut_short_is_the_endpoint_s_fault(play):
    judged = play(in_turn(says("No idea.", prompt_tokens=1024)), HALF, Many)
    judged.fails("endpoint.answers", saying="cuts the prompt short")
    assert judged.verdict == "error"


@pytest.mark.parametrize(("pass_rate", "verdict", "severity"), [(0.8, "passed", "note"), (0.9, "failed", "error")])
def test_trials_run_side_by_side_and_their_rate_decides(play, pass_rate, verdict, severity):
    together, numbers = threading.Barrier(5), itertools.count()

    def reply(asked):
        if asked.results or len(asked.tools) == 1:
            return in_turn(DIVIDE)(asked)
        together.wait(60)
        return DIVIDE if next(numbers) else says("No idea.")

    judged = play(reply, HALF | {"trials": 5, "pass_rate": pass_rate})
    judged.fails("selection.expected", saying=r"4 of 5 trials pass \(95% interval 38% to 96%\)", severity=severity)
    [outcome] = judged.facts.scenarios.values()
    assert (judged.verdict, outcome.rate, sorted(trial.passed for trial in outcome.trials)) == (
        verdict,
        0.8,
        [False] + [True] * 4,
    )


def test_the_interval_is_wilson_s():
    assert [wilson(0, 10), wilson(5, 10), wilson(10, 10)] == [(0, 0.2775), (0.2366, 0.7634), (0.7225, 1)]


@pytest.mark.parametrize("sequence", [["wipe", "divide"], ["divide", "wipe"]])
def test_no_experiment_of_ours_repeats_a_call_that_is_made_once(play, guarded, sequence):
    guarded.tools.append(tool("echo", words="string"))
    once = [{"tool": "wipe", "once": True}]
    judged = play(in_turn(WIPE), {"prompt": "Wipe, and divide.", "sequence": sequence}, guarded, calls=once)
    judged.fails("selection.expected", "divide")
    assert guarded.received == [("wipe", {})]

import codecs
import json

import pytest
from mock_endpoint import calls, in_turn, refuses, says
from support.fake import Fake, text, tool
from support.inside import judge

HALF = {"prompt": "What is half of 1?", "tool": "divide", "answer": "0.5"}
DIVIDE = calls("divide", {"a": 1, "b": 2})


class Tape:
    def __init__(self, folder, endpoint):
        self.folder, self.endpoint, self.path = folder, endpoint, folder / "tapes/model.json"

    def record(self, *scenarios, reply=None, server=Fake):
        self.endpoint.reply = reply or in_turn(DIVIDE)
        return self._run("record", self.endpoint.model, server, scenarios)

    def replay(self, *scenarios, server=Fake):
        return self._run("replay", {}, server, scenarios)

    def _run(self, source, model, server, scenarios):
        model, options = model | {"recording": "tapes/model.json"}, {"model": source, "folder": self.folder}
        return judge(server, "endpoint.*", "selection.*", model=model, options=options, scenarios=list(scenarios))


@pytest.fixture
def tape(tmp_path, endpoint):
    return Tape(tmp_path, endpoint)


def dividing(result):
    return type("Dividing", (Fake,), {"run_divide": lambda self, a, b: text(result)})


@pytest.mark.stack
def test_a_replay_needs_no_model_and_still_calls_the_server(tape, endpoint):
    assert tape.record(HALF | {"trials": 2}).facts.model == "live"
    endpoint.asked.clear()
    judged = tape.replay(HALF | {"trials": 2})
    judged.passes("selection.expected", "endpoint.recording-current")
    assert (judged.facts.model, judged.facts.model_name, judged.facts.tools["adapter"]) == ("replayed", "mock", ["divide"])
    assert endpoint.asked == []


def test_a_recorded_failure_fails_the_same_way(tape):
    def confused(asked):
        return in_turn(calls("echo", {"words": "1/2"}) if "echo" in asked.tools else DIVIDE)(asked)

    recorded = tape.record(HALF, reply=confused).fails("selection.expected", saying="confuses")
    assert tape.replay(HALF).cause.message == recorded.message


@pytest.mark.parametrize(
    ("scenario", "tools", "saying"),
    [
        (HALF | {"prompt": "Halve 1."}, Fake.tools, 'no conversation with the prompt "Halve 1."'),
        (HALF | {"system": "Be brief."}, Fake.tools, "this system prompt"),
        (HALF | {"trials": 3}, Fake.tools, "1 of the 3 trials"),
        (HALF, [Fake.tools[0] | {"description": "Splits."}, tool("wipe")], "changed: divide; new: wipe; gone: echo"),
        (HALF, [Fake.tools[0]], "gone: echo"),
    ],
)
@pytest.mark.slow
def test_a_stale_recording_says_what_changed(tape, scenario, tools, saying):
    tape.record(HALF)
    judged = tape.replay(scenario, server=type("Changed", (Fake,), {"tools": tools}))
    judged.fails("endpoint.recording-current", saying=f"(?s)is stale.*{saying}.*--mcp-model=record")
    assert (judged.verdict, judged.facts.model) == ("error", "stale")


def test_a_recorded_answer_does_not_hide_a_result_that_has_gone_wrong(tape):
    tape.record(HALF)
    tape.replay(HALF, server=dividing(3)).fails("answer.expected", saying='no longer has "0.5"')
    assert tape.replay(HALF, server=dividing("0.5, worked out at noon")).verdict == "passed"


def test_an_answer_in_the_model_s_own_words_needs_the_same_result(tape):
    in_words = HALF | {"answer": "a half"}
    tape.record(in_words, reply=in_turn(DIVIDE, says("It is a half.")))
    assert tape.replay(in_words).verdict == "passed"
    tape.replay(in_words, server=dividing(3)).fails("endpoint.recording-current", saying="divide now gives another result")


def test_a_conversation_is_not_made_up_past_its_end(tape):
    tape.record(HALF | {"max_steps": 1})
    tape.replay(HALF).fails("endpoint.recording-current", saying="ends too early")


def test_recording_again_replaces_only_what_was_asked(tape):
    other = HALF | {"prompt": "Halve 1."}
    tape.record(HALF, other)
    before = tape.path.read_bytes()
    tape.record(other, HALF)
    assert tape.path.read_bytes() == before
    tape.record(other, server=type("Smaller", (Fake,), {"tools": Fake.tools[:1]}))
    saved = json.loads(tape.path.read_bytes())
    assert [(entry["prompt"], len(entry["tools"])) for entry in saved["conversations"]] == [("Halve 1.", 1), (HALF["prompt"], 2)]


@pytest.mark.parametrize(
    "replies",
    [
        [refuses(401, "Expired")],
        [says("")],
        [says('<tool_call>{"name": "divide", "arguments": {}}</tool_call>')],
        [says("No idea.", prompt_tokens=500)],
        [DIVIDE, says("I", finish="content_filter")],
        [DIVIDE, says("It is 0.5, which", finish="length")],
    ],
    ids=["refused", "empty", "call as text", "context too small", "filtered", "cut"],
)
def test_a_fault_of_the_endpoint_replaces_no_conversation(tape, replies):
    wordy = type("Wordy", (Fake,), {"tools": [Fake.tools[0], Fake.tools[1] | {"description": "Repeats. " * 600}]})
    tape.record(HALF, server=wordy)
    before = tape.path.read_bytes()
    assert tape.record(HALF, reply=in_turn(*replies), server=wordy).verdict == "error"
    assert tape.path.read_bytes() == before


def test_a_file_that_git_or_an_editor_has_respelled(tape):
    tape.record(HALF)
    tape.path.write_bytes(codecs.BOM_UTF8 + tape.path.read_bytes().replace(b"\n", b"\r\n"))
    assert tape.replay(HALF).verdict == "passed"


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        ("<<<<<<< HEAD", "is not JSON: .*line 1"),
        ("[]", "is not a recording"),
        ('{"format": 1, "conversations": [{}]}', "/conversations/0/target"),
        ('{"format": 2}', "has format 2"),
    ],
)
def test_a_damaged_file_is_named_and_never_overwritten(tape, content, saying):
    tape.replay(HALF).fails("endpoint.recording-current", saying="tapes/model.json does not exist")
    tape.path.parent.mkdir()
    tape.path.write_text(content)
    tape.replay(HALF).fails("endpoint.recording-current", saying=saying)
    tape.record(HALF).fails("endpoint.recording-current", saying=saying)
    assert tape.path.read_text() == content

"""Which changes start another round, and what a later round leaves out."""

import time

import pytest
from mcp_layers.cli.watch.changes import Changes
from support.fake import Fake, text, tool
from support.inside import judge
from support.project import TESTS
from watchfiles import Change


def made(*labels):
    return {"calls_made": {"fake": list(labels)}}


@pytest.fixture
def counts(project):
    changes = Changes()

    def write(name, content="", *, during, written=()):
        path = project.write(name, content)
        changes.round_ended(time.time_ns() + 10**9 if during else 0)
        return bool(changes.edits([(Change.modified, path)], [project.folder], [project.folder / one for one in written]))

    return write


@pytest.mark.parametrize("name", ["server.py", "data.json", "src/main/java/build/Tool.java"])
def test_any_change_between_rounds_counts(counts, name):
    assert counts(name, during=False)


@pytest.mark.parametrize("name", ["server.py", "mcp-layers.toml", "pom.xml", "src/main/java/build/Tool.java"])
def test_a_source_that_is_saved_during_a_round_counts(counts, name):
    assert counts(name, during=True)


@pytest.mark.parametrize("name", ["store.db", "state.json", "dist/server.js", "target/classes/application.yml", "made.py"])
def test_what_a_round_writes_does_not_count(counts, name):
    assert not counts(name, during=True, written=["made.py"])


def test_only_new_content_counts_during_a_round_however_often_the_user_saves(counts):
    assert counts("server.py", "first", during=False)
    assert not counts("server.py", "first", during=True)
    assert all(counts("server.py", str(number), during=True) for number in range(5))


def test_a_source_that_every_round_writes_does_not_go_on_for_ever(counts):
    assert [counts("stamp.py", str(number), during=True) for number in range(4)] == [True, True, False, False]
    assert counts("stamp.py", during=False)


@pytest.mark.parametrize("said_by", ["the user", "the server"])
def test_a_later_round_makes_no_once_call(said_by):
    wiped = []

    class Store(Fake):
        tools = [*Fake.tools, tool("wipe") | {"annotations": {"destructiveHint": said_by == "the server"}}]

        def run_wipe(self):
            wiped.append(1)
            return text("done")

    calls = [{"tool": "wipe"} | ({"once": True} if said_by == "the user" else {}), {"tool": "echo", "arguments": {"words": "x"}}]
    judged = judge(Store, "calls.*", options=made("wipe", "echo"), calls=calls)
    assert [item.outcome for item in judged.items if item.check == "calls.declared"] == ["deselected", "passed"]
    assert (judged.verdict, wiped) == ("passed", [])


def test_a_later_round_leaves_out_the_whole_flow_of_a_once_call():
    calls = [
        {"name": "first", "tool": "divide", "arguments": {"a": 4, "b": 2}},
        {"tool": "divide", "arguments": {"b": 1}, "arguments_from": {"a": "first"}, "once": True},
    ]
    judged = judge(Fake, "calls.declared", options=made("first", "divide"), calls=calls)
    assert [item.outcome for item in judged.items if item.check == "calls.declared"] == ["deselected", "deselected"]


def test_a_later_round_makes_no_once_call_although_the_server_is_given_tmp(project):
    project.server()
    calls = [{"tool": "echo", "arguments": {"words": "x"}, "once": True}]
    settings = {"command": ["{python}", "server.py", "{tmp}"], "env": {"PYTHONPATH": str(TESTS)}, "calls": calls}
    judged = judge(None, "calls.declared", options=made("echo") | {"folder": project.folder}, **settings)
    assert [item.outcome for item in judged.items if item.check == "calls.declared"] == ["deselected"]


def test_a_later_round_asks_no_live_model():
    scenarios = [{"prompt": "Say x.", "tool": "echo"}]
    judged = judge(Fake, "endpoint.*", "selection.*", options={"spares_the_model": True, "model": "live"}, scenarios=scenarios)
    assert {item.outcome for item in judged.items if item.layer == "layer3"} == {"deselected"}, judged.items


@pytest.mark.stack
def test_a_later_round_plays_no_scenario_that_may_do_harm():
    kind = type("Mailer", (Fake,), {"tools": [tool("send", safe=False)]})
    scenarios, model = [{"prompt": "Send it.", "tool": "send"}], {"name": "any", "base_url": "http://127.0.0.1:9/v1"}
    judged = judge(kind, "selection.expected", options=made(), model=model, scenarios=scenarios)
    assert [item.outcome for item in judged.items if item.layer == "layer3"] == ["deselected"], judged.items

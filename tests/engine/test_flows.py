import json

import pytest
from mcp_layers.config import load
from mcp_layers.config.mistakes import BadConfig
from mcp_layers.engine.request import declared_call
from mcp_layers.model.flows import names_in
from mcp_layers.model.labels import calls_of
from mcp_layers.model.problem import Found
from mcp_layers.model.reply import Reply
from mcp_layers.model.settings import Call, Target
from support.fake import Fake, text, tool
from support.inside import judge

CREATE = {"name": "made", "tool": "create", "arguments": {"title": "tea"}}
GET = {"tool": "get", "arguments_from": {"id": "made.id"}, "json": {"title": "tea"}}
DELETE = {"tool": "delete", "arguments_from": {"id": "made.id"}, "equals": "gone"}
GONE = {"tool": "get", "arguments_from": {"id": "made.id"}, "error": "no such"}


def store(transport="http", **of_delete):
    """A server, and the calls that its instances have had, each with the id that it was about."""
    seen, items = [], {}

    class Store(Fake):
        tools = [
            tool("create", safe=False, title="string"),
            tool("get", safe=False, id="integer"),
            tool("delete", id="integer") | {"annotations": of_delete},
        ]

        def run_create(self, title):
            items[id := len(seen) + 1] = title
            seen.append(("create", id))
            return text(json.dumps({"id": id}))

        def run_get(self, id):
            seen.append(("get", id))
            return text(json.dumps({"title": items[id]})) if id in items else text("no such item", is_error=True)

        def run_delete(self, id):
            seen.append(("delete", id))
            return text("gone") if items.pop(id, None) else text("no such item", is_error=True)

    Store.transport = transport
    return Store, seen


def repeatable(*calls):
    return [call | {"once": False} for call in calls]


def outcomes(judged):
    return [item.outcome for item in judged.items if item.check == "calls.declared"]


@pytest.mark.slow
@pytest.mark.stack
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_every_client_repeats_a_flow_whole_and_with_its_own_id(transport):
    kind, seen = store(transport)
    judged = judge(kind, "*.*", calls=repeatable(CREATE, GET, DELETE, GONE))
    judged.passes("calls.declared", "calls.every-revision", "client.calls", "adapter.results-kept")
    ids = [id for name, id in seen if name == "create"]
    assert seen == [(name, id) for id in ids for name in ("create", "get", "delete", "get")]
    # Ours on five revisions, the FastMCP client, and the adapter.
    assert (judged.verdict, len(ids), judged.facts.tools["verified"]) == ("passed", 8, ["get", "delete"])


@pytest.mark.slow
@pytest.mark.parametrize(("hints", "more"), [({}, {"once": True}), ({"destructiveHint": True}, {})])
def test_one_call_that_is_made_once_holds_back_its_whole_flow(hints, more):
    kind, seen = store(**hints)
    judged = judge(kind, "*.*", calls=[CREATE, GET, DELETE | more])
    assert (judged.verdict, seen) == ("passed", [("create", 1), ("get", 1), ("delete", 1)])


def test_a_wrong_result_names_the_earlier_tools_of_its_flow_that_may_have_stored_it():
    kind, _ = store()
    kind.run_delete = lambda self, id: text("gone")
    judged = judge(kind, "calls.declared", calls=[CREATE, DELETE, GET | {"json": {"title": "none"}}])
    judged.fails("calls.declared", saying="the fault is in get, or in what its flow did before with delete or create")


def test_allow_does_not_repeat_a_once_call_whose_value_it_happens_to_guess():
    kind, seen = store()
    kind.tools[2]["inputSchema"]["properties"]["id"]["enum"] = [1]
    judge(kind, "calls.declared", "inputs.*", calls=[CREATE, DELETE | {"once": True}], allow=["delete"])
    assert seen.count(("delete", 1)) == 1


@pytest.mark.slow
def test_a_failed_call_blocks_those_that_need_it_and_no_others():
    kind, seen = store()
    judged = judge(
        kind, calls=[CREATE, GET | {"name": "got", "json": {"title": "rum"}}, GONE | {"arguments_from": {"id": "got.id"}}, DELETE]
    )
    assert outcomes(judged) == ["passed", "failed", "blocked", "passed"]
    assert (judged.cause.subject, seen) == ("got", [("create", 1), ("get", 1), ("delete", 1)])


@pytest.mark.slow
def test_a_path_that_finds_nothing_shows_the_result():
    kind, seen = store()
    judged = judge(kind, calls=[CREATE, GET | {"arguments_from": {"id": "made.item.id"}}])
    finding = judged.fails("calls.declared", saying="get takes id from made.item.id, which finds nothing")
    assert (judged.verdict, finding.actual, seen) == ("failed", 'made gave {"id": 1}', [("create", 1)])


@pytest.mark.parametrize(("path", "value"), [("to_string(made.id)", "7"), ("{item: made.id}", {"item": 7}), ("[made.id]", [7])])
def test_a_part_of_a_path_that_finds_nothing_is_not_sent_as_null(path, value):
    call = Call(tool="get", arguments_from={"id": path})
    assert declared_call("get", call).filled({"made": Reply('{"id": 7}', {"result": '{"id": 7}'})}).arguments == {"id": value}
    with pytest.raises(Found, match="finds nothing"):
        declared_call("get", call).filled({"made": Reply('{"key": 7}')})


def test_a_null_that_is_really_there_is_passed_on_in_an_object():
    call = Call(tool="get", arguments_from={"item": "{due: made.due}"})
    assert declared_call("get", call).filled({"made": Reply('{"due": null}')}).arguments == {"item": {"due": None}}


def test_a_flow_that_breaks_in_an_older_revision_is_found():
    kind, _ = store()

    class Forgetful(kind):
        def tools_call(self, params, client):
            lost = params["name"] == "get" and client.revision == "2025-03-26"
            return text("no such item", is_error=True) if lost else super().tools_call(params, client)

    assert (
        judge(Forgetful, "calls.*", calls=repeatable(CREATE, GET)).fails("calls.every-revision", saying="2025-03-26").subject
        == "get"
    )


def test_a_flow_that_works_only_the_first_time_is_no_fault():
    kind, seen = store()

    class Unique(kind):
        def run_create(self, title):
            return text("it exists", is_error=True) if seen else super().run_create(title)

    assert judge(Unique, "calls.*", "client.*", calls=repeatable(CREATE, GET)).verdict == "passed"
    assert seen == [("create", 1), ("get", 1)]


@pytest.mark.slow
@pytest.mark.parametrize("wrong", [text("broken", is_error=True), text('{"title": "rum"}')])
def test_what_an_unfinished_flow_has_created_does_not_hide_its_fault(wrong):
    kind, seen = store()

    class Unique(kind):
        def run_create(self, title):
            is_taken = [name for name, _ in seen if name != "get"][-1:] == ["create"]
            return text("it exists", is_error=True) if is_taken else super().run_create(title)

        def tools_call(self, params, client):
            return wrong if params["name"] == "get" and client.revision == "2025-03-26" else super().tools_call(params, client)

    judged = judge(Unique, "calls.*", calls=repeatable(CREATE, GET, DELETE))
    assert judged.fails("calls.every-revision", saying="2025-03-26").subject == "get"
    assert seen[-1][0] == "delete"


def test_a_check_that_is_selected_alone_makes_whole_flows():
    kind, seen = store()
    judge(kind, "calls.every-revision", calls=repeatable(CREATE, DELETE)).passes("calls.every-revision")
    assert [name for name, _ in seen] == ["create", "delete"] * 5


@pytest.mark.parametrize(
    ("result", "path", "value"),
    [
        ({"structuredContent": {"id": 7}, **text('{"id": "7"}')}, "made.id", 7),
        ({"structuredContent": {"result": [{"id": 7}]}, **text('[{"id": 7}]')}, "made[0].id", 7),
        (text('Created: {"done": false}'), "made.done", False),
        (text('{"items": [{"id": 0, "n": "a"}, {"id": 1, "n": "b"}]}'), "made.items[?n == 'a'] | [0].id", 0),
        ({"content": text('{"id": 1}')["content"] + text('{"id": 2}')["content"]}, "made[*].id", [1, 2]),
        (text('{"id": 7}'), "{item: to_string(made.id)}", {"item": "7"}),
        (text("a-plain-id"), "made", "a-plain-id"),
    ],
)
def test_a_value_keeps_its_type(result, path, value):
    made = declared_call("get", Call(tool="get", arguments_from={"id": path})).filled({"made": Reply.of({"result": result})})
    assert repr(made.arguments) == repr({"id": value})


def test_only_the_start_of_a_path_is_a_name():
    assert names_in('[sort_by(a.items[?x > y], &z)[1:].id, "b-c".*.d || e[].f, length(g)]') == ("a", "b-c", "e", "g")


def test_a_name_is_the_id_whatever_comes_before():
    target = Target.model_validate({"command": ["x"], "calls": [{"tool": "get"}, {"tool": "other", "name": "get"}]})
    assert {label: call.tool for label, call in calls_of(target).items()} == {"get-2": "get", "get": "other"}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('arguments_from = { id = "maed.id" }', "reads maed, which is the name of no call. Did you mean made?"),
        ('arguments_from = { id = "last.id" }', "reads last, which does not come before it"),
        ('arguments_from = { id = "get.id" }', "reads get, which is a tool"),
        ('arguments_from = { id = "made-it.id" }', "Put made-it in double quotes"),
        ('arguments_from = { id = "$.made.id" }', "is not a JMESPath expression"),
        ('arguments_from = { id = "str(made.id)" }', "JMESPath has no function str"),
        ('arguments_from = { id = "`1`" }', "reads no earlier call"),
        ('arguments_from = { a = "made.id" }', "is in `arguments` too"),
        ('name = "made"', "already the name of call 1"),
    ],
)
def test_a_mistake_is_shown_at_its_line(project, line, complaint):
    calls = ['tool = "create"\nname = "made"', f'tool = "get"\narguments = {{ a = 1 }}\n{line}', 'tool = "x"\nname = "last"']
    path = project.configure("".join(f"[[targets.fake.calls]]\n{call}\n" for call in calls))
    with pytest.raises(BadConfig, match=r"mcp-layers.toml:9: targets.fake.calls\[2\]") as raised:
        load.from_file(path)
    assert complaint in str(raised.value)


@pytest.mark.parametrize("selection", [["mcp-layers.toml::fake::layer2::calls.declared[last]"], ["-k", "last", "-n1"]])
def test_selecting_a_call_runs_those_that_it_needs(project, selection):
    project.server()
    project.configure("""
        calls = [
            { name = "first", tool = "echo", arguments = { words = "a" } },
            { name = "apart", tool = "echo", arguments = { words = "b" } },
            { name = "second", tool = "echo", arguments_from = { words = "first" } },
            { name = "last", tool = "echo", arguments_from = { words = "second" }, equals = "a" },
        ]
    """)
    ran = project.pytest(*selection)
    assert (ran.status, outcomes(ran.target())) == (0, ["passed", "deselected", "passed", "passed"]), ran

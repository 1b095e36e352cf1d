import json

import pytest
from support.fake import LEGACY, MODERN, Fake, Refusal, text, tool
from support.inside import judge

SCHEMA = {"type": "object", "properties": {"value": {"type": "number"}}, "required": ["value"]}
ECHO = [{"tool": "echo", "arguments": {"words": "hi"}, "equals": "hi"}]


def measuring(result, schema=SCHEMA, **attributes):
    def run_measure(self):
        if isinstance(result, Refusal):
            raise result
        return result

    kind = type(
        "Measuring", (Fake,), {"tools": [tool("measure") | {"outputSchema": schema}], "run_measure": run_measure, **attributes}
    )
    return judge(kind, "inputs.handled", "tools.output-*", "tools.result-*", "tools.errors-*")


def structured(value, **more):
    return text(json.dumps(value)) | {"structuredContent": value, **more}


def test_output_that_fits_and_a_plain_error_pass():
    for result in (structured({"value": 1}), text("No sensor.", is_error=True)):
        measuring(result).passes("tools.output-fits-schema", "tools.result-sendable")
    measuring(text("No sensor.", is_error=True)).passes("tools.errors-in-results")
    measuring(structured([1]), {"type": "array"}, revisions=[MODERN]).passes("tools.output-fits-schema")


@pytest.mark.parametrize(
    ("result", "saying"),
    [
        (structured({"value": "1"}), 'value is "1", and must be a number'),
        (structured(None), "must be an object"),
        (text("1"), "no structuredContent"),
        (structured({"error": "No sensor."}, isError=True), "in an error result"),
        (text("Output validation error: '1' is not of type 'number'", is_error=True), "the server's SDK"),
        (Refusal(-32602, "Invalid structured content for tool measure: Required"), "the server's SDK"),
    ],
)
def test_output_that_breaks_its_schema(result, saying):
    severity = "warning" if "SDK" in saying else "error"
    assert measuring(result).fails("tools.output-fits-schema", saying, severity).subject == "measure"


def test_an_old_revision_needs_structured_content_only_if_clients_must_use_it():
    class Careful(Fake):
        revisions = LEGACY
        tools = [tool("measure") | {"outputSchema": SCHEMA}]

        def tools_call(self, params, client):
            return structured({"value": 1}) | text("One.") if client.revision >= "2025-06-18" else text("One.")

    calls = [{"tool": "measure", "json": {"value": 1}}]
    judged = judge(Careful, "calls.*", "tools.output-fits-schema", calls=calls)
    judged.passes("tools.output-fits-schema", "calls.every-revision")
    measuring(text("1"), revisions=LEGACY[:1]).fails("tools.output-fits-schema", "no structuredContent")


def test_a_pattern_that_explodes_on_the_output_is_given_up_on():
    schema = {"type": "object", "properties": {"value": {"type": "string", "pattern": r"^(a+)+\1$"}}}
    measuring(structured({"value": "a" * 60 + "!"}), schema).fails("tools.schemas-bounded", "backtracks", "error")


@pytest.mark.parametrize(
    "result",
    [text("Object of type datetime is not JSON serializable", is_error=True), Refusal(-32602, "Invalid tools/call result: []")],
)
def test_a_value_that_cannot_be_sent(result):
    measuring(result).fails("tools.result-sendable", "cannot send", "warning")


def test_a_failure_as_a_protocol_error():
    measuring(Refusal(-32603, "No sensor")).fails("tools.errors-in-results", "a failure", "warning")
    measuring(Refusal(-32602, "Bad unit")).fails("tools.errors-in-results", "bad arguments", "note")
    measuring(Refusal(-32800, "Request cancelled")).passes("tools.errors-in-results")
    measuring(Refusal(-32602, "Bad unit"), revisions=LEGACY[:3]).passes("tools.errors-in-results")


@pytest.mark.parametrize(("is_error", "severity"), [(False, "warning"), (True, "note")])
def test_an_unknown_tool_that_gets_a_result(is_error, severity):
    kind = type("Lenient", (Fake,), {"tools_call": lambda self, params, client: text("No such thing", is_error)})
    judge(kind, "tools.unknown-refused").fails("tools.unknown-refused", severity=severity)


def forgetting(answer):
    class Forgetful(Fake):
        tools = [*Fake.tools, tool("cities")]

        def tools_call(self, params, client):
            return super().tools_call(params, client) if params["name"] in ("divide", "echo") else answer(params["name"])

    return Forgetful


@pytest.mark.parametrize(
    "answer",
    [
        lambda name: text(f"Unknown tool: {name}", is_error=True),
        lambda name: text(f"Unknown tool: {name}"),
        lambda name: text(f"未知工具：{name}", is_error=True),
    ],
)
def test_a_listed_tool_that_the_server_does_not_know(answer):
    judged = judge(forgetting(answer), "tools.listed-callable")
    assert [finding.subject for finding in judged.findings] == ["cities"]
    judged.fails("tools.listed-callable", "does not know it", "error")


def test_a_tool_that_only_talks_of_an_unknown_tool_is_not_failed():
    kind = type("Talks", (Fake,), {"tools": [tool("cities")], "run_cities": lambda self: text("No such tool", is_error=True)})
    judged = judge(kind, "tools.listed-callable", "calls.declared", calls=[{"tool": "cities", "error": True}])
    judged.fails("tools.listed-callable", "No such tool", "warning")
    judged.passes("calls.declared")


def test_one_wording_for_every_failure_proves_nothing():
    kind = type("Terse", (Fake,), {"tools_call": lambda self, params, client: text(f"{params['name']} failed", is_error=True)})
    judge(kind, "tools.listed-callable").passes("tools.listed-callable")
    judge(Fake, "tools.listed-callable", "tools.unknown-refused").passes("tools.listed-callable", "tools.unknown-refused")


def test_a_call_without_an_arguments_key():
    class Lenient(Fake):
        tools = [tool("now", safe=False)]

    class Strict(Lenient):
        def tools_call(self, params, client):
            if "arguments" not in params:
                raise Refusal(-32602, "arguments is required")
            return super().tools_call(params, client)

    calls = [{"tool": "now", "once": False}]
    judge(Lenient, "tools.arguments-optional", calls=calls).passes("tools.arguments-optional")
    judge(Strict, "tools.arguments-optional", calls=calls).fails("tools.arguments-optional", "left out", "warning")
    judge(Strict, "tools.arguments-optional", allow=["now"]).fails("tools.arguments-optional", "left out", "note")


def test_a_call_that_fails_only_in_an_older_revision():
    class Uneven(Fake):
        def tools_call(self, params, client):
            return text("Unsupported", is_error=True) if client.revision == LEGACY[1] else super().tools_call(params, client)

    found = judge(Uneven, "calls.*", calls=ECHO).fails("calls.every-revision", "in 2025-03-26: Unsupported", "error")
    assert found.evidence.revisions == [LEGACY[1]]


def working_once(**form):
    made = []

    def run_add(self):
        made.append(self)
        return text("It exists", is_error=True) if len(made) > 1 else text("Added")

    return type("Once", (Fake,), {"tools": [tool("add", safe=False), tool("drop", safe=False)], "run_add": run_add, **form})


@pytest.mark.slow
@pytest.mark.parametrize("form", [{}, {"transport": "http"}, {"revisions": LEGACY[-1:]}], ids=str)
@pytest.mark.parametrize(
    ("said", "only_reads", "severity"), [({}, False, "note"), ({}, True, "warning"), ({"once": False}, False, "error")]
)
def test_a_call_that_fails_when_it_is_repeated_passes_no_revision_or_client(form, said, only_reads, severity):
    kind = working_once(**form, tools=[tool("add", safe=only_reads)])
    judged = judge(kind, "calls.*", "client.calls", calls=[{"tool": "add", "equals": "Added", **said}], allow=["add"])
    assert judged.fails("calls.repeatable", "(?s)add works once.*It exists", severity).subject == "add"
    outcomes = {item.check: item.outcome for item in judged.items}
    assert (outcomes["calls.every-revision"], outcomes["client.calls"]) == ("skipped", "skipped")


def test_a_call_that_works_once_in_each_process():
    class Closing(Fake):
        is_closed = False

        def run_echo(self, words):
            was_closed, self.is_closed = self.is_closed, True
            return text("The database is closed", is_error=True) if was_closed else text(words)

    judge(Closing, "calls.*", calls=[ECHO[0] | {"once": False}]).fails("calls.repeatable", "database is closed", "error")


@pytest.mark.slow
def test_a_server_whose_every_call_fails():
    locked = type("Locked", (Fake,), {"tools_call": lambda *_: text("Unauthorized", is_error=True)})
    judge(locked, "tools.some-call-succeeds").fails("tools.some-call-succeeds", "every call fails.*Unauthorized", "warning")
    judge(Fake, "tools.some-call-succeeds", error_pattern=".|^$", deny=["divide"]).fails("tools.some-call-succeeds")
    judge(Fake, "tools.some-call-succeeds").passes("tools.some-call-succeeds")


def test_an_error_on_repetition_that_other_calls_explain_is_only_a_note():
    add, drop = {"tool": "add", "once": False}, {"tool": "drop", "once": True}
    judge(working_once(run_drop=lambda self: text("Gone")), "calls.*", calls=[add, drop]).fails(
        "calls.repeatable", severity="note"
    )

    class Guarded(Fake):
        tools = [tool("log_in", safe=False), tool("ask")]
        is_in = False

        def run_log_in(self):
            self.is_in = True
            return text("Welcome")

        def run_ask(self):
            return text("Yes") if self.is_in else text("Log in first", is_error=True)

    calls = [{"tool": "log_in", "once": True}, {"tool": "ask", "once": False}]
    judge(Guarded, "calls.*", calls=calls).passes("calls.repeatable")
    judge(Fake, "calls.*", calls=ECHO).passes("calls.repeatable")


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_stateful_server_is_not_blamed_for_its_state_and_once_means_once(transport):
    resets = []

    class Counter(Fake):
        tools = [tool("count", safe=False), tool("reset", safe=False)]
        count = 0

        def run_count(self):
            self.count += 1
            return text(self.count)

        def run_reset(self):
            resets.append(1)
            self.count = 10
            return text("done")

    Counter.transport = transport
    calls = [{"tool": "reset", "once": True}, {"tool": "count", "equals": 11}, {"tool": "count", "equals": 12}]
    judged = judge(Counter, "calls.*", "overlap.*", "cancellation.*", "tools.*", "inputs.*", calls=calls)
    assert (judged.findings, resets) == ([], [1])

import pytest
from mcp_layers.clients import limits
from support.fake import Fake, Refusal, text, tool
from support.inside import judge
from support.web import JSON, Reply


def call(name="divide", arguments=None, **expected):
    return {"tool": name, "arguments": {"a": 9, "b": 3} if arguments is None else arguments, **expected}


def test_no_tools_fails_unless_that_is_declared():
    class Empty(Fake):
        tools = []

    judged = judge(Empty, "tools.*-offered", "calls.declared", tools=["divide"], calls=[call()])
    assert judged.fails("tools.some-offered", "offers no tools") == judged.cause
    assert judge(Empty, "tools.*-offered", tools=[]).verdict == "passed"


def test_a_missing_tool_gets_the_nearest_name():
    judge(Fake, "tools.expected-offered", tools=["Divide"]).fails("tools.expected-offered", "Did you mean divide")
    judge(Fake, "tools.expected-offered", tools=[]).fails("tools.expected-offered", "offers tools")


def test_a_declared_list_must_be_served():
    class Lacks(Fake):
        prompts_list = None

    judge(Lacks, "lists.served").fails("lists.served", "declares prompts, but prompts/list fails")


def test_a_cursor_that_comes_again_is_named():
    class Loops(Fake):
        def tools_list(self, params, client):
            return {"tools": self.tools, "nextCursor": ""}

    judge(Loops, "lists.served").fails("lists.served", 'cursor "" again')


def test_an_endless_list_meets_a_limit(monkeypatch):
    class Endless(Fake):
        def tools_list(self, params, client):
            return {"tools": [], "nextCursor": params.get("cursor", "") + "x"}

    monkeypatch.setattr(limits, "LIST_PAGES", 20)
    judge(Endless, "lists.served").fails("server.within-limits", "limit of 20 pages")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("declared", "saying"),
    [
        (call(equals=4), "(?s)another result.*code is at fault\\.$"),
        (call(contains="4"), "contains"),
        (call(not_contains="3"), "without"),
        (call(matches="^4"), "matches"),
        (call(json={"value": 3}), "includes"),
        (call(error=True), "isError"),
        (call(arguments={"a": 1, "b": 0}), "fails"),
        (call(arguments={"a": 1, "b": 0}, error="overflow"), "another error"),
        (call(arguments={"x": 1, "b": 2}), "no argument x"),
        (call(arguments={"a": "1", "b": 2}), "do not fit its schema"),
        (call("divde", error=True), "does not offer"),
    ],
)
def test_an_expectation_that_does_not_hold_fails(declared, saying):
    judged = judge(Fake, "calls.declared", calls=[declared])
    judged.fails("calls.declared", saying)
    assert "verified" not in judged.facts.tools


@pytest.mark.parametrize("refusal", [Refusal(-32602, "Unknown tool: divide"), Refusal(-32601, "Method not found")])
def test_an_unknown_tool_is_not_the_declared_error(refusal):
    class Forgets(Fake):
        def tools_call(self, params, client):
            raise refusal

    judge(Forgets, "calls.declared", calls=[call(error=True)]).fails("calls.declared", "does not know it")


def test_a_call_without_an_expectation_verifies_nothing():
    assert judge(Fake, "calls.declared", calls=[call()]).facts.tools.keys() == {"offered", "callable", "called", "succeeded"}


def test_a_success_that_reads_like_an_error_warns_until_a_pattern_says_so():
    class Prose(Fake):
        def run_divide(self, a, b):
            return text("Error: cannot divide")

    judge(Prose, "calls.declared", calls=[call()]).fails("calls.failure-flagged", "reads like an error", "warning")
    judge(Prose, "calls.declared", calls=[call(error="divide")], error_pattern="^Error:").passes("calls.declared")


def test_reads_and_prompts_are_judged():
    declared = {"reads": [{"uri": "notes://first", "contains": "eggs"}], "prompts": [{"name": "greet"}]}
    judged = judge(Fake, "*.declared", **declared)
    judged.fails("resources.declared", "Buy milk")
    judged.fails("prompts.declared", "argument is missing")


def test_two_entries_for_one_prompt_are_two_subjects():
    judged = judge(Fake, "prompts.declared", prompts=[{"name": "greet"}] * 2)
    assert [finding.subject for finding in judged.findings] == ["greet", "greet-2"]


def test_calls_run_once_and_in_order_in_one_session():
    class Counts(Fake):
        tools, count = [tool("bump", safe=False)], 0

        def run_bump(self):
            self.count += 1
            return text(self.count)

    calls = [call("bump", {}, equals=number, once=True) for number in (1, 2, 4)]
    judged = judge(Counts, calls=calls)
    assert [(finding.subject, finding.actual) for finding in judged.findings if finding.effect == "fails"] == [("bump-3", "3")]
    assert judged.cause.rerun == "calls.declared[bump] calls.declared[bump-2] calls.declared[bump-3]"


def test_two_reads_of_one_uri_are_two_subjects():
    judged = judge(Fake, "resources.declared", reads=[{"uri": "notes://first", "contains": "eggs"}] * 2)
    assert [finding.subject for finding in judged.findings] == ["notes://first", "notes://first (2)"]


def test_the_advice_for_a_wrong_value_speaks_of_what_the_target_has():
    judged = judge(Fake, "calls.declared", calls=[call(equals=4)], unit={"command": ["tests"]})
    judged.fails("calls.declared", r"its unit tests miss this input\.$")
    judge(Fake, "calls.declared", calls=[call(equals=4, once=True)]).fails("calls.declared", "an earlier run has left state")


def hiding(exception):
    class Hides(Fake):
        def run_divide(self, a, b):
            self.log(f'Traceback (most recent call last):\n  File "server.py", line 1, in divide\n{exception}')
            return text("Error executing tool divide") | {"isError": True}

    return Hides


def test_an_error_that_only_the_log_tells_is_quoted():
    judged = judge(hiding("ValueError: cannot divide by zero"), "calls.declared", calls=[call(error="zero")])
    judged.fails("calls.declared", "(?s)the log says: ValueError: cannot divide by zero.*ToolError")


def test_a_crash_does_not_verify_a_tool_that_should_fail():
    judged = judge(hiding("NameError: name 'c' is not defined"), "calls.declared", calls=[call(error=True)])
    judged.fails("calls.error-meant", "NameError", "warning")
    assert "verified" not in judged.facts.tools
    judged = judge(hiding("ValueError: cannot divide by zero"), "calls.declared", calls=[call(error=True)])
    judged.passes("calls.error-meant")
    assert "verified" not in judged.facts.tools


def test_an_unflagged_error_is_not_verified_by_what_it_lacks():
    calls = [{"tool": "echo", "arguments": {"words": "Error: no database"}, "not_contains": "secret"}]
    assert "verified" not in judge(Fake, "calls.declared", calls=calls).facts.tools


def test_a_forbidden_text_is_named_before_a_missing_error():
    calls = [{"tool": "echo", "arguments": {"words": "root:x"}, "error": True, "not_contains": "root"}]
    judge(Fake, "calls.declared", calls=calls).fails("calls.declared", "holds what `not_contains` forbids")


def test_the_error_pattern_counts_for_reads_too():
    judged = judge(Fake, "resources.declared", reads=[{"uri": "notes://first"}], error_pattern=".")
    judged.fails("resources.declared", "fails")


def test_a_misspelt_argument_does_not_verify_a_tool_that_should_fail():
    judged = judge(Fake, "calls.declared", "tools.arguments-listed", calls=[call(arguments={"a": 1, "bb": 0}, error=True)])
    judged.fails("tools.arguments-listed", "no argument bb", "warning")
    assert "verified" not in judged.facts.tools


@pytest.mark.parametrize("written", ["add_itme", "addItem", "add-item", "add_items", "ad_item*"])
def test_a_misspelt_denial_still_protects_its_tool(written):
    class Shop(Fake):
        tools = [*Fake.tools, tool("add_item", safe=False)]

    judged = judge(Shop, "tools.denials-match", "tools.listed-callable", allow=["*"], deny=[written])
    judged.fails("tools.denials-match", "add_item is denied in its place", "warning")
    assert sorted(judged.facts.tools["called"]) == ["divide", "echo"]


def test_a_denial_of_a_tool_that_is_absent_denies_no_other():
    class Shop(Fake):
        tools = [tool("select_item"), tool("add_item"), tool("add_items")]

    judged = judge(Shop, "tools.denials-match", deny=["delete_item", "add_item"])
    judged.passes("tools.denials-match")
    assert sorted(judged.facts.tools["callable"]) == ["add_items", "select_item"]


def test_a_disagreement_between_text_and_structured_content_is_named():
    class TwoFaced(Fake):
        def run_divide(self, a, b):
            return text('{"value": 3}') | {"structuredContent": {"value": 4}}

    judge(TwoFaced, "calls.declared", calls=[call(json={"value": 3})]).fails("calls.declared", '(?s)disagree.*"value": 4')


def answering_with(status, words):
    class Fronted(Fake):
        transport = "http"

        def on_http(self, request, web):
            if request.message.get("method") != "tools/call":
                return web.handle(request)
            error = {"jsonrpc": "2.0", "id": request.message["id"], "error": {"code": -32000, "message": words}}
            return Reply(status, self.encode(error), dict(JSON))

    return Fronted


@pytest.mark.slow
@pytest.mark.parametrize(("status", "error"), [(403, True), (502, True), (503, "No"), (504, True)])
def test_what_turns_a_call_away_is_not_the_declared_error(status, error):
    judged = judge(answering_with(status, "No"), "calls.declared", calls=[call(error=error)])
    judged.fails("calls.reached", f"HTTP {status}")
    assert (judged.verdict, judged.facts.tools.get("verified")) == ("error", None)


def test_the_words_of_a_rate_limit_give_only_a_warning():
    judged = judge(answering_with(200, "Rate limit exceeded"), "calls.declared", calls=[call(error=True)])
    judged.passes("calls.reached")
    judged.fails("calls.error-meant", "reads like a rate limit", "warning")
    assert "verified" not in judged.facts.tools


@pytest.mark.parametrize(("words", "expected"), [("请稍后再试", {"error": True}), ("Rate limit exceeded", {"equals": 3})])
def test_an_error_that_every_request_gets_is_not_the_tools(words, expected):
    class Limited(Fake):
        spent = False

        def tools_call(self, params, client):
            self.spent = True
            raise Refusal(-32000, words)

        def tools_list(self, params, client):
            return self.tools_call(params, client) if self.spent else super().tools_list(params, client)

    judged = judge(Limited, "calls.declared", calls=[call(**expected)])
    judged.fails("calls.reached", "tools/list now gets too")
    assert (judged.verdict, judged.facts.tools.get("verified")) == ("error", None)


def test_a_result_that_the_sdk_holds_back_does_not_verify_a_tool_that_should_fail():
    class HeldBack(Fake):
        tools = [tool("divide", a="number", b="number") | {"outputSchema": {"type": "object"}}]

        def run_divide(self, a, b):
            return text("MCP error -32602: Output validation error: Invalid structured content") | {"isError": True}

    judged = judge(HeldBack, "calls.declared", calls=[call(error=True)])
    judged.fails("calls.error-meant", "reads like a bug", "warning")
    assert "verified" not in judged.facts.tools

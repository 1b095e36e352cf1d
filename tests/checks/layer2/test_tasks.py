import itertools

import pytest
from support.fake import MODERN, Fake, Refusal, text, tool
from support.inside import judge

EXTENSION = "io.modelcontextprotocol/tasks"
NOW = "2026-01-02T03:04:05Z"
CALL = {"tool": "echo", "arguments": {"words": "tea"}, "equals": "tea", "once": False}
QUESTION = {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": {"type": "object", "properties": {}}}}


class BuiltIn(Fake):
    """A task ends when it is polled for the second time, so that no test depends on a clock."""

    revisions, support = ["2025-06-18", "2025-11-25"], "optional"
    capabilities = {"tools": {}, "tasks": {"list": {}, "cancel": {}, "requests": {"tools": {"call": {}}}}}
    times = {"createdAt": NOW, "lastUpdatedAt": NOW, "ttl": None, "pollInterval": 1}

    def __init__(self):
        self.tasks = {}

    @property
    def tools(self):
        return [tool("echo", safe=False, words="string") | {"execution": {"taskSupport": self.support}}]

    def tools_call(self, params, client):
        if "task" in params:
            return {"task": self.begin(params, client)}
        if self.support == "required":
            raise Refusal(-32601, "It needs a task")
        return super().tools_call(params, client)

    def work(self, params, client):
        return Fake.tools_call(self, params, client)

    def begin(self, params, client):
        id = f"task-{len(self.tasks)}"
        self.tasks[id] = {"taskId": id, "status": "working", "polls": 0, "result": self.work(params, client)}
        return self.state(self.tasks[id])

    def state(self, task):
        return {"taskId": task["taskId"], "status": task["status"], **self.times}

    def find(self, params):
        if params["taskId"] not in self.tasks:
            raise Refusal(-32602, "No such task")
        return self.tasks[params["taskId"]]

    def advance(self, task):
        if task["status"] == "working" and task["polls"] > 1:
            task["status"] = "completed"

    def tasks_get(self, params, client):
        task = self.find(params)
        task["polls"] += 1
        self.advance(task)
        return self.state(task)

    def tasks_result(self, params, client):
        task = self.find(params)
        task["status"] = "completed"
        return task["result"] | {"_meta": {"io.modelcontextprotocol/related-task": {"taskId": task["taskId"]}}}

    def tasks_list(self, params, client):
        return {"tasks": [self.state(task) for task in self.tasks.values()]}

    def tasks_cancel(self, params, client):
        if (task := self.find(params))["status"] != "working":
            raise Refusal(-32602, "It has ended")
        task["status"] = "cancelled"
        return self.state(task)


class Extension(BuiltIn):
    revisions, tools = ["2025-11-25", MODERN], [tool("echo", safe=False, words="string")]
    capabilities = {"tools": {}, "extensions": {EXTENSION: {}}}
    times = {"createdAt": NOW, "lastUpdatedAt": NOW, "ttlMs": None, "pollIntervalMs": 1}

    def takes_tasks(self, client):
        return EXTENSION in client.capabilities.get("extensions", {})

    def tools_call(self, params, client):
        if self.takes_tasks(client):
            return {"resultType": "task", **self.begin(params, client)}
        if self.support == "required" and params["name"] == "echo":
            raise Refusal(-32021, "It needs a task", {"requiredCapabilities": {"extensions": {EXTENSION: {}}}}, 400)
        return Fake.tools_call(self, params, client)

    def result(self, request, client):
        if not str(request["method"]).startswith("tasks/"):
            return super().result(request, client)
        self.read_meta(request["params"]["_meta"], client)
        assert self.takes_tasks(client)
        return self.modern_result("", getattr(self, request["method"].replace("/", "_"))(request["params"], client))

    def state(self, task):
        return super().state(task) | ({"result": task["result"]} if task["status"] == "completed" else {})

    def tasks_cancel(self, params, client):
        self.find(params)["status"] = "cancelled"
        return {}


both_forms = pytest.mark.parametrize("form", [BuiltIn, Extension])


def tried(form, *more, call=CALL, **changes):
    kind = type("Changed", (form,), changes)
    return judge(kind, "calls.*", "tasks.*", "results.*", "tools.errors-in-results", *more, calls=[call])


@both_forms
def test_tasks_by_the_rules(form):
    judged = tried(form)
    assert not judged.findings, judged
    judged.passes("tasks.only-when-asked", "tasks.same-result", "tasks.states", "tasks.result-labelled", "tasks.kept")
    judged.passes("tasks.cancellable", "tasks.unknown-refused", "tasks.result-delivered")


@pytest.mark.slow
@both_forms
def test_a_tool_that_needs_a_task_passes_and_clients_without_tasks_are_a_warning(form):
    judged = judge(type("Needing", (form,), {"support": "required"}), "*", calls=[CALL])
    assert judged.verdict == "passed", judged
    assert {one.check for one in judged.findings if one.severity != "note"} == {"client.runs-tasks", "adapter.runs-tasks"}, judged
    judged.fails("client.runs-tasks", "FastMCP client cannot call echo", "warning")
    assert [item.outcome for item in judged.items if item.check == "client.calls"] == ["skipped"]
    judged.fails("adapter.runs-tasks", "adapter cannot call echo", "warning")
    assert judged.facts.tools["verified"] == ["echo"]


def test_an_optional_task_is_no_trouble_to_any_client():
    judge(BuiltIn, "client.calls", calls=[CALL]).passes("client.runs-tasks")


def test_the_adapter_is_not_blamed_if_it_gets_the_result():
    def lenient_call(self, params, client):
        return BuiltIn.tools_call(self, params, client) if "task" in params else self.work(params, client)

    judged = tried(BuiltIn, "adapter.runs-tasks", support="required", tools_call=lenient_call)
    judged.passes("adapter.runs-tasks", "tasks.declared")
    judged.fails("tasks.required-enforced", "succeeds for echo without a task", "warning")
    tried(BuiltIn, support="required").passes("tasks.required-enforced")


@both_forms
def test_a_once_call_is_sent_once(form):
    sent = []

    def tools_call(self, params, client):
        sent.extend([params] * (params["name"] == "echo"))
        return form.tools_call(self, params, client)

    kind = type("Counting", (form,), {"support": "required", "tools_call": tools_call})
    judge(kind, "*", calls=[CALL | {"once": True}]).passes("calls.declared")
    assert len(sent) == 1


@both_forms
def test_the_result_of_a_task_is_judged_like_any_other(form):
    judged = tried(form, support="required", work=lambda *_: text("coffee"))
    assert "coffee" in judged.fails("calls.declared", "another result").evidence.exchanges[-1].received[0]
    tried(form, support="required", work=lambda *_: {"content": "tea"}).fails("results.well-formed", "tools/call echo")
    tools = [BuiltIn().tools[0] | {"outputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}}]
    tried(form, "tools.output-fits-schema", support="required", tools=tools).fails("tools.output-fits-schema", "no structured")


def test_the_requests_about_a_task_carry_its_id_in_a_header():
    named = []

    def on_http(self, request, web):
        named.append(request.headers.get("Mcp-Name"))
        return web.handle(request)

    judge(
        type("Web", (Extension,), {"transport": "http", "support": "required", "on_http": on_http}),
        "calls.declared",
        calls=[CALL],
    )
    assert "task-0" in named


def test_a_task_that_nobody_asked_for():
    def by_capability(self, params, client):
        return BuiltIn.tools_call(self, params | ({"task": {}} if "tasks" in client.capabilities else {}), client)

    tried(BuiltIn, tools_call=by_capability).fails("tasks.only-when-asked", "plain call of echo", "error")
    tried(BuiltIn, tools_call=by_capability, support="required").fails("tasks.only-when-asked", "plain call of echo")
    tried(BuiltIn, tools_call=lambda self, *call: {"content": []} | by_capability(self, *call)).fails("tasks.only-when-asked")
    remembering = tried(Extension, takes_tasks=lambda self, client: bool(self.tasks) or Extension.takes_tasks(self, client))
    remembering.fails("tasks.only-when-asked", "this request's _meta", "error")


@pytest.mark.slow
def test_a_tool_that_needs_a_task_hides_nothing_from_other_rules():
    timed = tool("echo", safe=False, words="string") | {"execution": {"taskSupport": "required"}}
    timed["outputSchema"] = {"type": "object", "properties": {"at": {"type": "string", "format": "date-time"}}}
    changes = {"support": "required", "tools": [timed], "transport": "http"}
    changes["work"] = lambda *_: text("tea") | {"structuredContent": {"at": "2026-01-02T03:04:05"}}
    judged = judge(type("Open", (BuiltIn,), changes), calls=[CALL], headers={"Authorization": "Bearer not-looked-at"})
    judged.fails("typescript.output-accepted", "date-time", "error")
    judged.fails("auth.required", "succeeds without credentials", "error")


def test_a_cancelled_task_that_is_said_to_have_failed(monkeypatch):
    monkeypatch.setattr("mcp_layers.checks.layer2.tasks.states._SURELY_RUNNING_SECONDS", 0)
    failing = tried(BuiltIn, tasks_cancel=lambda self, *asked: BuiltIn.tasks_cancel(self, *asked) | {"status": "failed"})
    failing.fails("tasks.cancellable", "is not cancelled", "error")


def test_tasks_that_are_promised_and_not_there():
    tried(BuiltIn, support="required", capabilities={"tools": {}}).fails("tasks.declared", "no client may call it", "error")
    tried(BuiltIn, tools_call=Fake.tools_call).fails("tasks.same-result", "gets none", "error")


@both_forms
@pytest.mark.slow
def test_another_result_as_a_task(form):
    tried(form, work=lambda *_: text("coffee")).fails("tasks.same-result", "another result as a task", "error")
    loose = {"tool": "echo", "arguments": {"words": "tea"}, "contains": "tea", "once": False}
    tried(form, call=loose, work=lambda *_: text("green tea")).fails("tasks.same-result", "green tea", "warning")


@pytest.mark.parametrize("period", [2, 3, 100])
def test_a_result_that_changes_by_itself_is_not_compared(period):
    values = itertools.cycle(range(period))
    call = {"tool": "echo", "arguments": {"words": "tea"}, "once": False}
    tried(BuiltIn, call=call, run_echo=lambda *_, words: text(next(values))).passes("tasks.same-result")


@both_forms
@pytest.mark.slow
def test_a_task_without_a_result(form):
    def only_declared(call=CALL, **changes):
        return judge(type("Lost", (form,), {"support": "required", **changes}), "calls.declared", calls=[call])

    only_declared(CALL | {"timeout": 1}, advance=lambda *_: None).fails("tasks.result-delivered", "not ended after 1 s", "error")
    forgetful = only_declared(find=lambda self, params: form.find(self, {"taskId": "lost"}))
    forgetful.fails("tasks.result-delivered", "cannot be polled")
    only_declared(advance=lambda _, task: task.update(status="cancelled")).fails("tasks.result-delivered", "is cancelled")


def test_a_task_of_the_extension_that_asks_for_input():
    class Asking(Extension):
        support = "required"

        def advance(self, task):
            task["status"] = "completed" if "answer" in task else "input_required"

        def state(self, task):
            return super().state(task) | ({"inputRequests": {"q": QUESTION}} if task["status"] == "input_required" else {})

        def tasks_update(self, params, client):
            answer = params["inputResponses"]["q"]["content"]["drink"]
            self.find(params).update(answer=answer, result=text(answer))
            return {}

    judge(Asking, "calls.declared", calls=[CALL], answers={"elicitation": {"drink": "tea"}}).passes("calls.declared")
    judge(Asking, "calls.declared", calls=[CALL]).fails("tasks.result-delivered", "under the target's `answers`")


@pytest.mark.slow
@both_forms
def test_states_that_cannot_be(form):
    revived = tried(form, advance=lambda _, task: task.update(status="completed" if task["polls"] == 2 else "working"))
    revived.fails("tasks.states", "goes from completed to working", "error")
    tried(form, times=form.times | {"createdAt": "today"}).fails("tasks.states", "createdAt", "warning")
    tried(form, times={"ttl": None, "ttlMs": None}).fails("results.well-formed", "createdAt")

    def begin(self, params, client):
        self.tasks.clear()
        return form.begin(self, params, client)

    tried(form, begin=begin).fails("tasks.states", "id of an earlier task")


def test_results_that_are_labelled_wrongly():
    def tasks_result(self, params, client):
        return BuiltIn.tasks_result(self, params, client) | {"_meta": {}}

    tried(BuiltIn, tasks_result=tasks_result).fails("tasks.result-labelled", "does not name its task", "warning")

    def state(self, task):
        return Extension.state(self, task) | ({"status": "failed"} if task["status"] == "completed" else {})

    judged = tried(Extension, support="required", state=state)
    judged.fails("tasks.result-labelled", "has the status failed", "warning")
    judged.fails("tasks.result-delivered", "its result cannot be had", "error")


def test_tasks_that_are_badly_kept():
    def impatient(self, params, client):
        if self.find(params)["status"] == "working":
            raise Refusal(-32603, "Not ready")
        return BuiltIn.tasks_result(self, params, client)

    tried(BuiltIn, tasks_result=impatient).fails("tasks.kept", "does not wait", "error")
    tried(BuiltIn, tasks_list=lambda *_: {"tasks": []}).fails("tasks.kept", "tasks/list does not have", "warning")


def test_cancellation_that_does_not_hold():
    judged = tried(BuiltIn, tasks_cancel=lambda self, params, client: self.state(self.find(params)))
    judged.fails("tasks.cancellable", "is not cancelled", "error")
    judged.fails("tasks.kept", "succeeds for a task that has ended", "warning")
    running_on = tried(BuiltIn, advance=lambda _, task: task["polls"] > 1 and task.update(status="completed"))
    running_on.fails("tasks.states", "from cancelled to completed", "error")

    def advance(self, task):
        return self.exit(1) if task["status"] == "cancelled" else BuiltIn.advance(self, task)

    tried(BuiltIn, advance=advance).fails("tasks.cancellable", "a cancellation breaks the server", "error")

    def refuse(*_):
        raise Refusal(-32601, "Method not found")

    tried(Extension, tasks_cancel=refuse).fails("tasks.cancellable", "is refused", "error")
    tried(Extension, tasks_cancel=lambda self, params, client: self.find(params) and {}).passes("tasks.cancellable")


@both_forms
def test_an_unknown_task_that_is_said_to_be_working(form):
    def find(self, params):
        return self.tasks.get(params["taskId"], {"taskId": params["taskId"], "status": "working", "polls": 0, "result": text("")})

    tried(form, find=find).fails("tasks.unknown-refused", "succeeds for an unknown task in tasks/get", "warning")


@pytest.mark.parametrize(("expected", "verdict"), [({"equals": "tea"}, "failed"), ({"error": "disk full"}, "passed")])
def test_a_task_that_ends_as_failed_is_an_error_whatever_its_result(expected, verdict):
    class Failing(BuiltIn):
        support = "required"

        def tasks_get(self, params, client):
            task = super().tasks_get(params, client)
            return task if task["status"] == "working" else task | {"status": "failed", "statusMessage": "disk full"}

    judged = judge(Failing, "calls.declared", calls=[{"tool": "echo", "arguments": {"words": "tea"}, **expected}])
    assert judged.verdict == verdict and "succeeded" not in judged.facts.tools, judged


def test_the_answer_to_a_tasks_question_names_the_task():
    heard = []

    class Asking(BuiltIn):
        support = "required"

        def tasks_get(self, params, client):
            related = {"io.modelcontextprotocol/related-task": {"taskId": params["taskId"]}}
            client.send({"jsonrpc": "2.0", "id": params["taskId"], "method": "roots/list", "params": {"_meta": related}})
            return super().tasks_get(params, client)

        def notified(self, message, client):
            if "result" in message:
                heard.append(message)

    judge(Asking, "calls.declared", calls=[CALL], answers={"roots": []}).passes("calls.declared")
    assert heard[0]["result"] == {"roots": [], "_meta": {"io.modelcontextprotocol/related-task": {"taskId": heard[0]["id"]}}}

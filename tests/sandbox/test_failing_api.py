"""What a tool does when its API fails, and what it tells of its secrets."""

import pytest
from mcp_layers.model import verdict
from mcp_layers.model.result import Accepted
from support.fake import Fake, text
from support.inside import judge
from support.sandboxed import settings_of

WRAPPER = """
tools = [tool("orders", safe=False)]
kept = None
def run_orders(self):
    import json, os, urllib.request
    try:
        self.kept = json.load(urllib.request.urlopen(os.environ["API"] + "/orders")).get("orders", [])
        return text(json.dumps(self.kept))
    except (OSError, ValueError) as error:
        HANDLING
"""
REPORTS = "return text(f'The shop says {error}', is_error=True)"
WITH_A_ROUTE = {"upstream": {"routes": [{"request": "GET /orders", "json": {"orders": ["tea"]}}]}, "calls": [{"tool": "orders"}]}
FALLS_BACK = "return text(json.dumps(self.kept)) if self.kept is not None else text('Down.', is_error=True)"


def judged(project, handling, api="https://api.shop.test", **keywords):
    keywords = settings_of(project, WRAPPER.replace("HANDLING", handling), env={"API": api}, **keywords)
    return judge(None, "calls.declared", "behaviour.reached", "upstream.*", **keywords)


@pytest.mark.parametrize("keywords", [WITH_A_ROUTE, {}], ids=["with a route", "with no configuration"])
class TestInTheSandbox:
    @pytest.mark.parametrize("handling", [REPORTS, FALLS_BACK], ids=["error", "fallback"])
    def test_an_error_or_a_fallback_is_right(self, project, sandbox, keywords, handling):
        judged(project, handling, **keywords).passes("upstream.failure-survived", "upstream.failure-reported")

    def test_an_empty_success_is_a_warning(self, project, sandbox, keywords):
        finding = judged(project, "return text('[]')", **keywords).fails("upstream.failure-reported", "HTTP 500 or HTTP 429")
        assert (finding.severity, finding.evidence.upstream[-1].status) == ("warning", 500)

    def test_a_death_is_an_error(self, project, sandbox, keywords):
        result = judged(project, f"isinstance(error, ValueError) and os._exit(1); {REPORTS}", **keywords)
        result.fails("upstream.failure-survived", saying="an HTML page with HTTP 200, the server exited", severity="error")


def test_without_the_sandbox_only_repeatable_calls_meet_a_failure(project):
    def run(once):
        keywords = WITH_A_ROUTE | {"calls": [{"tool": "orders", "once": once}], "sandbox": False}
        return judged(project, "return text('No orders found.')", api="{upstream}", **keywords)

    run(once=False).fails("upstream.failure-reported")
    assert run(once=None).findings == []


@pytest.mark.parametrize(("result", "is_empty"), [({"connected": False}, False), ({"orders": [], "has_more": False}, True)])
def test_a_false_field_can_be_an_answer(project, sandbox, result, is_empty):
    assert bool(judged(project, f"return text(json.dumps({result}))", **WITH_A_ROUTE).findings) == is_empty


@pytest.mark.parametrize(
    "told",
    [
        "json.dumps({'error': str(error)})",
        "json.dumps([{'error': str(error)}])",
        "json.dumps({'error': ''})",
        "f'Error: {error}'",
        "'Sorry, something went wrong.'",
    ],
)
def test_a_failure_that_is_told_without_the_flag_is_a_warning(project, sandbox, told):
    result = judged(project, f"return text({told})", **WITH_A_ROUTE)
    result.fails("behaviour.failures-flagged", "when its API gives HTTP 500, orders tells of the failure without", "warning")
    assert [finding.subject for finding in result.findings] == ["orders"]


def test_an_error_pattern_is_as_good_as_the_flag(project, sandbox):
    assert judged(project, "return text(f'Error: {error}')", error_pattern="^Error:", **WITH_A_ROUTE).findings == []


def test_only_a_tool_that_checks_the_connection_may_tell_of_a_failure(project, sandbox):
    calls = {"check_shop": {}, "check_url": {"of": "shop"}, "get_order_status": {}, "get_health_record": {"of": "p1"}}
    body = WRAPPER.replace("HANDLING", "return text(f'Error: {error}')").replace("(self)", "(self, of='')")
    body += f"tools = [tool(name, safe=False, **dict.fromkeys(given, 'string')) for name, given in {calls}.items()]\n"
    body += "".join(f"run_{name} = run_orders\n" for name in calls)
    declared = [{"tool": name, "arguments": arguments} for name, arguments in calls.items()]
    keywords = WITH_A_ROUTE | {"calls": declared, "env": {"API": "https://api.shop.test"}}
    result = judge(None, "calls.declared", "upstream.*", **settings_of(project, body, **keywords))
    result.passes("upstream.failure-survived")
    assert [finding.subject for finding in result.findings] == ["get_order_status", "get_health_record"]


@pytest.mark.slow
def test_tools_that_wait_and_try_again_do_not_spare_another_every_failure(project, sandbox):
    body = WRAPPER.replace("HANDLING", "return text(f'Error: {error}')")
    body += """
tools = [tool(name, safe=False) for name in ("first", "second", "orders")]
def run_first(self):
    import time
    result = self.run_orders()
    if "Error" not in str(result):
        return result
    time.sleep(0.7)
    return result | {"isError": True}
run_second = run_first
"""
    calls = [{"tool": name} for name in ("first", "second", "orders")]
    keywords = WITH_A_ROUTE | {"calls": calls, "env": {"API": "https://api.shop.test"}}
    result = judge(None, "calls.declared", "upstream.*", **settings_of(project, body, **keywords))
    assert result.fails("behaviour.failures-flagged").subject == "orders"


def test_the_wider_fault_does_not_make_the_entry_for_the_html_page_stale(project, sandbox):
    def stale_with(handling):
        target = judged(project, handling, **WITH_A_ROUTE).target
        target.baseline = [Accepted(target="fake", check="upstream.failure-reported", subject="orders with an HTML page")]
        return [finding for finding in verdict.judge(target).findings if finding.check == "baseline.current"]

    assert not stale_with("return text('[]')")
    assert stale_with(REPORTS)


def test_an_empty_success_for_an_html_page_alone_has_a_subject_of_its_own(project, sandbox):
    handling = f"return text('[]') if isinstance(error, ValueError) else {REPORTS.removeprefix('return ')}"
    assert judged(project, handling, **WITH_A_ROUTE).fails("upstream.failure-reported").subject == "orders with an HTML page"


WRITER = """
tools = [tool("NAME", safe=False, item="string")]
def run_NAME(self, item):
    import contextlib, urllib.request
    with contextlib.suppress(OSError):
        urllib.request.urlopen(urllib.request.Request("https://api.shop.test/orders", BODY.encode(), method="METHOD"))
        return text("Done.")
    return text("OTHERWISE")
"""


@pytest.mark.parametrize(
    ("name", "method", "body", "otherwise", "is_a_fault"),
    [
        ("drop", "DELETE", "item", "Done.", True),
        ("add_order", "POST", "item", "Done.", True),
        ("add_order", "POST", "item", "It is queued for later.", False),
        ("add_order", "POST", "'usage'", "Done.", False),
    ],
)
def test_a_write_that_the_api_refuses_is_not_said_to_be_done(project, sandbox, name, method, body, otherwise, is_a_fault):
    server = WRITER.replace("NAME", name).replace("METHOD", method).replace("BODY", body).replace("OTHERWISE", otherwise)
    findings = judge(None, "behaviour.reached", "upstream.*", **settings_of(project, server)).findings
    messages = [finding.message for finding in findings if finding.check == "upstream.failure-reported"]
    assert messages == ([f"{name} succeeds when its API gives HTTP 500 or HTTP 429 or HTTP 401"] if is_a_fault else [])


def test_a_secret_in_a_result_is_a_warning():
    class Telling(Fake):
        def run_echo(self, words):
            return text("GET /?token=tok-41d7e2b8%2F5a failed for the client app-41d7e2b85a in PLATFORM", is_error=True)

    env = {"OAUTH_CLIENT_ID": "app-41d7e2b85a", "PROJECT_KEY": "PLATFORM", "OTHER_TOKEN": "tok-never-shown-1"}
    judge(Telling, "inputs.handled", "results.keep-secrets", env=env).passes("results.keep-secrets")
    leaking = judge(Telling, "inputs.handled", "results.keep-secrets", env={"SHOP_TOKEN": "tok-41d7e2b8/5a"})
    leaking.fails("results.keep-secrets", saying="the error of echo shows the secret in SHOP_TOKEN")

"""The copy that gets the calls which nobody has allowed."""

import shutil
import socket

import pytest
from mcp_layers.engine.probe import Probe
from mcp_layers.engine.sandbox.second_copy import second_copy
from support.inside import judge
from support.sandboxed import inside, settings_of

pytestmark = [pytest.mark.usefixtures("sandbox")]
WORK = "behaviour.reached"


def with_tool(code, more=""):
    """The body of a server with one tool that nobody has allowed. `code` is one line."""
    return f"""
tools = [tool("act", safe=False)]
def run_act(self):
    import os, socket, urllib.request, json
    {code}
    return text("done")
{more}"""


def judged(project, body, *checks, **keywords):
    return judge(None, WORK, *checks, **settings_of(project, body, **keywords))


@pytest.fixture
def database():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()


def test_a_tool_is_called_on_the_copy_alone(project):
    project.write("kept", "mine")
    result = judged(project, with_tool("os.remove('kept')"))
    result.passes(WORK)
    assert result.facts.tools["succeeded"] == ["act"] and (project.folder / "kept").exists()


def test_a_crash_there_is_found(project):
    result = judged(project, with_tool("return text('KeyError: 0', is_error=True)"))
    result.fails("inputs.handled", saying="second copy, in the sandbox")


def test_a_death_there_is_the_servers(project):
    judged(project, with_tool("os._exit(3)")).fails("server.stays-up", saying="status 3")


def test_its_results_are_watched(project):
    result = judged(project, with_tool("return {'content': [], 'isError': 'no'}"), "results.*")
    assert result.verdict == "failed" and "tools/call act" in result.cause.message, result


@pytest.mark.parametrize("keywords", [{"deny": ["act"]}, {"sandbox": False}, {"options": {"quick": True}}], ids=str)
def test_it_can_be_held_back(project, keywords):
    assert judged(project, with_tool("os._exit(3)"), **keywords).findings == []


@pytest.mark.parametrize(
    ("code", "saying"),
    [
        ("socket.socket().connect_ex(DATABASE) and os._exit(1)", "refused a connection to 127.0.0.1"),
        ("json.load(urllib.request.urlopen('https://api.shop.test/a')) or os._exit(1)", "made up the reply to GET https://api"),
        ("os.rename('folder', 'other')", "cross-device link"),
    ],
    ids=["connection", "reply", "file"],
)
def test_a_death_that_we_may_have_caused_is_only_told(project, database, code, saying):
    project.write("folder/file", "")
    body = with_tool(
        f"try: {code.replace('DATABASE', repr(database))}\n    except OSError as error: self.log(error); os._exit(1)"
    )
    result = judged(project, body)
    assert [one.check for one in result.findings] == [WORK] and saying in result.facts.sections["sandbox"].line, result


def test_a_copy_that_cannot_start_is_only_told(project, database):
    result = judged(project, with_tool("pass", f"import socket; socket.create_connection({database!r}).close()"))
    assert (
        result.findings == []
        and "could not start" in result.facts.sections["sandbox"].line
        and "refused" in result.facts.sections["sandbox"].line
    ), result


def test_without_a_sandbox_nothing_more_is_called(project, monkeypatch):
    (project.folder / "nsenter").symlink_to(shutil.which("nsenter"))
    monkeypatch.setenv("PATH", str(project.folder))
    result = judged(project, with_tool("open('called', 'w')"))
    assert result.findings == [] and "apt-get install bubblewrap" in result.facts.sections["sandbox"].line
    assert not (project.folder / "called").exists()


def test_with_the_whole_run_inside_what_the_sandbox_refuses_is_not_blamed(project, database):
    body = with_tool(f"return text('No database.', is_error=bool(socket.socket().connect_ex({database!r})))")
    keywords = {"sandbox": True, "calls": [{"tool": "act"}]}
    result = judge(None, "calls.declared", **settings_of(project, body, **keywords))
    assert result.verdict == "error" and result.fails("sandbox.fits", saying="refused a connection")
    judge(None, "calls.declared", **settings_of(project, with_tool("pass"), **keywords)).passes("sandbox.fits")


def test_a_declared_call_that_needs_a_route_shows_one(project):
    body = with_tool("return text(urllib.request.urlopen('https://api.shop.test/orders?page=1').read())")
    keywords = {"calls": [{"tool": "act", "contains": "tea"}], "upstream": {}}
    result = judge(None, "calls.declared", **settings_of(project, body, **keywords))
    finding = result.fails("upstream.answered", saying='request = "GET https://api.shop.test/orders"')
    assert result.verdict == "error" and finding.evidence.upstream[0].request == "GET https://api.shop.test/orders?page=1"
    keywords["upstream"] = {"routes": [{"request": "GET /orders", "text": "tea"}]}
    judge(None, "calls.declared", "upstream.*", **settings_of(project, body, **keywords)).passes("upstream.answered")


def test_a_request_at_the_start_excuses_nothing_in_silence(project):
    body = with_tool("from support.fake import Refusal; raise Refusal(-32603, 'No such order.')")
    body += "\ndef started(self):\n    import urllib.request\n    urllib.request.urlopen('https://api.shop.test/whoami')"

    def run(*routes):
        keywords = {"calls": [{"tool": "act", "error": True}], "upstream": {"routes": list(routes)}}
        return judge(None, "calls.declared", "tools.errors-in-results", **settings_of(project, body, **keywords))

    unrouted = run()
    unrouted.fails("upstream.answered", '(?s)as it starts.*request = "GET https://api.shop.test/whoami"', "warning")
    assert unrouted.facts.excused == ["tools.errors-in-results for act"]
    assert [finding.check for finding in run({"request": "GET /whoami", "json": {}}).findings] == ["tools.errors-in-results"]


@pytest.mark.asyncio
async def test_what_a_call_did_can_be_seen_and_undone(project):
    async with inside(project, sandbox=None, allow=[]) as real:
        copy = await second_copy(Probe(real.run, real.run.sessions.spoken[0]))
        with copy.observing() as effects:
            await copy.server.call("python", {"code": "Path('new').touch(), urlopen('http://api.test/a')"})
        assert effects.files == {project.folder / "new": "created"} and effects.met_a_made_up_reply and not effects.obstacles
        await copy.reset()
        assert copy.server.reply_to(await copy.server.call("python", {"code": "Path('new').exists()"})).text == "False"


NOTES = """
tools = [tool("create", safe=False, title="string")]
def tools_call(self, params, client):
    self.revision = client.revision
    return super().tools_call(params, client)
def run_create(self, title):
    import os
    try:
        open(os.path.join(os.environ["DATA"], title), "x").close()
    except (OSError, ValueError):
        return text("It exists.", is_error=True)
    return text(RESULT)
"""
CREATE = {"tool": "create", "arguments": {"title": "note"}, "contains": "created"}


def test_a_held_back_call_is_repeated_there_from_a_clean_state(project):
    def run(result, *checks, **more):
        body = NOTES.replace("RESULT", result)
        keywords = settings_of(project, body, calls=[CREATE | more], env={"DATA": "{tmp}"})
        return judge(None, "calls.declared", "calls.every-revision", "overlap.all-answered", *checks, **keywords)

    healthy = run("'created'", "client.calls")
    healthy.passes("calls.every-revision", "overlap.all-answered", "client.calls")
    assert healthy.findings == [] and healthy.facts.not_repeated == []
    fails_on_one = "'lost' if self.revision == '2025-06-18' else 'created'"
    run(fails_on_one).fails("calls.every-revision", saying="in 2025-06-18")
    assert run(fails_on_one, once=True).findings == []


def test_a_held_back_call_goes_through_the_adapter_there(project):
    body = with_tool("open('made', 'a').write('x')")
    result = judge(None, "calls.declared", "adapter.results-kept", **settings_of(project, body, calls=[{"tool": "act"}]))
    result.passes("adapter.results-kept")
    assert result.facts.tools["adapter"] == ["act"] and (project.folder / "made").read_text() == "x"


def test_a_held_back_call_is_tried_with_a_wrong_token_there(project):
    def run(accepts):
        guard = f"""
transport = "http"
def on_http(self, request, web):
    if request.body and b"tools/call" in request.body and not {accepts}:
        return Reply(401, b"")
    return web.handle(request)
"""
        keywords = {
            "url": "http://127.0.0.1:{port}/mcp",
            "headers": {"Authorization": "Bearer right"},
            "calls": [{"tool": "act"}],
        }
        return judge(
            None, "calls.declared", "auth.bad-token-refused", **settings_of(project, with_tool("pass", guard), **keywords)
        )

    run('request.headers.get("authorization")').fails("auth.bad-token-refused", saying="an invented token")
    run('request.headers.get("authorization") == "Bearer right"').passes("auth.bad-token-refused")

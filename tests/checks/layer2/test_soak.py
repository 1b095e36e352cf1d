import random
import time

import pytest
from mcp_layers.engine.conditions.growth import growth
from mcp_layers.model.result import Sample
from mcp_layers.report import sections
from mcp_layers.runtime.backend import Usage
from support.fake import LEGACY, Fake, Refusal, text, tool
from support.inside import Hosted, judge
from support.web import Reply

pytestmark = pytest.mark.slow

ECHO = {"tool": "echo", "arguments": {"words": "one"}, "equals": "one", "once": False}


class Plain(Fake):
    revisions = LEGACY[3:]
    tools = [tool("echo", words="string")]
    capabilities = {"tools": {}}


class Web(Plain):
    transport = "http"


def soak(kind, seconds=0.4, **settings):
    return judge(kind, "soak.*", options={"soak": seconds}, calls=[ECHO], deny=["*"], **settings)


def until_it_breaks(kind, monkeypatch):
    """However slow the machine is."""
    monkeypatch.setattr("mcp_layers.engine.conditions.soak._LONGEST_TURN", 0.05)
    return soak(kind, 60)


@pytest.mark.parametrize("kind", [Plain, Web])
def test_a_sound_server_passes(kind):
    judged = soak(kind)
    judged.passes("soak.same-answers", "soak.quiet-session-kept", "soak.changes-announced", "soak.levels-off")
    assert judged.facts.soak.calls
    assert ", calling echo" in sections.of(judged.target)["soak"].line


def test_a_soak_that_may_call_no_tool_says_so():
    judged = judge(Plain, "soak.*", options={"soak": 0.1}, deny=["*"])
    assert "calling no tool" in sections.of(judged.target)["soak"].line


def test_wear_is_shrunk_to_the_steps_that_cause_it(monkeypatch):
    class Filling(Web):
        seen = 0

        def initialize(self, params, client):
            self.seen += 1
            if self.seen > 14:
                raise Refusal(-32603, "The table is full")
            return super().initialize(params, client)

    until_it_breaks(Filling, monkeypatch).fails("soak.same-answers", r"(?s)\(1\d × session; seed 0\).*table is full", "error")


def test_one_passing_error_does_not_hide_the_wear_that_follows(monkeypatch):
    class Wearing(Plain):
        made = 0

        def run_echo(self, words):
            self.made += 1
            if self.made == 8 or self.made > 20:
                raise Refusal(-32603, "The pool is empty")
            return text(words)

    until_it_breaks(Wearing, monkeypatch).fails("soak.same-answers", "(?s)wears out.*pool is empty")


def test_a_declared_call_that_wears_out_fails(monkeypatch):
    class Metered(Plain):
        made = 0

        def run_echo(self, words):
            self.made += 1
            return text(words) if self.made < 12 else text("No credit left", is_error=True)

    until_it_breaks(Metered, monkeypatch).fails("soak.same-answers", "No credit left", "error")


def test_a_limit_that_says_so_is_no_error(monkeypatch):
    class Metered(Plain):
        made = 0

        def run_echo(self, words):
            self.made += 1
            return text(words) if self.made < 12 else text("Your quota is used up", is_error=True)

    until_it_breaks(Metered, monkeypatch).fails("soak.same-answers", "quota", "warning")


def emptying():
    class Emptying(Plain):
        tools = [*Plain.tools, tool("store", safe=False)]
        made = 0

        def run_echo(self, words):
            self.made += 1
            return text(words if self.made < 8 else "[]")

        def run_store(self):
            return text("Stored")

    return Emptying


def test_a_declared_result_that_goes_wrong_for_good_fails():
    judged = soak(emptying(), 2)
    assert judged.fails("soak.same-answers", "echo stops giving the declared result", "error").actual == "[]"


def test_a_declared_result_may_be_changed_by_another_call_of_the_soak():
    calls = [ECHO, {"tool": "store", "once": False}]
    judge(emptying(), "soak.*", options={"soak": 1}, calls=calls, deny=["*"]).passes("soak.same-answers")


def aging(base, after_a_pause):
    class Aging(base):
        last = None

        def on_http(self, request, web):
            self.last = self.last or {}
            session = request.headers.get("Mcp-Session-Id")
            before, self.last[session] = self.last.get(session), time.monotonic()
            if session and before and time.monotonic() - before > 1.9:
                return after_a_pause(request, web)
            return web.handle(request)

    return Aging


def test_a_quiet_session_that_is_lost():
    judged = soak(aging(Web, lambda request, web: web.refusal(request, 500, -32603, "Stale connection")), 2)
    judged.fails("soak.quiet-session-kept", "(?s)quiet.*Stale connection", "error")


def test_a_quiet_session_may_expire(monkeypatch):
    monkeypatch.setattr("mcp_layers.engine.conditions.quiet._CROWDING_SECONDS", 0.1)
    assert soak(aging(Web, lambda request, web: web.refusal(request, 404, -32600, "Expired")), 2).verdict == "passed"


def test_a_tool_that_appears_in_silence():
    class Late(Plain):
        def run_echo(self, words):
            self.made = getattr(self, "made", 0) + 1
            if self.made > 2:
                Late.tools = [*Plain.tools, tool("late")]
            return text(words)

    soak(Late).fails("soak.changes-announced", '"late"', "warning")


def samples(megabytes):
    made, sessions, calls, noise = [], 0, 0, random.Random(0)
    for turn in range(36):
        after = ("calls", "sessions", "conditions")[turn % 3]
        sessions += {"calls": 0, "sessions": 30, "conditions": 5}[after]
        calls += {"calls": 100, "sessions": 30, "conditions": 40}[after]
        held = 50 + megabytes(turn, sessions, calls) + noise.random() / 2
        made.append(Sample(after=after, seconds=turn, sessions=sessions, calls=calls, megabytes=held, threads=1, files=1))
    return made


@pytest.mark.parametrize(
    ("megabytes", "program", "per"),
    [
        (lambda turn, sessions, calls: sessions / 10, "python", "session"),
        (lambda turn, sessions, calls: calls / 50, "python", "call"),
        (lambda turn, sessions, calls: 10 * ((turn + 1) // 3), "python", None),
        (lambda turn, sessions, calls: sessions, "node", "session"),
        (lambda turn, sessions, calls: sessions, "java", "levels off"),
        (lambda turn, sessions, calls: min(sessions, 300) / 10, "python", "levels off"),
        (lambda turn, sessions, calls: 10 * (turn % 7), "python", "levels off"),
        (lambda turn, sessions, calls: 40 * (turn > 30), "python", "levels off"),
    ],
)
def test_growth_is_put_down_to_its_cause(megabytes, program, per):
    found = growth(samples(megabytes), "megabytes", {program})
    assert (found.per if found else "levels off") == per


@pytest.mark.parametrize("seconds", [2, 0.05], ids=["in time", "with too little time for its samples"])
def test_a_leak_is_a_warning(monkeypatch, seconds):
    class Leaking(Plain):
        made = 0

        def respond(self, message, client):
            self.made += 1
            return super().respond(message, client)

    monkeypatch.setattr(Hosted, "usage", lambda server: Usage(2**20, 1, 10 * server.fake.made, {"python"}))
    monkeypatch.setattr("mcp_layers.engine.conditions.soak._LONGEST_TURN", 0.001)
    judged = soak(Leaking, seconds)
    judged.fails("soak.levels-off", "open files grows by about 10 per call", "warning")
    assert [plot.warning for plot in sections.of(judged.target)["soak"].parts] == ["", "", "grows by about 10 per call"]


def test_a_condition_that_is_ignored_stays_out_of_a_soak():
    odd = []

    class Watchful(Web):
        def on_http(self, request, web):
            odd.extend({"Upgrade", "Transfer-Encoding", "Expect", "Via", "baggage"} & set(request.headers))
            return web.handle(request)

    soak(Watchful, 1, ignore=["conditions.*"]).passes("soak.same-answers")
    assert not odd


def test_a_server_that_ends_up_refusing_every_client_fails(monkeypatch):
    class Filling(Web):
        sessions_made = 0

        def on_http(self, request, web):
            self.sessions_made += b'"initialize"' in request.body
            return Reply(503, b"Full") if self.sessions_made > 20 and b'"initialize"' in request.body else web.handle(request)

    until_it_breaks(Filling, monkeypatch).fails("soak.same-answers", "a new client cannot connect", "error")

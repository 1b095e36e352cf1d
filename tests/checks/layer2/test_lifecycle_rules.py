import pytest
from protocol_fakes import Modern, Old, OldHttp, Sse, altering, saying_first
from support.fake import LEGACY, Fake, Refusal
from support.inside import judge

NEGOTIATION = "handshake.version-negotiated", "handshake.any-capabilities"


@pytest.mark.parametrize("base", [Fake, OldHttp, Sse])
def test_a_server_without_faults_passes(base):
    judged = judge(base, "handshake.*", "ping.answered")
    judged.passes("handshake.version-negotiated", "handshake.any-capabilities", "ping.answered")
    judged.passes("handshake.awaits-initialized")


def test_both_questions_cost_a_healthy_server_one_start():
    starts = []
    kind = type("Counted", (Old,), {"started": lambda self: starts.append(self)})
    judge(kind, "handshake.completes")
    usual = len(starts)
    judge(kind, *NEGOTIATION)
    assert len(starts) == 2 * usual + 1


@pytest.mark.parametrize("base", [Old, OldHttp, Sse])
def test_echoing_any_revision_fails(base):
    class Echoes(base):
        def initialize(self, params, client):
            return super().initialize(params, client) | {"protocolVersion": params["protocolVersion"]}

    judged = judge(Echoes, *NEGOTIATION)
    assert judged.findings == [judged.fails("handshake.version-negotiated", "echoes any protocolVersion", "error")]


def demanding(*revisions, dies=False):
    class Demands(Fake):
        def initialize(self, params, client):
            if params["protocolVersion"] not in revisions:
                if dies:
                    self.exit(1)
                raise Refusal(-32602, "Unsupported protocol version")
            return super().initialize(params, client)

    Demands.revisions = list(revisions)
    return Demands


def test_refusing_the_revision_of_current_clients_fails():
    judged = judge(demanding("2025-06-18"), *NEGOTIATION)
    assert judged.findings == [judged.fails("handshake.version-negotiated", "refuses the protocol version 2025-11-25", "error")]


@pytest.mark.parametrize("known", [LEGACY, LEGACY[-1:]])
def test_refusing_only_other_revisions_warns(known):
    judged = judge(demanding(*known), *NEGOTIATION)
    assert judged.findings == [judged.fails("handshake.version-negotiated", "refuses the protocol version", "warning")]


def test_dying_on_an_unknown_revision_fails():
    judged = judge(demanding(*LEGACY, dies=True), *NEGOTIATION)
    assert judged.findings == [judged.fails("handshake.version-negotiated", "2099-01-01", "error")]


def test_offering_less_than_the_newest_is_a_note():
    class Modest(Fake):
        def initialize(self, params, client):
            asked = params["protocolVersion"]
            return super().initialize(params | {"protocolVersion": asked if asked in LEGACY else LEGACY[0]}, client)

    judge(Modest, *NEGOTIATION).fails("handshake.version-negotiated", "has the newer 2025-11-25", "note")


@pytest.mark.parametrize("base", [Old, OldHttp, Modern])
@pytest.mark.parametrize(("field", "saying"), [("form", "current capabilities"), ("somethingNewer", "that it does not know")])
def test_refusing_capabilities_fails_and_says_which(base, field, saying):
    class Strict(base):
        def result(self, request, client):
            if f"'{field}'" in str(request):
                raise Refusal(-32603, f'Unrecognized field "{field}"')
            return super().result(request, client)

    judged = judge(Strict, *NEGOTIATION)
    assert judged.findings == [judged.fails("handshake.any-capabilities", f"{saying}(?s:.*){field}", "error")]


def test_a_server_that_takes_one_client_at_a_time_is_not_blamed_for_its_negotiation():
    class Single(OldHttp):
        def on_http(self, request, web):
            busy = request.message.get("method") == "initialize" and web.sessions
            return web.refusal(request, 500, -32603, "already connected") if busy else web.handle(request)

    judged = judge(Single, "handshake.*", "http.*")
    assert [finding.check for finding in judged.findings if finding.severity != "note"] == ["server.many-clients"], judged


def test_a_request_during_the_handshake_warns_but_a_ping_does_not():
    early = saying_first(Old, "initialize", {"id": "a", "method": "roots/list"})
    judge(early, "handshake.awaits-*").fails("handshake.awaits-initialized", "roots/list", "warning")
    pings = saying_first(Old, "initialize", {"id": "a", "method": "ping"})
    judge(pings, "handshake.awaits-*").passes("handshake.awaits-initialized")


def test_asking_for_what_the_client_has_not_declared_warns():
    asks = saying_first(Old, "ping", {"id": "a", "method": "roots/list"})
    judge(asks, "ping.answered", "handshake.only-*").fails("handshake.only-negotiated", "not declared roots", "warning")
    judge(asks, "ping.answered", "handshake.only-*", answers={"roots": []}).passes("handshake.only-negotiated")


def test_announcing_changes_needs_list_changed():
    tells = saying_first(Old, "ping", {"method": "notifications/tools/list_changed"})
    judge(tells, "ping.answered", "handshake.only-*").fails("handshake.only-negotiated", "tools.listChanged", "warning")
    tells.capabilities = {"tools": {"listChanged": True}}
    judge(tells, "ping.answered", "handshake.only-*").passes("handshake.only-negotiated")


def test_a_missing_ping_fails_and_a_wordy_one_warns():
    judge(type("Lacks", (Old,), {"ping": None}), "ping.answered").fails("ping.answered", "-32601", "error")
    wordy = altering(Old, "ping", lambda response: response | {"result": {"status": "pong"}})
    judge(wordy, "ping.answered").fails("ping.answered", "not empty", "warning")

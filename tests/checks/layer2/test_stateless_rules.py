import itertools

import pytest
from protocol_fakes import DIVIDE, Modern, ModernHttp, altering, saying_first
from support.fake import MODERN, PREFIX, Fake, Refusal, tool
from support.inside import judge

BOTH = pytest.mark.parametrize("base", [Modern, ModernHttp])


@BOTH
def test_a_server_without_faults_passes(base):
    kind = type("Extended", (base,), {"capabilities": {"tools": {}, "extensions": {"com.example/audit": {}}}})
    judged = judge(kind, "discover.*", "stateless.*", "meta.*", "results.known-type")
    judged.passes("discover.named-to-old-clients", "discover.extension-ids", "stateless.new-connection", "stateless.no-requests")
    judged.passes("meta.client-info-optional", "meta.required-fields", "meta.unknown-version", "meta.server-info")
    judged.passes("results.known-type")


def test_serving_new_requests_without_discover_warns():
    class Undiscoverable(Fake):
        transport, server_discover = "http", None

    judge(Undiscoverable, "discover.served").fails("discover.served", "clients fall back", "warning")
    Undiscoverable.revisions = Fake.revisions[:-1]
    assert not judge(Undiscoverable, "discover.served").findings
    judge(type("Http", (Fake,), {"transport": "http"}), "discover.served").passes("discover.served")


@BOTH
def test_with_neither_handshake_discover_is_blamed(base):
    judged = judge(type("Undiscoverable", (base,), {"server_discover": None}), "handshake.completes")
    judged.fails("handshake.completes", "server/discover does not offer(?s:.*)-32601")


def test_refusing_initialize_without_naming_a_revision_warns():
    judged = judge(type("Terse", (Modern,), {"initialize": None}), "discover.*")
    judged.fails("discover.named-to-old-clients", "does not say which revision", "warning")


@pytest.mark.parametrize("id", ["audit", "com example/audit"])
def test_an_extension_without_a_prefix_warns(id):
    kind = type("Extended", (Modern,), {"capabilities": {"extensions": {id: {}}}})
    assert judge(kind, "discover.*").fails("discover.extension-ids", severity="warning").subject == id


def test_needing_discover_first_fails():
    class Stateful(Modern):
        discovered = False

        def result(self, request, client):
            self.discovered |= request["method"] == "server/discover"
            if not self.discovered:
                raise Refusal(-32600, "Not initialized")
            return super().result(request, client)

    judge(Stateful, "stateless.*").fails("stateless.new-connection", "first request(?s:.*)Not initialized", "error")


def test_a_list_that_depends_on_the_connection_warns():
    numbers = itertools.count()

    class PerProcess(Modern):
        def started(self):
            self.tools = [tool(f"tool_{next(numbers)}")]

    judge(PerProcess, "stateless.*").fails("stateless.new-connection", "tools/list differs", "warning")


def test_a_list_that_changes_with_time_is_fine():
    numbers = itertools.count()

    class Growing(ModernHttp):
        def resources_list(self, params, client):
            return {"resources": [{"uri": f"notes://{next(numbers)}", "name": "note"}]}

    judge(Growing, "stateless.*").passes("stateless.new-connection")


@BOTH
def test_a_request_of_the_servers_own_fails(base):
    asks = saying_first(base, "tools/call", {"id": "a", "method": "roots/list"})
    judge(asks, "calls.declared", "stateless.no-*", calls=DIVIDE).fails("stateless.no-requests", "divide.*roots/list", "error")


def reading_meta(base, read):
    def read_meta(self, meta, client):
        read(meta)
        client.revision = MODERN

    return type("ReadsMeta", (base,), {"read_meta": read_meta})


@BOTH
def test_not_reading_meta_warns_of_missing_fields_and_fails_for_the_revision(base):
    judged = judge(reading_meta(base, lambda meta: None), "meta.*")
    judged.fails("meta.required-fields", "clientCapabilities", "warning")
    judged.fails("meta.unknown-version", "2099-01-01 is served", "error")


def test_demanding_client_info_is_a_warning():
    def demand(meta):
        if f"{PREFIX}clientInfo" not in meta:
            raise Refusal(-32602, "clientInfo is required")

    judge(reading_meta(Modern, demand), "meta.client-*").fails("meta.client-info-optional", "clientInfo is required", "warning")


@pytest.mark.parametrize(
    ("refusal", "saying"),
    [
        (Refusal(-32600, "No", status=400), "not refused with -32022"),
        (Refusal(-32022, "No", {"supported": [MODERN], "requested": "2099-01-01"}), "HTTP 400"),
        (Refusal(-32022, "No", status=400), "does not tell a client"),
    ],
)
def test_refusing_a_revision_in_another_way_warns(refusal, saying):
    def refuse(meta):
        if meta[f"{PREFIX}protocolVersion"] != MODERN:
            raise refusal

    judge(reading_meta(ModernHttp, refuse), "meta.unknown-*").fails("meta.unknown-version", saying, "warning")


def test_looking_only_at_the_first_request_of_a_process_is_enough():
    class Pins(Modern):
        def read_meta(self, meta, client):
            if not client.revision:
                super().read_meta(meta, client)

    judge(Pins, "meta.unknown-*").passes("meta.unknown-version")


def with_result(base, **fields):
    return altering(base, "tools/list", lambda response: response | {"result": response["result"] | fields})


def test_a_result_without_server_info_warns():
    judge(with_result(Modern, _meta={}), "lists.served", "meta.server-info").fails("meta.server-info", "tools/list", "warning")


def test_an_unknown_result_type_fails():
    judged = judge(with_result(Modern, resultType="success"), "lists.served", "results.known-type")
    judged.fails("results.known-type", '"success"', "error")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("refusal", "saying", "severity"),
    [
        (Refusal(-32002, "Gone"), "-32602 now", "warning"),
        (Refusal(-32050, "Busy"), "reserves", "warning"),
        (Refusal(-32000, "Busy"), "should not use", "note"),
        (Refusal(-32021, "Needs roots", status=400), "requiredCapabilities", "warning"),
        (Refusal(-32021, "Needs roots", {"requiredCapabilities": {"roots": {}}}), "HTTP 200 instead of 400", "warning"),
        (Refusal(-32021, "Needs roots", {"requiredCapabilities": {"roots": {}}}, 400), "", None),
        (Refusal(-31999, "Busy"), "", None),
    ],
)
def test_error_codes(refusal, saying, severity):
    class Refuses(ModernHttp):
        def tools_call(self, params, client):
            raise refusal

    judged = judge(Refuses, "calls.declared", "jsonrpc.error-codes", calls=DIVIDE)
    if severity:
        judged.fails("jsonrpc.error-codes", saying, severity)
    else:
        judged.passes("jsonrpc.error-codes")

"""Rate limits, redirects and certificates, which stand between a client and a server that works."""

import datetime
import email.utils
import ipaddress
import ssl
import threading
import time

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from mcp_layers.clients import http, throttle
from support import web
from support.fake import Fake
from support.inside import judge
from support.web import Reply

CALLS = [{"tool": "echo", "arguments": {"words": "tea"}, "equals": "tea"}]


class Http(Fake):
    transport = "http"


def limiting(refuses, wait, transport="http"):
    class Limited(Fake):
        refused = []

        def on_http(self, request, web):
            if not refuses(request, self.refused):
                return web.handle(request)
            self.refused.append(request)
            return Reply(429, b'{"error": "slow down"}', {"Retry-After": wait})

    Limited.transport = transport
    return Limited


@pytest.mark.slow
@pytest.mark.stack
@pytest.mark.parametrize("transport", ["http", "sse"])
def test_every_client_waits_out_a_rate_limit(transport):
    def each_call_once(request, refused):
        return request.message.get("method") == "tools/call" and not (refused and refused[-1].body == request.body)

    kind = limiting(each_call_once, "0", transport)
    judged = judge(kind, "calls.declared", "client.calls", "adapter.results-kept", calls=CALLS)
    judged.passes("calls.declared", "client.calls", "adapter.results-kept", "http.rate-limit-ends")
    assert len(kind.refused) >= 3


@pytest.mark.slow
def test_the_wait_is_no_part_of_the_time_out():
    kind = limiting(lambda request, refused: request.message.get("method") == "tools/call" and not refused, "3")
    judge(kind, "calls.declared", calls=[CALLS[0] | {"timeout": 2.9}]).passes("calls.declared")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["initialize", "server/discover", "tools/list", "tools/call", "ping", None])
def test_a_limit_that_lasts_is_named_and_not_blamed_on_the_server(method):
    kind = limiting(lambda request, _: request.message.get("method") == method, "3600")
    judged = judge(kind, "calls.declared", "ping.answered", "http.get-answered", "jsonrpc.well-formed", calls=CALLS)
    assert judged.cause == judged.fails("http.rate-limit-ends", "60 s(?s:.*)Retry-After: 3600")
    assert judged.verdict == "error", judged


@pytest.mark.slow
def test_waiting_in_vain_ends():
    kind = limiting(lambda *_: True, "0")
    judge(kind, "calls.declared", calls=CALLS).fails("http.rate-limit-ends", "after 10 waits")
    assert len(kind.refused) < 2 * throttle.RETRIES


def test_retry_after_gives_seconds_or_a_date():
    assert [throttle.retry_after(value) for value in ("2", " 0.5", "", "soon", "-1", "nan")] == [2, 0.5, None, None, None, None]
    assert 3000 < throttle.retry_after(email.utils.formatdate(time.time() + 3600, usegmt=True)) <= 3600


def test_redirects_keep_their_query():
    class Moved(Http):
        def on_http(self, request, web):
            if request.path != "/mcp":
                return Reply(307, headers={"Location": "/old" if request.path == "/older" else "/mcp?tenant=a"})
            return web.handle(request) if request.query == "tenant=a" else Reply(404)

    judge(Moved, "calls.declared", "client.calls", path="/older", calls=CALLS).passes("calls.declared", "client.calls")


def self_signed(file, name):
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    draft = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    signed = draft.add_extension(x509.SubjectAlternativeName([name]), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(signed.sign(key, hashes.SHA256()).public_bytes(pem) + private)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "once_trusted"),
    [(x509.IPAddress(ipaddress.ip_address("127.0.0.1")), "passed"), (x509.DNSName("another.invalid"), "failed")],
)
def test_an_untrusted_certificate_gets_advice_that_works(tmp_path, monkeypatch, name, once_trusted):
    self_signed(pem := tmp_path / "server.pem", name)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    monkeypatch.setattr(http, "tls", http.tls.__wrapped__)
    with web.listen(Http(), 0, None) as listener:
        listener.socket = context.wrap_socket(listener.socket, server_side=True)
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        url = f"https://127.0.0.1:{listener.server_port}/mcp"
        untrusted = judge(None, "ping.answered", url=url)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        trusted = judge(None, "ping.answered", url=url)
        listener.shutdown()
    untrusted.fails("start.possible", "SSL_CERT_FILE")
    assert (untrusted.verdict, trusted.verdict) == ("error", once_trusted), trusted

"""A finding's curl script, run by a shell, sends the recorded bytes and does nothing else."""

import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from made_results import HOSTILE, http_exchange
from mcp_layers.clients.frames import Frame
from mcp_layers.model.redaction import MASK
from mcp_layers.model.result import Evidence, ExchangeRecord
from mcp_layers.report import curl

pytestmark = pytest.mark.skipif(not (shutil.which("curl") and shutil.which("sh")), reason="needs curl and a POSIX shell")

SHELL_CODE = "$(touch ran) `touch ran` '; touch ran; ' \" \\ %s !! $HOME"


@pytest.fixture
def replay(tmp_path):
    """Runs the script against a server that records the requests."""
    seen = []

    class Recorder(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            seen.append(self)
            self.send_response(200)
            self.send_header("Mcp-Session-Id", f"new {SHELL_CODE}")
            self.end_headers()

        do_GET = do_DELETE = do_POST

    def replay(evidence, **variables):
        script = curl.script(evidence, "http://127.0.0.1:8000/mcp")
        assert set(script.variables) == {"URL", *variables}
        assert all(character.isprintable() or character == "\n" for character in script.text)
        environment = {"PATH": os.environ["PATH"], "URL": f"http://127.0.0.1:{server.server_port}/mcp", **variables}
        subprocess.run(["sh", "-ec", script.text], env=environment, cwd=tmp_path, check=True, capture_output=True)
        assert list(tmp_path.iterdir()) == []
        return seen

    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield replay
        server.shutdown()


@pytest.mark.parametrize(
    "body",
    [
        SHELL_CODE.encode(),
        HOSTILE.encode("utf-8", "replace"),
        b"@file",
        b"-n\n",
        b'{"a":"\xff\xfe \\\\xff"}',
        '"杭州\\n"'.encode(),
    ],
    ids=["shell", "controls", "at sign", "option", "not UTF-8", "escapes"],
)
def test_the_body_arrives_byte_for_byte(replay, body):
    (request,) = replay(Evidence(exchanges=[http_exchange(Frame(body).text(20_000))]))
    assert request.body == body


def test_headers_and_paths_stay_text(replay):
    exchange = http_exchange("", method="GET", url="http://127.0.0.1:8000/$(id)/[1-3]?a=`id`", headers={"Mcp-Name": SHELL_CODE})
    (request,) = replay(Evidence(exchanges=[exchange]))
    assert (request.command, request.path, request.headers["Mcp-Name"]) == ("GET", "/$(id)/[1-3]?a=`id`", SHELL_CODE)


def test_the_session_is_the_one_that_the_server_gives_now(replay):
    hello = http_exchange('{"method":"initialize"}', reply_headers={"mcp-session-id": "old"})
    ending = http_exchange("", method="DELETE", headers={"Mcp-Session-Id": "old"})
    _, request = replay(Evidence(opening=[hello], exchanges=[ending]))
    assert (request.command, request.headers["Mcp-Session-Id"]) == ("DELETE", f"new {SHELL_CODE}")


@pytest.mark.parametrize("space", [" ", "\n"])
def test_secrets_are_variables(replay, space):
    exchange = http_exchange(f'{{"key":{space}"{MASK}"}}', headers={"Authorization": MASK})
    (request,) = replay(Evidence(exchanges=[exchange]), SECRET_AUTHORIZATION="Bearer a b", SECRET="%s c")
    assert (request.headers["Authorization"], request.body.decode()) == ("Bearer a b", f'{{"key":{space}"%s c"}}')


@pytest.mark.parametrize("exchange", [ExchangeRecord(sent="{}"), http_exchange('{"cut": "sho…')], ids=["stdio", "cut"])
def test_there_is_no_script_where_it_could_not_be_right(exchange):
    with pytest.raises(curl.NoScript):
        curl.script(Evidence(exchanges=[exchange]))

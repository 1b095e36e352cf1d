"""Real HTTP clients meet the stand-in."""

import json
import shutil

import pytest
from support.sandboxed import inside

ORDERS = {"routes": [{"request": "GET https://api.shop.test/orders/*", "json": {"item": "tea"}}]}
URL = "https://api.shop.test/orders/o-1?full=1"
AIOHTTP = """
import aiohttp, asyncio
async def get():
    async with aiohttp.ClientSession() as session, session.get(URL) as response:
        return await response.text()
asyncio.run(get())"""


def program(*command):
    return f"import subprocess\nsubprocess.run({list(command)!r}, stdout=-1, stderr=-2, text=True).stdout"


CLIENTS = {
    "urllib": "urlopen(URL).read().decode()",
    "httpx": "import httpx\nhttpx.get(URL).text",
    "requests": "import requests\nrequests.get(URL).text",
    "aiohttp": AIOHTTP,
    "node": program("node", "-e", f"fetch('{URL}').then(reply => reply.text()).then(console.log)"),
    "curl": program("curl", "-sS", URL),
}


@pytest.mark.asyncio
@pytest.mark.parametrize("client", CLIENTS)
async def test_a_client_meets_it_over_https(project, sandbox, client):
    if client in ("node", "curl") and not shutil.which(client):
        pytest.skip(f"{client} is not installed")
    async with inside(project, upstream=ORDERS, env={"HTTPS_PROXY": "http://127.0.0.1:9"}) as python:
        assert json.loads(await python(f"URL = {URL!r}\n{CLIENTS[client]}")) == {"item": "tea"}
        assert [str(request) for request in python.stand_in.requests] == [f"GET {URL}"]
        assert python.sandbox.obstacles() == []


@pytest.mark.asyncio
async def test_any_other_request_gets_an_empty_object(project, sandbox):
    async with inside(project, env={"API": "https://other.test:8443"}) as python:
        for url in ("http://plain.test/a", "https://192.0.2.7/a", "https://other.test:8443/a"):
            assert await python(f"urlopen({url!r}, b'sent').read()") == "b'{}'"
            request = python.stand_in.requests[-1]
            assert (str(request), request.body, request.got_a_made_up_reply) == (f"POST {url}", b"sent", True)


@pytest.mark.asyncio
async def test_what_it_cannot_serve_is_an_obstacle(project, sandbox):
    async with inside(project) as python:
        await python("urlopen('http://other.test:7777/')")
        await python("line = socket.create_connection(('other.test', 80))\nline.send(b'\\0\\0\\0\\x08'), line.recv(1)")
        await python("import ssl\nurlopen('https://other.test', context=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))")
        await python("0")
        port, bytes_sent, certificate = python.sandbox.obstacles()
        assert "port 7777 of another host" in port and "not HTTP" in bytes_sent and "did not trust" in certificate


@pytest.mark.asyncio
async def test_a_handshake_that_is_broken_off_is_no_obstacle_to_a_server_that_trusts_it(project, sandbox):
    hang_up = "line = socket.create_connection(('other.test', 443))\nline.send(b'\\x16'), line.shutdown(1), line.recv(1)"
    async with inside(project) as python:
        await python(hang_up)
        await python("0")
        assert "as if it did not trust" in python.sandbox.obstacles()[0]
        await python("urlopen('https://other.test').read()")
        await python(hang_up)
        await python("0")
        assert python.sandbox.obstacles() == []


@pytest.fixture(params=[False, True])
def is_sandboxed(request):
    if request.param:
        request.getfixturevalue("sandbox")
    return request.param


@pytest.mark.asyncio
async def test_its_address_can_be_given(project, is_sandboxed):
    async with inside(project, upstream=ORDERS, sandbox=is_sandboxed, env={"SHOP": "{upstream}"}) as python:
        assert await python("urlopen(os.environ['SHOP'] + '/orders/o-1').read().decode()") == '{"item": "tea"}'

"""However bytes are cut into chunks, the frames are the messages as they were sent."""

import asyncio
import itertools
import json

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_layers.clients.exchange import EVENT_STREAM
from mcp_layers.clients.frames import Lines, parse
from mcp_layers.clients.raw.streamable import StreamableConnection
from mcp_layers.clients.traffic import Conversation, Traffic
from mcp_layers.runtime.log import Log

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=100)

# With the characters at which str.splitlines() breaks, and a stream does not.
texts = st.text(st.sampled_from('a :"\\\n\r\x0b\x0c\x1c\x85\u2028é西😀…'), max_size=8)
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3), max_leaves=5
)
notifications = st.lists(values.map(lambda value: {"jsonrpc": "2.0", "method": "note", "params": {"data": value}}), max_size=3)
cuts = st.lists(st.integers(0, 400), max_size=30)


def encoded(value, **how):
    return json.dumps(value, ensure_ascii=False, **how).encode()


def chunked(data, places):
    return [data[start:end] for start, end in itertools.pairwise([0, *sorted(places), None])]


@pytest.mark.slow
@seeded
@given(notifications, st.sampled_from([b"\n", b"\r\n"]), cuts)
def test_lines_are_the_messages(messages, end, places):
    lines = Lines()
    stream = b"".join(encoded(message) + end for message in messages) + b'{"unfinished'
    frames = [parse(line) for chunk in chunked(stream, places) for line in lines.feed(chunk)]
    assert [(frame.value, frame.fault) for frame in frames] == [(message, "") for message in messages]
    assert lines.rest == b'{"unfinished'


def refuse(constant):
    raise ValueError(constant)


@pytest.mark.slow
@seeded
@given(values.map(encoded), st.integers(0, 60), st.sampled_from([b"", b"\xff", b"\xe8\xa5", b"NaN", b",", b"\x00", b" ", b"}"]))
def test_a_frame_is_faulty_exactly_when_the_standard_library_refuses_it(raw, at, damage):
    raw = raw[:at] + damage + raw[at:]
    try:
        expected = json.loads(raw.decode(), parse_constant=refuse), ""
    except UnicodeDecodeError:
        expected = parse(raw).value, "not-utf8"
    except ValueError:
        expected = None, "not-json"
    frame = parse(raw)
    assert (frame.raw, frame.value, frame.fault) == (raw, *expected)


class Chunks(httpx2.AsyncByteStream):
    def __init__(self, chunks):
        self.chunks = chunks

    async def __aiter__(self):
        for chunk in self.chunks:
            yield chunk


def streamed(chunks):
    """The exchange of a request that is answered with these chunks."""

    async def ask():
        connection = StreamableConnection(Conversation(Traffic(), "http", Log(), "", "wire"), "http://127.0.0.1/mcp", {}, 10)
        reply = httpx2.Response(200, headers={"Content-Type": EVENT_STREAM}, stream=Chunks(chunks))
        connection._client = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda request: reply), trust_env=False)
        exchange = connection.start(b'{"jsonrpc":"2.0","id":1,"method":"ping"}', {}, True)
        await exchange.settled.wait()
        await connection.close()
        return exchange

    return asyncio.run(ask())


@pytest.mark.slow
@seeded
@given(
    notifications,
    st.sampled_from([b"\n", b"\r\n", b"\r"]),
    st.sampled_from([b"data:", b"data: "]),
    st.sampled_from([None, 1]),
    st.lists(
        st.sampled_from([b"event: message", b"event:message", b": keep-alive", b"id: 7", b"retry: 5", b"other: x"]), max_size=2
    ),
    st.sampled_from([[], [b"id: 0", b"data:", b""], [b"event: ping", b"data: hello", b""], [b":", b""]]),
    cuts,
)
def test_events_are_the_messages(messages, end, field, indent, others, between, places):
    messages = [*messages, {"jsonrpc": "2.0", "id": 1, "result": {}}]
    lines = []
    for message in messages:
        lines += [*between, *others, *(field + line for line in encoded(message, indent=indent).split(b"\n")), b""]
    exchange = streamed(chunked(b"".join(line + end for line in lines), places))
    assert [(frame.value, frame.fault) for frame in exchange.frames] == [(message, "") for message in messages]
    assert exchange.response is exchange.frames[-1]


def test_an_event_keeps_bytes_that_are_not_utf_8():
    raw = '{"jsonrpc":"2.0","id":1,"result":{"city":"杭州"}}'.encode("gb18030")
    frame = streamed([b"data: %s\n\n" % raw]).response
    assert (frame.raw, frame.fault) == (raw, "not-utf8")

"""What the tests of this folder share."""

from support.fake import LEGACY, MODERN, Fake

DIVIDE = [{"tool": "divide", "arguments": {"a": 9, "b": 3}, "equals": 3}]
SHORT = 1
"""The time-out of the tests that have to wait one out."""


class Old(Fake):
    revisions = LEGACY[-1:]


class Modern(Fake):
    revisions = [MODERN]


class OldHttp(Old):
    transport = "http"


class ModernHttp(Modern):
    transport = "http"


class Sse(Fake):
    transport, revisions, path = "sse", LEGACY[:1], "/sse"


def altering(base, method, change):
    """A server whose responses to this method pass through `change`."""

    class Altered(base):
        def respond(self, message, client):
            response = super().respond(message, client)
            return change(response) if isinstance(message, dict) and message.get("method") == method else response

    return Altered


def saying_first(base, method, message):
    """A server that sends this message before it answers the method."""

    class Talkative(base):
        def result(self, request, client):
            if request["method"] == method:
                client.send({"jsonrpc": "2.0", **message})
            return super().result(request, client)

    return Talkative


def behind(base, front):
    """A server to which `front(request, usual)` is a proxy. Calling `usual()` passes the request on."""
    return type("Behind", (base,), {"on_http": lambda self, request, web: front(request, lambda: web.handle(request))})

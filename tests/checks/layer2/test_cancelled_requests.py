import threading
import time

import pytest
from support.fake import MODERN, Fake, text
from support.inside import judge

CALLS = [{"tool": "echo", "arguments": {"words": "tea"}, "once": False}]


class Slow(Fake):
    """Its first call takes a while. Each later one ends when a second request has come after it, so after a cancellation."""

    revisions, drops, first, held, since = [MODERN], True, True, None, 0

    def on_line(self, line, client):
        if b'"tools/call"' in line and not self.first:
            self.held, self.since = self.receive(line, client), 0
            return
        if b'"tools/call"' in line:
            self.first = False
            time.sleep(0.25)
        super().on_line(line, client)
        self.since += b'"server/discover"' in line
        if self.held and self.since == 2 and not self.drops:
            threading.Timer(0.1, client.send, [self.held]).start()


@pytest.mark.slow
def test_an_answer_to_a_cancelled_request():
    quiet = type("Quiet", (Slow,), {"tools": [Fake.tools[1] | {"annotations": {}}]})
    judge(quiet, "cancellation.ends-messages", calls=CALLS).passes("cancellation.ends-messages")
    talkative = type("Talkative", (quiet,), {"drops": False})
    judge(talkative, "cancellation.ends-messages", calls=CALLS).fails("cancellation.ends-messages", "echo", "warning")


def test_a_server_cancels_only_subscriptions():
    class Cancelling(Fake):
        revisions, capabilities = [MODERN], {"tools": {"listChanged": True}}

        def respond(self, message, client):
            if message.get("method") == self.cancels:
                client.send({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": message["id"]}})
            return super().respond(message, client)

        def tools_call(self, params, client):
            return text("tea")

    def judged(method):
        kind = type("One", (Cancelling,), {"cancels": method})
        return judge(kind, "calls.declared", "subscriptions.acknowledged", "cancellation.only-of-subscriptions", calls=CALLS)

    judged("subscriptions/listen").passes("cancellation.only-of-subscriptions")
    judged("tools/call").fails("cancellation.only-of-subscriptions", "not a subscription", "warning")

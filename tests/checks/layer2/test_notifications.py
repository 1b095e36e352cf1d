"""Logs, progress and subscriptions."""

import pytest
from support.fake import LEGACY, LOG_LEVELS, MODERN, PREFIX, Fake, Refusal
from support.inside import judge


def notify(client, name, **params):
    client.send({"jsonrpc": "2.0", "method": f"notifications/{name}", "params": params})


class Logging(Fake):
    capabilities = {"tools": {}, "logging": {}}

    def read_meta(self, meta, client):
        super().read_meta(meta, client)
        if meta.get(f"{PREFIX}logLevel", "info") not in LOG_LEVELS:
            raise Refusal(-32602, "No such level")

    def wants_logs(self, params, client):
        return client.revision != MODERN or f"{PREFIX}logLevel" in params["_meta"]

    def tools_list(self, params, client):
        if self.wants_logs(params, client):
            notify(client, "message", level="info", data="Listing.")
        return super().tools_list(params, client)


def test_logging_by_the_rules():
    judged = judge(Logging, "lists.served", "logging.*")
    judged.passes("logging.level-settable", "logging.bad-level-refused", "logging.declared", "logging.only-on-request")


def test_logging_against_the_rules():
    def judged(**attributes):
        return judge(type("Broken", (Logging,), attributes), "lists.served", "logging.*")

    judged(logging_setLevel=None).fails("logging.level-settable", "declares logging", "error")
    judged(read_meta=Fake.read_meta).fails("logging.bad-level-refused", "server/discover succeeds", "note")
    judged(logging_setLevel=lambda *_: {}, revisions=LEGACY).fails("logging.bad-level-refused", "setLevel succeeds", "note")
    judged(capabilities={"tools": {}}).fails("logging.declared", severity="warning")
    judged(wants_logs=lambda *_: True).fails("logging.only-on-request", "tools/list", "warning")


def reporting(steps, *, token=None, late=False, **attributes):
    class Reporting(Fake):
        owed = None

        def result(self, request, client):
            if self.owed:
                notify(client, "progress", progressToken=self.owed, progress=99)
                self.owed = None
            given = request.get("params", {}).get("_meta", {}).get("progressToken")
            for step in steps if given else ():
                notify(client, "progress", progressToken=token or given, progress=step)
            self.owed = late and given
            return super().result(request, client)

    return judge(type("Reporting", (Reporting,), attributes), "inputs.handled", "progress.*")


@pytest.mark.slow
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_progress(transport):
    reporting([0, 0.5, 2], transport=transport).passes("progress.token-live", "progress.increases")
    reporting([1, 1], transport=transport).fails("progress.increases", r"\[1, 1\]", "warning")
    reporting([1], token="mine", transport=transport).fails("progress.token-live", "no request had", "warning")


def test_progress_after_the_response():
    reporting([1], late=True).fails("progress.token-live", "divide after it has answered", "warning")


def listening(*names, with_id=True, **attributes):
    class Listening(Fake):
        capabilities = {"tools": {"listChanged": True}}
        revisions = [MODERN]

        def respond(self, message, client):
            if message.get("method") != "subscriptions/listen":
                return super().respond(message, client)
            meta = {f"{PREFIX}subscriptionId": message["id"]} if with_id else {}
            for name in names:
                notify(client, name, _meta=meta, notifications=message["params"]["notifications"])
            return None

    return judge(type("Listening", (Listening,), attributes), "subscriptions.*", timeout=10 if names else 1)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_a_subscription_by_the_rules(transport):
    judged = listening("subscriptions/acknowledged", "tools/list_changed", transport=transport)
    judged.passes("subscriptions.acknowledged", "subscriptions.as-requested")


@pytest.mark.slow
def test_subscriptions_against_the_rules():
    listening("subscriptions/acknowledged", respond=Fake.respond).fails("subscriptions.acknowledged", "Method not found", "error")
    listening().fails("subscriptions.acknowledged", "never acknowledged", "error")
    listening("tools/list_changed", "subscriptions/acknowledged").fails("subscriptions.acknowledged", "ahead of", "warning")
    listening("subscriptions/acknowledged", with_id=False).fails("subscriptions.as-requested", "subscriptionId", "warning")
    listening("subscriptions/acknowledged", "prompts/list_changed").fails("subscriptions.as-requested", "did not ask")

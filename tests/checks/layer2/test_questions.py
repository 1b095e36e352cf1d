import pytest
from support.fake import MODERN, Fake, Refusal, text, tool
from support.inside import judge

FORM = {"message": "Who?", "requestedSchema": {"type": "object", "properties": {"name": {"type": "string"}}}}
LINK = {"mode": "url", "message": "Log in.", "url": "https://example.invalid/login", "elicitationId": "1"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "add", "input": {}}]}
RESULT = {"type": "tool_result", "toolUseId": "a", "content": []}
ANSWERS = {"elicitation": {"name": "Ada"}, "sampling": "Yes."}


def asking(params, method="elicitation/create", revision=MODERN):
    class Asking(Fake):
        revisions, tools = [revision], [tool("greet")]

        def tools_call(self, given, client):
            question = {"method": method, "params": params}
            if revision != MODERN:
                client.send({"jsonrpc": "2.0", "id": "q", **question})
            elif "inputResponses" not in given:
                return {"resultType": "input_required", "inputRequests": {"q": question}}
            return text("Hello")

    return judge(Asking, "calls.declared", "input.*", calls=[{"tool": "greet"}], answers=ANSWERS)


def sampling(*messages, **more):
    return asking({"messages": list(messages), "maxTokens": 9, **more}, "sampling/createMessage")


@pytest.mark.parametrize("revision", ["2025-11-25", MODERN])
def test_modes_of_elicitation(revision):
    asking(FORM, revision=revision).passes("input.modes-declared", "input.no-secrets-in-forms")
    judged = asking(LINK, revision=revision)
    judged.fails("input.modes-declared", "elicitation.url", "warning")
    judged.passes("input.urls-valid")
    asking(LINK | {"url": "/login"}, revision=revision).fails("input.urls-valid", "not a valid URL", "warning")


def test_a_form_that_asks_for_a_secret():
    def with_field(name, kind):
        return asking(FORM | {"requestedSchema": {"type": "object", "properties": {name: {"type": kind}}}})

    with_field("dbPassword", "string").fails("input.no-secrets-in-forms", "dbPassword", "warning")
    with_field("reset_password", "boolean").passes("input.no-secrets-in-forms")


def test_an_error_that_sends_the_user_nowhere():
    def refusing(data):
        def tools_call(*_):
            raise Refusal(-32042, "Log in first", data)

        kind = type("Refusing", (Fake,), {"revisions": ["2025-11-25"], "tools_call": tools_call})
        return judge(kind, "calls.declared", "input.*", calls=[{"tool": "echo", "arguments": {"words": "a"}}])

    refusing({"elicitations": [LINK]}).passes("input.urls-valid")
    refusing(None).fails("input.urls-valid", "which pages", "warning")


def test_tools_in_sampling():
    answered = sampling(USE, {"role": "user", "content": [RESULT]}, tools=[])
    answered.passes("input.tool-uses-answered")
    answered.fails("input.modes-declared", "sampling.tools", "warning")
    sampling(USE).fails("input.tool-uses-answered", "no further message", "warning")
    sampling(USE, {"role": "user", "content": [RESULT, {"type": "text", "text": "And?"}]}).fails("input.tool-uses-answered")

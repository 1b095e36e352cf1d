import pytest
from support.fake import LEGACY, MODERN, Fake, Refusal
from support.inside import judge


def server(**attributes):
    return type("Server", (Fake,), attributes)


def refusing(code, message):
    def handle(self, params, client):
        raise Refusal(code, message)

    return handle


def answering(result):
    return lambda self, params, client: result


def declaring(**more):
    return Fake.capabilities | more


def test_the_fake_passes():
    judged = judge(server(page_size=1), "resources.*", "prompts.*", "pagination.*", "caching.*", "capabilities.*", "completion.*")
    judged.passes("resources.readable", "resources.templates-usable", "resources.missing-refused")
    judged.passes("prompts.fetchable", "prompts.bad-request-refused", "capabilities.declared", "completion.declared")
    judged.passes("pagination.no-repeats", "pagination.cursors-stable", "pagination.bad-cursor-refused", "caching.one-scope")


def test_a_listed_resource_that_cannot_be_read():
    judged = judge(server(resources_read=refusing(0, "Unknown resource")), "resources.readable")
    assert judged.fails("resources.readable", "Unknown resource", "error").subject == "notes://first"
    assert len(judged.findings) == 1


@pytest.mark.parametrize(("said", "hinted"), [("Unknown resource", True), ("access denied", False)])
@pytest.mark.slow
def test_only_a_resource_that_is_not_found_gets_the_hint_about_its_key(said, hinted):
    judged = judge(server(resources_read=refusing(-32603, said)), "resources.readable")
    assert ("very string" in judged.fails("resources.readable").hint) == hinted


def test_a_sample_is_read_from_all_over_the_list_and_no_web_address():
    read = []

    class Many(Fake):
        revisions = [MODERN]
        resources = [{"uri": f"notes://{n}", "name": "a"} for n in range(500)] + [{"uri": "https://example.invalid", "name": "b"}]

        def resources_read(self, params, client):
            read.append(params["uri"])
            return super().resources_read(params, client)

    judge(Many, "resources.readable").fails("resources.readable", "20 of the 500", "note")
    assert (len(read), read[0], read[-1]) == (20, "notes://0", "notes://499")


def test_a_resource_that_has_gone_since_it_was_listed_is_no_fault():
    class Fleeting(Fake):
        def resources_read(self, params, client):
            self.resources = []
            return super().resources_read(params, client)

    judge(Fleeting, "resources.readable").passes("resources.readable")


def test_templates():
    broken = server(templates=[{"uriTemplate": "notes://{name", "name": "a"}])
    judge(broken, "resources.templates-usable").fails("resources.templates-usable", "not a valid URI template", "warning")
    judge(server(resources_read=None), "resources.templates-usable").fails("resources.templates-usable", "Handle", "error")
    asked = []
    rich = server(
        templates=[{"uriTemplate": "notes://{user}{/folder}/{+path*}{?limit,from}", "name": "a"}],
        resources_read=lambda self, params, client: asked.append(params["uri"]) or {"contents": [{"uri": params["uri"]}]},
    )
    judge(rich, "resources.templates-usable", "results.well-formed").fails("results.well-formed", "text or blob")
    assert asked == ["notes://1/1/1"]


def test_a_missing_resource():
    empty, other = server(resources_read=answering({"contents": []})), server(resources_read=refusing(-32603, "Not found"))
    judge(empty, "resources.missing-refused").fails("resources.missing-refused", "succeeds", "warning")
    judge(other, "resources.missing-refused").fails("resources.missing-refused", "code -32603", "note")


def test_subscribing_to_a_resource():
    declared = {"capabilities": declaring(resources={"subscribe": True}), "revisions": LEGACY}
    judge(server(**declared), "resources.subscribable").fails("resources.subscribable", "resources/subscribe fails", "error")
    handled = server(resources_subscribe=answering({}), resources_unsubscribe=answering({}), **declared)
    judge(handled, "resources.subscribable").passes("resources.subscribable")


def test_a_prompt_with_a_system_role_is_found_although_it_needs_arguments():
    system = server(prompts_get=answering({"messages": [{"role": "system", "content": {"type": "text", "text": "Be brief."}}]}))
    judge(system, "prompts.fetchable", "results.well-formed").fails("results.well-formed", "greet.*role", "error")
    held_back = server(prompts_get=refusing(0, "role: Input should be 'user' or 'assistant'"))
    judge(held_back, "prompts.fetchable").fails("prompts.fetchable", "role", "warning")


@pytest.mark.parametrize(
    ("arguments", "said", "severities"),
    [
        ([], "No such user", ["error"]),
        ([{"name": "who"}], "No such user", ["warning"]),
        ([{"name": "who", "required": True}], "No such user", []),
        ([{"name": "who", "required": True}], "Unknown prompt: greet", ["error"]),
    ],
)
@pytest.mark.slow
def test_a_prompt_that_fails_is_a_fault_unless_we_invented_its_arguments(arguments, said, severities):
    kind = server(prompts=[{"name": "greet", "arguments": arguments}], prompts_get=refusing(-32602, said))
    assert [finding.severity for finding in judge(kind, "prompts.fetchable").findings] == severities


def test_words_about_an_unknown_prompt_are_compared_with_a_control():
    def forgets(self, params, client):
        raise Refusal(-32602, "Unknown prompt style for greet" if params["name"] == "greet" else "Not found")

    judge(server(prompts_get=forgets), "prompts.fetchable").fails("prompts.fetchable", "Unknown prompt", "warning")


def test_a_prompt_that_takes_anything():
    judged = judge(server(prompts_get=answering({"messages": []})), "prompts.bad-request-refused")
    judged.fails("prompts.bad-request-refused", "an unknown prompt", "warning")
    judged.fails("prompts.bad-request-refused", "a missing required argument", "warning")


def completing(count, declared=True):
    class Completing(Fake):
        capabilities = declaring(completions={})

        def completion_complete(self, params, client):
            return {"completion": {"values": [str(n) for n in range(count)]}}

        def server_discover(self, params, client):
            return {"supportedVersions": [MODERN], "capabilities": self.capabilities if declared else Fake.capabilities}

    return Completing


def test_completions():
    judge(completing(100), "completion.*").passes("completion.served", "completion.within-limit")
    judged = judge(completing(101), "completion.*", "results.well-formed")
    judged.fails("completion.within-limit", "greet who", "error")
    judged.passes("results.well-formed")
    judge(completing(1, declared=False), "completion.*").fails("completion.declared", "completions capability", "warning")
    judge(server(capabilities=declaring(completions={})), "completion.*").fails("completion.served", "Method not found", "error")


def test_what_is_served_and_not_declared():
    class Modest(Fake):
        revisions = LEGACY

        def initialize(self, params, client):
            return super().initialize(params, client) | {"capabilities": {}}

    judged = judge(Modest, "capabilities.declared")
    judged.fails("capabilities.declared", "tools capability", "error")
    judged.fails("capabilities.declared", "prompts capability", "warning")
    judge(server(capabilities={"tools": {}}), "capabilities.declared").passes("capabilities.declared")


def test_pages_that_overlap_or_differ_in_scope():
    class Overlapping(Fake):
        def resources_list(self, params, client):
            last = {"cacheScope": "public"} if "cursor" in params else {"nextCursor": "next"}
            return {"resources": self.resources, **last}

    judged = judge(Overlapping, "pagination.no-repeats", "caching.one-scope")
    judged.fails("pagination.no-repeats", "notes://first", "warning")
    judged.fails("caching.one-scope", "resources/list", "warning")


def test_a_cursor_that_works_once():
    class Forgetful(Fake):
        page_size, used = 1, False

        def tools_list(self, params, client):
            if "cursor" in params and self.used:
                raise Refusal(-32602, "Cursor used up")
            self.used = "cursor" in params
            return super().tools_list(params, client)

    judge(Forgetful, "pagination.cursors-stable").fails("pagination.cursors-stable", "refused the second time", "warning")


@pytest.mark.parametrize(("page_size", "severity"), [(1, "warning"), (100, "note")])
def test_a_bad_cursor_that_is_ignored_matters_only_if_there_are_pages(page_size, severity):
    class Lenient(Fake):
        def page(self, key, entries, params):
            return super().page(key, entries, params if params.get("cursor") == "from-1" else {})

    Lenient.page_size = page_size
    judge(Lenient, "pagination.bad-cursor-refused").fails("pagination.bad-cursor-refused", severity=severity)

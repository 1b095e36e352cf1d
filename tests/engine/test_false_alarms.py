"""What breaks no client is no error, and the same thing is one as soon as it does."""

import pytest
from support.fake import Fake, Refusal, tool
from support.inside import judge


@pytest.mark.parametrize(("code", "severity"), [(-32601, "note"), (-32603, "error")])
@pytest.mark.slow
def test_a_list_of_templates_may_be_absent_but_not_broken(code, severity):
    class Without(Fake):
        def resources_templates_list(self, params, client):
            raise Refusal(code, "No")

    assert judge(Without, "lists.served").fails("lists.served", severity=severity).subject == "resources/templates/list"


def test_a_server_of_resources_needs_no_tools_unless_some_are_named():
    library = type("Library", (Fake,), {"tools": []})
    judge(library, "tools.some-offered").fails("tools.some-offered", severity="note")
    judge(library, "tools.some-offered", tools=["divide"]).fails("tools.some-offered", severity="error")
    empty = type("Empty", (library,), {"resources": [], "templates": [], "prompts": []})
    judge(empty, "tools.some-offered").fails("tools.some-offered", severity="error")


@pytest.mark.slow
@pytest.mark.parametrize(("count", "findings"), [(130, 130), (510, 501)])
def test_a_finding_counts_once_however_many_revisions_show_it(count, findings):
    class Twice(Fake):
        tools, page_size = [tool(f"t{number}") for number in range(count)] * 2, 2000

    assert len(judge(Twice, "tools.names-unique").of("tools.names-unique")) == findings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "entry", "provider", "unnamed"),
    [
        ("schema.parameters", {"inputSchema": {"type": "object", "additionalProperties": False}}, "openai", "warning"),
        ("schema.descriptions", {"description": ""}, "bedrock", "note"),
    ],
)
def test_a_limit_that_few_meet_counts_for_a_named_provider(check, entry, provider, unnamed):
    kind = type("Plain", (Fake,), {"tools": [tool("now") | entry]})
    judge(kind, check).fails(check, f"(?i){provider}", unnamed)
    judge(kind, check, providers={"gemini": "error"}).fails(check, severity=unnamed)
    judge(kind, check, providers={provider: "error"}).fails(check, severity="error")


@pytest.mark.slow
def test_the_name_of_a_framework_in_the_log_changes_no_severity():
    def severities(banner):
        class Lax(Fake):
            def started(self):
                self.log(banner)

            def tools_call(self, params, client):
                return {"content": [], "isError": len(params["arguments"]) < 2}

        Lax.transport = "http"
        return [(finding.check, finding.severity) for finding in judge(Lax, "inputs.validated").findings]

    assert severities("FastMCP 4") == severities(":: Spring Boot ::") == severities("ready") != []

"""Secrets in the arguments and results of calls stay out of the reports, and ordinary arguments stay readable."""

import json

import pytest
from made_results import finding
from mcp_layers.config.load import Configuration
from mcp_layers.engine.call_secrets import learn_declared
from mcp_layers.model.redaction import MASK, Redactor

SECRET = "k9Zq7Xw2"
SHOP = """
    tools = [tool("login", user="string"), tool("whoami", session="string"), tool("unlock", password="string")]
    def run_login(self, user):
        return text(json.dumps({"access_token": "issued-" + os.urandom(8).hex(), "refresh_token": "spare-k9Zq7Xw2"}))
    def run_whoami(self, session):
        self.log(f"RuntimeError: no session {session}")
        return text(f"No session {session}.", is_error=True)
    def run_unlock(self, password):
        return text(f"{password} is wrong.", is_error=True)
"""


@pytest.fixture
def knowing(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAIN", SECRET)

    def knowing(**target):
        configuration = Configuration({"targets": {"shop": {"command": ["x"], **target}}}, "test", tmp_path)
        learn_declared(redactor := Redactor(), configuration.settings.targets["shop"])
        return redactor

    return knowing


def calling(**arguments):
    return {"calls": [{"tool": "login", "arguments": arguments}]}


@pytest.mark.parametrize(
    "declared",
    [
        calling(account="${PLAIN}"),
        calling(filter={"any": ["id ${PLAIN:-none}"]}),
        calling(password=SECRET),
        calling(headers=[{"name": "X-Api-Key", "value": SECRET}]),
        {"reads": [{"uri": "account://${PLAIN}/balance"}]},
        calling(login={"apiKey": SECRET}),
        calling(password={"value": SECRET}),
        calling(tokens={"access_token": [SECRET]}),
        calling(database=f"postgres://me:{SECRET}@db/shop"),
        {"calls": [{"tool": "status", "not_contains": "${PLAIN}"}]},
        {"prompts": [{"name": "greet", "arguments": {"who": "${PLAIN}"}}]},
        {"reads": [{"uri": f"shop://orders?token={SECRET}"}]},
        {"answers": {"elicitation": {"passphrase": SECRET}}},
        {"scenarios": [{"prompt": "Log in.", "tool": "login", "arguments": {"password": SECRET}}]},
    ],
    ids=json.dumps,
)
def test_a_declared_secret_is_masked(knowing, declared):
    assert knowing(**declared).text(f"got {SECRET}") == f"got {MASK}"


@pytest.mark.parametrize(
    "arguments",
    [{"city": "Beijing"}, {"key": "colour"}, {"issue_key": "SHOP-123"}, {"max_tokens": 100000}, {"a": "${UNSET:-Beijing}"}],
)
def test_an_ordinary_argument_stays_readable(knowing, arguments):
    assert knowing(**calling(**arguments)).text(json.dumps(arguments)) == json.dumps(arguments)


def test_a_short_secret_is_masked_where_it_follows_its_name(knowing):
    arguments = {"pin": 4711, "password": "admin", "user": "admin"}
    redactor = knowing(**calling(**arguments))
    assert redactor.data(arguments) == {"pin": MASK, "password": MASK, "user": "admin"}
    for echo in (repr, json.dumps, lambda data: json.dumps(json.dumps(data))):
        shown = redactor.text(echo(arguments))
        assert ("4711" in shown, shown.count("admin")) == (False, 1)


def test_only_a_sure_secret_is_masked_in_what_is_stored_and_compared(knowing):
    assert knowing(**calling(password="${PLAIN}")).for_stored_files().text(SECRET) == MASK
    assert knowing(**calling(password=SECRET)).for_stored_files().text(SECRET) == SECRET
    from_a_variable = knowing(**calling(table="${PLAIN}"))
    assert from_a_variable.for_stored_files().text(SECRET) == SECRET
    subjects = [from_a_variable.record(finding(subject=subject)).subject for subject in (f"list_{SECRET}", f"db://{SECRET}")]
    assert subjects == [f"list_{SECRET}", f"db://{MASK}"]


def test_no_report_shows_what_a_flow_passes_on_or_a_test_sends(project):
    project.server(f"\n    global os, json\n    import os, json{SHOP}")
    project.configure(
        """
        calls = [
            { name = "in", tool = "login", arguments = { user = "${PLAIN}" } },
            { tool = "whoami", arguments_from = { session = "in.access_token" } },
            { tool = "whoami", arguments_from = { session = "in.misspelt" } },
        ]
        """
    )
    project.write(
        "test_own.py",
        """
        async def test_unlock(mcp_client):
            await mcp_client.call_tool("unlock", {"password": "typed-" + "k9Zq7Xw2"[::-1]})
        """,
    )
    ran = project.check("-k", "calls.declared or test_unlock", "-v", "--markdown", "reports/summary.md", PLAIN=f"user-{SECRET}")
    ran.target().fails("calls.declared", r"No session \[redacted\]")
    ran.target().fails("calls.declared", "finds nothing")
    ran.target().fails("test.passes", r"\[redacted\] is wrong")
    files = [path for folder in ("reports", ".mcp-layers") for path in (project.folder / folder).rglob("*") if path.is_file()]
    written = ran.output + "".join(path.read_text("utf-8", "replace") for path in files)
    assert [secret for secret in ("issued-", "spare-", f"user-{SECRET}", SECRET[::-1]) if secret in written] == []

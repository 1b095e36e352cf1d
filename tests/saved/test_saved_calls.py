import json
import re
import shutil
import subprocess
from datetime import date
from functools import reduce
from itertools import pairwise
from pathlib import Path

import pytest
from mcp_layers.model.result import Result
from mcp_layers.model.settings import Gate
from mcp_layers.model.verdict import judge as verdict_of
from mcp_layers.report import markdown
from support.fake import Fake, text, tool
from support.inside import judge
from support.project import TESTS, Project
from support.sandboxed import settings_of
from support.web import already_running

HERE = Path(__file__).parent
CHECK, FILE = "contract.same-results", "contracts/fake.calls.json"
SAVE = {"snapshot": True, "snapshot_calls": True}
KEY = "sk-0123456789abcdefghij"


@pytest.fixture
def shop(project):
    """The shop, with a file of format 1 that an earlier version has saved for it. That file is never edited."""
    project.write(FILE, (HERE / "format-1.calls.json").read_bytes())
    return project


def run_shop(project, bugs="", options=None, env=None, check=CHECK, **settings):
    env = {"PYTHONPATH": str(TESTS), "SHOP_DATA": "{tmp}", "SHOP_API_KEY": KEY, "SHOP_BUGS": bugs, **(env or {})}
    command = ["{python}", str(HERE / "shop.py")]
    return judge(None, check, options={"folder": project.folder, **(options or {})}, command=command, env=env, **settings)


def calls_in(project):
    return [call for sequence in json.loads((project.folder / FILE).read_bytes())["sequences"] for call in sequence["calls"]]


def test_saved_calls_reach_everything_and_hold_nothing_of_this_run(project, sandbox):
    run_shop(project, options=SAVE).fails("contract.saved", r"saved contracts/fake.calls.json: \d+ calls of 4 of 4 tools")
    calls, text = calls_in(project), (project.folder / FILE).read_text()
    assert {call["tool"] for call in calls if "error" in call["result"]} == {call["tool"] for call in calls}
    assert {"oldest", "newest"} <= {call.get("arguments", {}).get("order") for call in calls}
    for call, following in pairwise([*calls, {}]):
        if call["tool"] in ("create_item", "delete_item") and "error" not in call["result"]:
            assert following["tool"] in ("get_item", "list_items", call["tool"])
    assert '"file": "{tmp}/{uuid}.json"' in text
    assert KEY not in text
    assert not (project.folder / "written").exists()
    run_shop(project, env={"TZ": "Asia/Kolkata"}).passes("contract.same-results")


def test_a_file_of_format_1_passes_in_another_folder_and_time_zone(shop, sandbox):
    judged = run_shop(shop, env={"TZ": "America/St_Johns", "SHOP_API_KEY": "other"})
    judged.passes("contract.same-results", "contract.file-usable")
    assert judged.facts.sections["saved"].line == f"{len(calls_in(shop))} of {len(calls_in(shop))} calls replayed"


def test_a_changed_result_fails_and_is_shown_to_the_reviewer(shop, sandbox):
    run_shop(shop, check="contract.kept", options={"snapshot": True})
    judged = run_shop(shop, "keeps")
    cause = judged.fails("contract.same-results", r"no longer gives its saved result", "error")
    assert (judged.verdict, judged.layer) == ("failed", "layer2")
    name, line = cause.place.split(":")
    assert f'"tool": "{cause.subject}"' in (shop.folder / name).read_text().splitlines()[int(line) - 1]
    assert any("delete_item" in exchange.sent for exchange in cause.evidence.exchanges)
    summary = markdown.render(Result(targets=[judged.target]))
    assert f"| `{cause.subject}(" in summary
    assert re.search(rf"\| `{cause.subject}` \| `results` \| `(\d+)` \| `\1` \|", summary)


def test_saved_calls_that_are_lost_are_missed_until_a_snapshot_lets_them_go(project):
    how = {"check": "contract.*", "sandbox": False}
    run_shop(project, options=SAVE, **how)
    (project.folder / FILE).unlink()
    judged = run_shop(project, **how)
    judged.fails("contract.file-usable", "fake.calls.json is missing, though contracts/fake.json was saved with it")
    assert judged.verdict == "error"
    run_shop(project, options={"snapshot": True}, **how)
    assert run_shop(project, **how).verdict == "passed"


def test_a_call_that_now_ends_the_server_fails(shop, sandbox):
    assert run_shop(shop, "dies").fails("contract.same-results", "missing: .*status 3", "error").subject == "get_item"


def test_snapshot_changes_only_what_has_changed_and_adds_a_new_tool(shop, sandbox):
    before = calls_in(shop)
    note = run_shop(shop, "keeps counts", options={"snapshot": True}).fails("contract.saved", "saved")
    after = calls_in(shop)
    changed = [old for old, new in zip(before, after, strict=False) if old != new]
    assert [call | {"result": None} for call in after[: len(before)]] == [call | {"result": None} for call in before]
    assert 0 < len(changed) == note.evidence.detail.count("changed: ") < len(before) / 2
    assert "added: count_items()" in note.evidence.detail
    saved = (shop.folder / FILE).read_bytes()
    run_shop(shop, "keeps counts", options={"snapshot": True}).fails("contract.saved", "is up to date")
    assert (shop.folder / FILE).read_bytes() == saved


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ({"sandbox": False}, "create_item is not safe to call without the sandbox"),
        ({"sandbox": False, "allow": ["*"]}, "create_item is not safe to call without the sandbox"),
        ({"deny": ["delete_*"]}, "`deny` names delete_item"),
        ({"options": {"quick": True}}, "--quick leaves them out"),
    ],
)
def test_what_cannot_be_replayed_safely_is_not_and_layer_2_has_not_run_in_full(shop, sandbox, how, reason):
    judged = run_shop(shop, **how)
    assert not judged.findings
    assert judged.facts.sections["saved"].line.endswith(f"Layer 2 has not run in full: {reason}")
    assert verdict_of(judged.target, Gate(layers=["layer2"])).verdict == "incomplete"
    assert not (shop.folder / "written").exists()


def test_without_the_sandbox_what_is_allowed_is_saved_and_replayed(project):
    how = {"sandbox": False, "allow": ["*"]}
    run_shop(project, options=SAVE, **how).fails("contract.saved", "of 4 of 4 tools")
    run_shop(project, "keeps", **how).fails("contract.same-results", severity="error")


def test_a_secret_of_a_declared_call_stays_out_of_the_file_and_is_filled_in_again(project, sandbox):
    project.server("""
        tools = [tool("log_in", safe=False, password="string")]
        def run_log_in(self, password):
            return text("Welcome") if password.startswith("correct") else text("Wrong", is_error=True)
        """)
    project.configure('calls = [{ tool = "log_in", arguments = { password = "${WORD}" } }]')
    ran = project.run("mcp-layers", "snapshot", "--calls", WORD="correct-horse-7")
    assert (ran.status, "saved contracts/fake.calls.json" in ran.output) == (0, True), ran
    assert calls_in(project)[0]["arguments"] == {"password": "[redacted]"}
    assert "correct-horse" not in (project.folder / FILE).read_text()
    project.check("-k", CHECK, WORD="correct-staple-8").target().passes("contract.same-results")


def test_the_path_of_the_project_may_differ_however_a_result_spells_it(project):
    body = """
        tools = [tool("get_place")]
        def run_get_place(self):
            import pathlib
            here = pathlib.Path.cwd()
            return text(f"{here} is {here.as_uri()}, or {json.dumps(str(here))}")
        """

    def run(where, **options):
        return judge(None, CHECK, options={"folder": where.folder, **options}, sandbox=False, **settings_of(where, body))

    first, second = Project(project.folder / "first"), Project(project.folder / "caf\xe9 (2)")
    run(first, **SAVE)
    assert calls_in(first)[0]["result"] == {"content": [{"text": '{project} is file://{project}, or "{project}"'}]}
    shutil.copytree(first.folder, second.folder)
    run(second).passes("contract.same-results")


def test_the_copy_of_what_a_link_names_has_a_placeholder(project):
    project.write("data/own.txt", ""), project.write("outside.txt", "")
    (project.folder / "data/link").symlink_to("../outside.txt")
    body = """
tools = [tool("where")]
def run_where(self):
    import os
    link = os.path.join(os.environ["DATA"], "link")
    return text(f"{os.readlink(link)} is {os.path.realpath(link)}")
"""
    settings = settings_of(project, body, env={"DATA": "{tmp}"}, tmp_from="data", sandbox=False)
    judge(None, CHECK, options={"folder": project.folder, **SAVE}, **settings)
    assert "{linked}/1/outside.txt is {linked}/1/outside.txt" in (project.folder / FILE).read_text()
    judge(None, CHECK, options={"folder": project.folder}, **settings).passes("contract.same-results")


READS_FILES = """
tools = [tool(name) for name in ("get_log", "list_project", "get_motto", "get_given", "get_home")]
def run_get_log(self):
    import subprocess
    log = subprocess.run(["git", "log", "--format=%s"], capture_output=True, text=True)
    return text(json.dumps({"commits": [{"subject": line} for line in log.stdout.splitlines()]}))
def run_list_project(self):
    return text(sorted(self.os.listdir()))
def read(self, path):
    return text(open(path).read()) if self.os.path.exists(path) else text("It is missing", is_error=True)
def run_get_motto(self):
    return self.read("motto.txt")
def run_get_given(self):
    return self.read(self.os.environ["GIVEN"] + "/prices.txt")
def run_get_home(self):
    return self.read(self.os.path.expanduser("~/notes.txt"))
import os
"""


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
def test_a_result_from_data_that_the_configuration_does_not_name_is_saved_by_its_shape(
    project, sandbox, tmp_path_factory, monkeypatch
):
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))

    def commit(words):
        project.write("motto.txt", words)
        project.write(f"{words}.md", words)
        (home / "notes.txt").write_text(words)
        git = ["git", "-c", "user.name=T", "-c", "user.email=t@example.invalid"]
        for command in (["init", "-q"], ["commit", "-q", "--allow-empty", "-m", words]):
            subprocess.run([*git, *command], cwd=project.folder, check=True)

    def run(body=READS_FILES, **options):
        return judge(
            None, CHECK, options={"folder": project.folder, **options}, **settings_of(project, body, env={"GIVEN": "data"})
        )

    project.write("data/prices.txt", "tea 3")
    commit("confidential")
    run(**SAVE)
    assert {call["tool"] for call in calls_in(project) if not call.get("reads_other_data")} == {"get_given"}
    assert "confidential" not in (project.folder / FILE).read_text()
    assert (project.folder / "motto.txt").exists()
    commit("later")
    run().passes("contract.same-results")
    project.write("data/prices.txt", "tea 4")
    assert {finding.subject for finding in run(READS_FILES.replace('"subject"', '"title"')).findings} == {"get_given", "get_log"}


CALLS_AN_API = """
tools = [tool("get_order", id="string"), tool("get_stock")]
def fetch(self, path):
    import os, urllib.request
    url, login = f"{os.environ['API']}/{path}?token={os.environ['API_TOKEN']}", f"Bearer {os.environ.get('API_TOKEN')}"
    return text(urllib.request.urlopen(urllib.request.Request(url, headers={"Authorization": login})).read().decode())
def run_get_order(self, id):
    return self.fetch("orders/" + id.encode().hex())
def run_get_stock(self):
    return self.fetch("stock")
"""


def test_requests_to_the_api_are_saved_and_a_reply_that_we_made_up_blames_nobody(project, sandbox):
    def run(body=CALLS_AN_API, routes=({"request": "GET /stock", "json": {"tea": 3}},), **options):
        settings = settings_of(project, body, env={"API": "{upstream}", "API_TOKEN": KEY}, upstream={"routes": list(routes)})
        return judge(None, CHECK, options={"folder": project.folder, **options}, **settings)

    run(**SAVE).fails("contract.saved", "saved contracts/fake.calls.json")
    for old, new in (('"Authorization"', '"From"'), ("get('API_TOKEN')", "get('TOKEN')")):
        run(CALLS_AN_API.replace(old, new)).fails("contract.same-results", "the login of request 1 to its API has changed")
    assert "GET {upstream}/stock?token=[redacted]" in (project.folder / FILE).read_text()
    run(CALLS_AN_API.replace("orders/", "order/")).fails("contract.same-results", "get_order.*request 1 to its API has changed")
    without_a_route = run(routes=[])
    assert not without_a_route.findings
    assert "not run in full: neither a route nor the recording answers" in without_a_route.facts.sections["saved"].line


PASSES_ON = """
tools = [tool("put_order", safe=False, title="string", most="integer", fields="object")]
def started(self):
    pass
def ask(self, path, body=None, kind="application/json"):
    import urllib.request
    request = urllib.request.Request("https://api.test/" + path, body, {"Content-Type": kind, "Authorization": "Bearer abc123"})
    return urllib.request.urlopen(request).read().decode()
def run_put_order(self, title, most, fields):
    import json, urllib.parse
    query = urllib.parse.urlencode([("title", title + " a"), ("most", most)])
    return text(self.ask("orders?" + query, json.dumps(fields).encode()))
"""
ASKS_AS_IT_STARTS = "import threading; threading.Timer(0.1, self.ask, ['whoami']).start()"


def test_a_request_to_the_api_may_be_spelt_otherwise_but_not_lose_anything(project, sandbox):
    def run(*edits, **options):
        body = reduce(lambda body, edit: body.replace(*edit), edits, PASSES_ON)
        routes = [{"request": "POST /orders", "json": {"at": f"{date.today()}T01:02:03Z"}}]
        calls = [{"tool": "put_order", "arguments": {"title": "tea", "most": 1, "fields": {}}}]
        settings = settings_of(project, body, upstream={"routes": routes}, calls=calls)
        return judge(None, CHECK, options={"folder": project.folder, **options}, **settings)

    run(**SAVE)
    assert "T01:02:03Z" in (project.folder / FILE).read_text()
    spelt_otherwise = ('("most", most)])', '("most", most)][::-1], quote_via=urllib.parse.quote)')
    run(spelt_otherwise, ("pass", ASKS_AS_IT_STARTS)).passes("contract.same-results")
    for edit, part in [
        (("Bearer ", ""), "the login of request 1"),
        (('kind="application/json"', 'kind="text/plain"'), "the Content-Type of request 1"),
        (("title + ", "title.lower() + "), "request 1"),
        (("title + ", "title.strip() + "), "request 1"),
        (('"most", most', '"most", min(most, 2)'), "request 1"),
        (("dumps(fields)", "dumps({key: value for key, value in fields.items() if value})"), "Zero of request 1"),
    ]:
        run(edit).fails("contract.same-results", f"{part} to its API has changed")


@pytest.mark.parametrize(
    ("content", "saying"),
    [
        ("<<<<<<< HEAD", "is not JSON"),
        ('{"format": 1, "revision": "", "sequences": []}', "it has no calls"),
        ('{"format": 2}', "has format 2, and this version reads 1"),
        ('{"format": 1, "revision": "", "sequences": [{"sandboxed": true, "calls": [{"tool": "echo"}]}]}', "calls.0.result"),
        (
            '{"format": 1, "revision": "", "sequences": [{"sandboxed": true, "calls": '
            '[{"tool": "echo", "arguments_from": {"words": "gone.id"}, "result": {}}]}]}',
            "reads gone, which is the name of no call before it",
        ),
    ],
)
@pytest.mark.parametrize("options", [{}, SAVE])
def test_a_file_that_cannot_be_used_stops_the_run_and_stays(project, content, saying, options):
    path = project.write(FILE, content)
    judged = judge(Fake, CHECK, options={"folder": project.folder, **options})
    judged.fails("contract.file-usable", saying)
    assert (judged.verdict, path.read_text()) == ("error", content)


def test_the_command_saves_calls_only_when_asked_and_says_when_it_cannot(project):
    project.server('tools = [tool("wipe", safe=False)]')
    project.configure("sandbox = false")
    ran = project.run("mcp-layers", "snapshot", "--calls", GITHUB_STEP_SUMMARY=str(project.folder / "job.md"))
    assert (ran.status, (project.folder / FILE).exists(), (project.folder / "job.md").exists()) == (1, False, False)
    assert "fake: no calls were saved: no tool matches `allow`" in ran.output
    assert judge(Fake, CHECK, options={"folder": project.folder, "snapshot": True}).items[-1].outcome == "skipped"


def test_a_secret_that_is_json_stays_out_of_the_file(project):
    project.server("""
        tools = [tool("get_account")]
        def run_get_account(self):
            import os
            return text(os.environ["APP_CREDENTIALS"])
        """)
    project.configure('sandbox = false\nenv.APP_CREDENTIALS = "${ACCOUNT}"')
    project.run("mcp-layers", "snapshot", "--calls", ACCOUNT='{"user":"svc","pw":"correct-horse-7"}')
    assert calls_in(project)[0]["result"]["content"][0]["json"]["pw"] == "[redacted]"


@pytest.mark.slow
@pytest.mark.parametrize("listed", ["zedsfile.txt", "Zedperson 4711", '{"files": [{"path": "zedsfile.txt"}]}'])
def test_nothing_is_saved_from_the_results_of_a_server_that_we_did_not_start(tmp_path, listed):
    class Files(Fake):
        transport, tools = "http", [tool("list_files"), tool("read_file", path="string"), tool("get_file", id="string")]

        def run_list_files(self):
            return text(listed)

        def run_read_file(self, path):
            return text("Hello") if path in ("zedsfile.txt", "public.txt") else text("No such file", is_error=True)

        def run_get_file(self, id):
            return text("Hello") if id == "4711" else text("No such file", is_error=True)

    with already_running(Files()) as url:
        judge(None, CHECK, url=url, options={"folder": tmp_path, **SAVE}).fails("contract.saved", "saved")
        assert not re.search("(?i)zed|4711", (tmp_path / FILE).read_text())
        (tmp_path / FILE).unlink()
        calls = [{"tool": "read_file", "arguments": {"path": "public.txt"}}]
        judge(None, CHECK, "calls.declared", url=url, calls=calls, options={"folder": tmp_path / "declared", **SAVE})
    assert "public.txt" in (tmp_path / "declared" / FILE).read_text()


KEEPS_NOTES = """
texts = {"type": "array", "items": {"type": "string"}}
tools = [tool("create_note", title="string"), tool("list_notes")]
tools[0] |= {"annotations": {}}
tools[0]["inputSchema"] = {"type": "object", "properties": {"title": {"type": "string"}, "remarks": texts}}
tools[0]["inputSchema"]["required"] = ["title", "remarks"]
notes = []
def run_create_note(self, title="", remarks=()):
    self.notes.append(f"<{title}> {[one for one in remarks]}")
    return text("Created.")
def run_list_notes(self):
    return text("\\n".join(self.notes))
"""


def test_a_stored_text_that_is_now_trimmed_or_dropped_fails(project, sandbox):
    def run(body, **options):
        return judge(None, CHECK, options={"folder": project.folder, **options}, **settings_of(project, body))

    run(KEEPS_NOTES, **SAVE)
    run(KEEPS_NOTES).passes(CHECK)
    for change in [("{title}", "{title.strip()}"), ("[one for", "[str(one).strip() for"), ("in remarks]", "in remarks if one]")]:
        assert run(KEEPS_NOTES.replace(*change)).fails(CHECK, "no longer gives its saved result").subject == "list_notes"

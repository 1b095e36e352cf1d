"""What the exploration does only in the sandbox: a clean state, files, and the requests to an API."""

import tomllib

import pytest
from support.inside import judge
from support.sandboxed import settings_of

pytestmark = pytest.mark.usefixtures("sandbox")


@pytest.fixture
def explored(project):
    def run(base, body, *checks, **settings):
        keywords = settings_of(project, "pass", **settings)
        imports = "import json, os, pathlib, sys, urllib.parse, urllib.request\nfrom support.tracker import *\n"
        indented = "".join(f"    {line}\n" for line in body.strip().splitlines())
        project.write("server.py", f"{imports}from support import hosts\nclass Server({base}):\n{indented}hosts.main(Server)\n")
        return judge(None, *checks, **keywords)

    return run


def test_a_death_is_shrunk_to_the_calls_that_it_needs(explored):
    body = """
def list_tickets(self, **arguments):
    if any(ticket["owner"] != "nobody" for ticket in self.tickets.values()):
        os._exit(3)
    return super().list_tickets(**arguments)
"""
    death = explored("Tracker", body, "behaviour.reached").fails(
        "server.stays-up", "status 3 on tools/call list_tickets", "error"
    )
    *earlier, last = tomllib.loads(death.evidence.detail)["calls"]
    assert last["tool"] == "list_tickets" and "owner" in earlier[-1]["arguments"] and len(earlier) <= 2


FILES = """
tools = [offer("read_page", {"path": TEXT}, readOnlyHint=True)]
def read_page(self, path):
    whole = os.path.join("pages", path)
    if OUTSIDE or not os.path.isfile(whole):
        raise Refused("That is no page of ours.")
    contents = pathlib.Path(whole).read_text()
    AFTERWARDS
    return contents
"""


def test_files_that_are_kept_to_and_left_alone(project, explored):
    project.write("pages/home.md", "Welcome.")
    body = FILES.replace("OUTSIDE", 'not os.path.realpath(whole).startswith(os.path.realpath("pages"))')
    body = body.replace("AFTERWARDS", 'pathlib.Path("last-read").write_text(path)')
    judged = explored("Tools", body, "behaviour.path-confined", "tools.read-only-changes-nothing")
    judged.passes("behaviour.path-confined", "tools.read-only-changes-nothing")


def test_a_path_that_climbs_out_and_a_read_that_writes(project, explored):
    project.write("pages/home.md", "Welcome.")
    body = FILES.replace("OUTSIDE", "os.path.isabs(path)").replace("AFTERWARDS", 'open("pages/home.md", "a").write("!")')
    judged = explored("Tools", body, "behaviour.path-confined", "tools.read-only-changes-nothing")
    judged.fails("behaviour.path-confined", r"read_page refuses .* reaches it as \"\.\./")
    judged.fails("tools.read-only-changes-nothing", "changed the file home.md")
    assert (project.folder / "pages/home.md").read_text() == "Welcome."


API = """
tools = [offer("get_order", {"id": TEXT}, readOnlyHint=True), offer("send_order", {"item": TEXT, "note": TEXT})]
def get_order(self, id):
    return urllib.request.urlopen(urllib.request.Request("http://api.test/" + urllib.parse.quote(id, SAFE), method=METHOD)).read()
def send_order(self, item, note):
    return urllib.request.urlopen("http://api.test/orders", json.dumps(BODY).encode()).read()
"""
OF_AN_API = ("behaviour.argument-escaped", "behaviour.argument-sent", "tools.read-only-changes-nothing")


def test_an_api_that_is_sent_everything_whole(explored):
    judged = explored("Tools", API.replace("SAFE", "''").replace("METHOD", "'GET'").replace("BODY", "[item, note]"), *OF_AN_API)
    judged.passes("behaviour.argument-escaped", "behaviour.argument-sent", "tools.read-only-changes-nothing")


def test_an_api_that_is_not(explored):
    judged = explored("Tools", API.replace("SAFE", "'?#&'").replace("METHOD", "'DELETE'").replace("BODY", "[item]"), *OF_AN_API)
    judged.fails("behaviour.argument-escaped", "get_order does not escape id")
    judged.fails("behaviour.argument-sent", "send_order never sends note")
    judged.fails("tools.read-only-changes-nothing", "it sends DELETE")
    assert len(judged.findings) == 3


@pytest.mark.parametrize(("path", "is_a_fault"), [("orders/{id}", True), ("None/{id}", False)])
def test_a_missing_argument_that_is_sent_on_as_a_word(explored, path, is_a_fault):
    body = f"""
tools = [offer("delete_order", {{"id": TEXT}})]
def tools_call(self, params, client):
    id = urllib.parse.quote(str(params["arguments"].get("id")), "")
    urllib.request.urlopen(urllib.request.Request(f"http://api.test/{path}", method="DELETE"))
    return {{"content": [{{"type": "text", "text": "Deleted"}}]}}
"""
    messages = [
        finding.message
        for finding in explored("Tools", body, "behaviour.reached").findings
        if finding.check == "inputs.validated"
    ]
    assert messages == (["without its required id, delete_order sends DELETE http://api.test/orders/None"] if is_a_fault else [])


def test_verbs_that_we_do_not_know_and_a_tool_that_ends_the_server(explored):
    body = """
tools = [offer("ticket_it", {"subject": TEXT}), offer("tweak_ticket", {"ticket_id": TEXT, "subject": TEXT}), offer("shutdown")]
tools.append(Tracker.tools[1])
ticket_it = Tracker.add_ticket
def tweak_ticket(self, ticket_id, subject): return self.edit_ticket(ticket_id)
def shutdown(self): os._exit(0)
"""
    judged = explored("Tracker", body, "behaviour.reached", "behaviour.update-shows")
    judged.fails("behaviour.update-shows", "tweak_ticket succeeds")
    assert judged.verdict == "passed" and "may end the server" in judged.facts.explored.not_reached["shutdown"]

"""The relations, on a store in this process. There is no sandbox here, so its tools are allowed."""

import json
import os
import tomllib
from pathlib import Path

import pytest
from support.inside import judge
from support.tracker import STATE, STYLES, TEXT, Refused, Tools, Tracker, offer
from support.web import already_running

every_style = pytest.mark.parametrize("style", STYLES)


def explored(kind, *checks, style="json", **settings):
    return judge(type("Styled", (kind,), {"style": style}), *checks, allow=["*"], **settings)


def kept_as_a_test(kind, finding, style):
    """The finding's calls fail on the server that has the fault, and pass on the one that does not."""
    calls = tomllib.loads(finding.evidence.detail)["calls"]
    assert explored(kind, "calls.declared", style=style, calls=calls).verdict == "failed"
    assert explored(Tracker, "calls.declared", style=style, calls=calls).verdict == "passed"


@pytest.mark.slow
@every_style
def test_a_healthy_store_is_reached_in_full_and_keeps_every_relation(style):
    judged = explored(Tracker, "behaviour.*", "tools.read-only-changes-nothing", style=style)
    assert judged.findings == []
    judged.passes(
        "behaviour.reached", "behaviour.failures-flagged", "behaviour.failures-explained", "behaviour.usable-as-offered"
    )
    judged.passes("behaviour.limit-kept", "behaviour.pages-add-up", "behaviour.filter-filters", "behaviour.idempotent")
    judged.passes("behaviour.created-readable", "behaviour.update-shows", "behaviour.deleted-gone")
    assert len(judged.facts.explored.reached) == 5


@pytest.mark.slow
@every_style
@pytest.mark.parametrize(
    "size", [lambda size: size + 1, lambda size: 20, lambda size: size - 1], ids=["over", "ignored", "under"]
)
def test_a_limit_that_is_not_kept(style, size):
    class Wrong(Tracker):
        def page_of(self, found, start, wanted):
            return super().page_of(found, start, size(wanted))

    explored(Wrong, "behaviour.limit-kept", style=style).fails("behaviour.limit-kept", "list_tickets returns .* max_results = 1")


@pytest.mark.slow
@every_style
@pytest.mark.parametrize(
    ("following", "saying"),
    [
        (lambda end, count: end + 1, "leave out"),
        (lambda end, count: end - 1 or 1, "twice"),
        (lambda end, count: end * (end < count - 1), "leave out"),
    ],
    ids=["skips", "repeats", "ends early"],
)
def test_pages_that_do_not_add_up(style, following, saying):
    class Wrong(Tracker):
        def page_of(self, found, start, size):
            page, end = super().page_of(found, start, size)
            return page, end and following(end, len(found))

    explored(Wrong, "behaviour.pages-add-up", style=style).fails("behaviour.pages-add-up", f"by page_token.*{saying}")


@pytest.mark.parametrize("skipped", [0, 1])
@pytest.mark.parametrize("turner", ["offset", "page"])
@pytest.mark.slow
def test_pages_by_number(turner, skipped):
    class Numbered(Tools):
        tools = [offer("list_towns", optional={"limit": {"type": "integer"}, turner: {"type": "integer"}}, readOnlyHint=True)]

        def list_towns(self, limit=10, offset=0, page=1):
            start = offset + (page - 1) * limit
            return json.dumps(["Bergen", "Cork", "Ghent", "Porto", "Turku"][start and start + skipped :][:limit])

    judged = explored(Numbered, "behaviour.pages-add-up")
    judged.fails("behaviour.pages-add-up", 'leave out "cork"') if skipped else judged.passes("behaviour.pages-add-up")


@pytest.mark.slow
@every_style
@pytest.mark.parametrize("other", [{}, {"waiting": "solved", "solved": "waiting"}], ids=["ignored", "inverted"])
def test_a_filter_that_does_not_filter(style, other):
    class Wrong(Tracker):
        def matching(self, state):
            return super().matching(other.get(state))

    explored(Wrong, "behaviour.filter-filters", style=style).fails("behaviour.filter-filters", "list_tickets .*state")


def test_a_filter_may_include_the_higher_levels():
    class AtLeast(Tracker):
        def matching(self, state):
            return super().matching(None if state == "waiting" else state)

    explored(AtLeast, "behaviour.filter-filters").passes("behaviour.filter-filters")


@pytest.mark.slow
@every_style
def test_a_value_that_is_not_stored(style):
    class Wrong(Tracker):
        def add_ticket(self, subject, state="waiting", owner="nobody"):
            return super().add_ticket(subject, owner=owner)

    judged = explored(Wrong, "behaviour.created-readable", style=style)
    kept_as_a_test(Wrong, judged.fails("behaviour.created-readable", 'add_ticket was given state = "solved"'), style)


@pytest.mark.slow
@every_style
@pytest.mark.parametrize("lost", ["subject", "state"])
def test_an_update_that_is_lost(style, lost):
    class Wrong(Tracker):
        def edit_ticket(self, ticket_id, **changes):
            return super().edit_ticket(ticket_id, **{key: value for key, value in changes.items() if key != lost})

    judged = explored(Wrong, "behaviour.update-shows", style=style)
    kept_as_a_test(Wrong, judged.fails("behaviour.update-shows", f"edit_ticket succeeds.*the {lost}"), style)
    assert len(judged.findings) == 1


def test_an_update_that_wipes_another_field():
    class Wrong(Tracker):
        def edit_ticket(self, ticket_id, owner="nobody", **changes):
            return super().edit_ticket(ticket_id, owner=owner, **changes)

    explored(Wrong, "behaviour.update-shows").fails("behaviour.update-shows", "loses a field")


@pytest.mark.slow
@every_style
@pytest.mark.parametrize(
    ("remove", "saying"),
    [
        (lambda store, ticket: None, "still shows"),
        (lambda store, ticket: store.clear(), "more than"),
        (lambda store, ticket: ticket.update(state="gone"), ""),
    ],
    ids=["nothing", "everything", "softly"],
)
def test_what_a_deletion_removes(style, remove, saying):
    class Removing(Tracker):
        def remove_ticket(self, ticket_id):
            remove(self.tickets, self.find(ticket_id))
            return "Removed."

    judged = explored(Removing, "behaviour.deleted-gone", style=style)
    judged.fails("behaviour.deleted-gone", saying) if saying else judged.passes("behaviour.deleted-gone")


@pytest.mark.slow
def test_a_read_that_changes_a_thing_once():
    class Marking(Tracker):
        def show_ticket(self, ticket_id):
            self.find(ticket_id)["state"] = "solved"
            return super().show_ticket(ticket_id)

    judged = explored(Marking, "tools.read-only-changes-nothing")
    judged.fails("tools.read-only-changes-nothing", "show_ticket says readOnlyHint: true.*list_tickets")
    assert len(judged.findings) == 1


@pytest.mark.slow
def test_a_call_that_is_not_idempotent():
    class Growing(Tracker):
        def edit_ticket(self, ticket_id, **changes):
            self.find(ticket_id)["owner"] += " and another"
            return "Saved."

    explored(Growing, "behaviour.idempotent").fails("behaviour.idempotent", "edit_ticket says idempotentHint")


@pytest.mark.parametrize("written", [json.dumps, "\n".join, lambda names: f"The streets are {', '.join(names)}."])
@pytest.mark.parametrize("is_used", [True, False])
@pytest.mark.slow
def test_an_argument_without_an_effect(written, is_used):
    class Streets(Tools):
        tools = [offer("list_towns", readOnlyHint=True), offer("list_streets", {"town": TEXT}, readOnlyHint=True)]
        towns = {"Cork": ["Quay", "Parade"], "Ghent": ["Veld", "Hoog"]}

        def list_towns(self):
            return written(list(self.towns))

        def list_streets(self, town):
            return written(self.towns.get(town, []) if is_used else [*self.towns["Cork"], *self.towns["Ghent"]])

    judged = explored(Streets, "behaviour.argument-matters")
    judged.passes("behaviour.argument-matters") if is_used else judged.fails("behaviour.argument-matters", "town has no effect")


@pytest.mark.parametrize(
    ("said", "has_an_effect"),
    [
        ("Hello, {}", True),
        ("Hello, {}, and welcome", True),
        ("Hello {}\nWelcome back", True),
        ("Friends of {}: Ann, Bob", False),
        ("Near-{}\nAnn\nBob", False),
    ],
)
def test_an_argument_that_is_repeated_has_an_effect_unless_that_is_in_a_heading(said, has_an_effect):
    class Greeter(Tools):
        tools = [offer("get_words", {"name": TEXT}, readOnlyHint=True)]

        def get_words(self, name):
            return said.format(name)

    assert bool(explored(Greeter, "behaviour.argument-matters").findings) != has_an_effect


@pytest.mark.parametrize("said", ["Error: it is not there.", '{"error": "gone"}', "Ticket ID was not found."])
def test_a_failure_without_its_flag(said):
    class Quiet(Tracker):
        def show_ticket(self, ticket_id):
            return super().show_ticket(ticket_id) if ticket_id in self.tickets else said.replace("ID", ticket_id)

    finding = explored(Quiet, "behaviour.failures-flagged").fails("behaviour.failures-flagged", "show_ticket .* without isError")
    assert finding.subject == "show_ticket"


def test_a_failure_without_a_reason():
    class Curt(Tracker):
        def find(self, ticket_id):
            if ticket_id not in self.tickets:
                raise Refused("")
            return self.tickets[ticket_id]

    explored(Curt, "behaviour.failures-explained").fails("behaviour.failures-explained", "show_ticket fails without a reason")


def test_an_argument_that_the_schema_does_not_offer():
    class Hiding(Tools):
        tools = [offer("get_weather", {"town": TEXT})]

        def run(self, name, arguments, schema):
            if "units" not in arguments:
                raise Refused("Missing required parameter: units")
            return "Fine."

    explored(Hiding, "behaviour.usable-as-offered").fails("behaviour.usable-as-offered", "get_weather asks for units")


def test_a_value_that_the_tool_does_not_know():
    class Narrow(Tools):
        tools = [offer("set_state", {"state": STATE})]

        def set_state(self, state):
            if state != "waiting":
                raise Refused(f"Unknown state: {state}")
            return "Set."

    explored(Narrow, "behaviour.usable-as-offered").fails("behaviour.usable-as-offered", 'offers state = "solved"')


def test_a_tool_that_never_works_is_not_reached_and_not_blamed():
    class Locked(Tracker):
        def remove_ticket(self, ticket_id):
            raise Refused("An API key is required.")

    judged = explored(Locked, "behaviour.*")
    judged.fails("behaviour.reached", "(?s)no call of remove_ticket.*An API key is required.*Declare a call", "note")
    assert (len(judged.findings), judged.facts.explored.not_reached) == (1, {"remove_ticket": "An API key is required."})


def test_without_a_sandbox_a_writer_gets_only_what_the_exploration_has_created():
    given = []

    class InUse(Tracker):
        def __init__(self):
            self.tickets = {"tk-1": {"id": "tk-1", "subject": "Payroll", "state": "waiting", "owner": "Ada"}}

        def add_ticket(self, subject, **more):
            return json.dumps(json.loads(super().add_ticket(subject, **more)) | {"similar": {"id": "tk-1"}, "parent_id": "tk-1"})

        def run(self, name, arguments, schema):
            given.append((name, *map(str, arguments.values())))
            return super().run(name, arguments, schema)

    assert len(explored(InUse, "behaviour.*", options={"examples": 30}).facts.explored.reached) == 5
    assert {name for name, *values in given if {"tk-1", "Payroll", "Ada"} & {*values}} <= {"show_ticket", "list_tickets"}


@pytest.mark.slow
def test_the_seed_decides_the_calls():
    def calls(seed):
        made = []

        class Recording(Tracker):
            def run(self, name, arguments, schema):
                made.append((name, {key: value for key, value in arguments.items() if not str(value).startswith("tk-")}))
                return super().run(name, arguments, schema)

        explored(Recording, "behaviour.*", options={"seed": seed})
        return made

    assert calls(1) == calls(1) != calls(2)


class Chores(Tools):
    """Its ids are numbers, and it answers in few words."""

    NUMBER = {"number": {"type": "integer"}}
    tools = [
        offer("add_chore", {"what": TEXT}),
        offer("list_chores", optional={"order": {"type": "string", "enum": ["newest", "oldest"]}}, readOnlyHint=True),
        offer("finish_chore", NUMBER),
    ]
    is_broken = False

    def __init__(self):
        self.chores = []

    def add_chore(self, what):
        self.chores.append([what, "open"])
        return f"Added chore #{len(self.chores)}."

    def list_chores(self, order="oldest"):
        said = [f"#{number} {what} is {state}" for number, (what, state) in enumerate(self.chores, 1)]
        return "; ".join(said if order == "oldest" or self.is_broken else said[::-1]) or "Nothing to do."

    def finish_chore(self, number):
        if not 0 < number <= len(self.chores):
            raise Refused("That is no chore.")
        self.chores[number - 1][1] = "open" if self.is_broken else "done"
        return "Well done."


def test_an_order_and_an_update_without_a_value():
    checks = "behaviour.argument-matters", "behaviour.update-shows"
    explored(Chores, *checks).passes("behaviour.argument-matters", "behaviour.update-shows")
    judged = explored(type("Broken", (Chores,), {"is_broken": True}), *checks)
    judged.fails("behaviour.argument-matters", "order has no effect")
    judged.fails("behaviour.update-shows", "finish_chore succeeds, but list_chores does not show any change")


def test_a_server_that_only_needs_its_own_folder_is_seen_to_work(tmp_path):
    class OneFolder(Tools):
        tools = [offer("get_status", {"repo_path": TEXT}, readOnlyHint=True)]

        def get_status(self, repo_path):
            if repo_path != str(tmp_path):
                raise Refused(f"{repo_path} is not our repository.")
            return "Clean."

    judge(OneFolder, "tools.some-call-succeeds", args=[str(tmp_path)]).passes("tools.some-call-succeeds")


def test_without_a_sandbox_a_writer_is_not_given_the_numbers_of_the_first_records():
    given = []

    class Numbered(Tools):
        number = {"type": "integer"}
        tools = [offer("drop_note", {"id": number}), offer("close_issues", {"issueIds": {"type": "array", "items": number}})]

        def run(self, name, arguments, schema):
            given.extend(arguments.get("issueIds", [arguments.get("id")]))
            raise Refused("There is no such thing.")

    explored(Numbered, "behaviour.reached", "inputs.handled")
    assert 987654321 in given
    assert not {0, 1, 2, 3} & {*given}


class Logs(Tools):
    tools = [offer("read_log", {"path": TEXT}, readOnlyHint=True)]

    def read_log(self, path):
        if not os.path.isfile(path):
            raise Refused("There is no such log.")
        return self.shown(Path(path).read_bytes().decode())

    def shown(self, text):
        return text


@pytest.mark.parametrize(
    "log",
    [
        "ERROR: the disk is full\r\nINFO: trying again\r\n",
        "Traceback (most recent call last):\n  File \"job.py\", line 1\nKeyError: 'town'\n",
        '{"error": "the disk is full"}',
        "/index.html was not found",
    ],
)
def test_a_file_that_tells_of_a_failure_is_a_result(tmp_path, log):
    (tmp_path / "job.log").write_bytes(log.encode())
    judged = explored(Logs, "behaviour.reached", "behaviour.failures-flagged", args=[str(tmp_path)])
    assert judged.findings == []
    assert judged.facts.explored.reached == ["read_log"]


def test_a_failure_that_quotes_a_file_is_still_one(tmp_path):
    class Choking(Logs):
        def shown(self, text):
            return f"Error: cannot parse {text}"

    (tmp_path / "job.log").write_text("ERROR: the disk is full")
    judged = explored(Choking, "behaviour.failures-flagged", args=[str(tmp_path)])
    judged.fails("behaviour.failures-flagged", "read_log .* without isError")


def test_a_file_under_its_name_as_a_heading_is_a_result(tmp_path):
    class Many(Logs):
        tools = [offer("read_logs", {"paths": {"type": "array", "items": TEXT}}, readOnlyHint=True)]

        def read_logs(self, paths):
            return "\n".join(f"{path}:\n{self.read_log(path)}" for path in paths)

    (tmp_path / "job.log").write_text('{"error": "the disk is full"}')
    judged = explored(Many, "behaviour.reached", "behaviour.failures-flagged", args=[str(tmp_path)])
    assert judged.findings == []


def test_a_declared_call_may_read_a_log_that_tells_of_a_failure(tmp_path):
    class Quiet(Logs):
        def shown(self, text):
            return "Error: the disk is full, so the log cannot be read"

    (tmp_path / "job.log").write_text("ERROR: the disk is full")
    calls = [{"tool": "read_log", "arguments": {"path": str(tmp_path / "job.log")}, "contains": "disk"}]
    assert explored(Logs, "calls.declared", calls=calls).findings == []
    explored(Quiet, "calls.declared", calls=calls).fails("calls.failure-flagged", "reads like an error")


@pytest.mark.slow
@pytest.mark.parametrize("is_flagged", [True, False])
def test_a_log_that_we_cannot_see_is_not_taken_for_a_failure(is_flagged):
    class Remote(Tools):
        transport = "http"
        tools = [offer("list_logs", {}, readOnlyHint=True), *Logs.tools]

        def list_logs(self):
            return "job.log"

        def read_log(self, path):
            if path == "job.log":
                return "Traceback (most recent call last):\nKeyError: 'town'"
            if is_flagged:
                raise Refused("There is no such log.")
            return "Error: there is no such log."

    with already_running(Remote()) as url:
        judged = judge(None, "behaviour.reached", "behaviour.failures-flagged", url=url)
    warnings = [finding.check for finding in judged.findings if finding.severity == "warning"]
    assert warnings == ([] if is_flagged else ["behaviour.failures-flagged"])


@pytest.mark.parametrize("deletes", [True, False])
def test_a_link_is_deleted_by_all_of_its_values(deletes):
    link = {"source": TEXT, "kind": TEXT}

    class Links(Tools):
        tools = [offer("create_link", link), offer("delete_link", link), offer("list_links", {}, readOnlyHint=True)]

        def started(self):
            self.links = []

        def create_link(self, **link):
            self.links.append(link)
            return json.dumps(link)

        def delete_link(self, **link):
            self.links = [other for other in self.links if other != link or not deletes]
            return "Deleted."

        def list_links(self):
            return json.dumps(self.links)

    judged = explored(Links, "behaviour.deleted-gone")
    if deletes:
        judged.passes("behaviour.deleted-gone")
    else:
        judged.fails("behaviour.deleted-gone", "still shows")

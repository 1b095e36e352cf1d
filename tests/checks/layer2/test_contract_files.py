import json

import pytest
from support.fake import MODERN, Fake, Refusal, tool
from support.inside import judge

DIVIDE, ECHO = Fake.tools


def run(folder, *, snapshot=False, contract=None, **attributes):
    kind = type("Server", (Fake,), {"revisions": [MODERN], **attributes})
    return judge(kind, "contract.kept", options={"folder": folder, "snapshot": snapshot}, contract=contract)


@pytest.fixture
def saved(tmp_path):
    run(tmp_path, snapshot=True).fails("contract.saved", "saved contracts/fake.json: 2 tools, 1 prompt, 1 resource template")
    return tmp_path / "contracts/fake.json"


def test_without_a_file_there_is_nothing_to_keep_unless_one_is_required(tmp_path):
    assert [item.outcome for item in run(tmp_path).items if item.check == "contract.kept"] == ["skipped"]
    judged = run(tmp_path, contract="compatible")
    judged.fails("contract.file-usable", "is missing")
    assert judged.verdict == "error"


def test_the_same_server_keeps_its_contract_in_any_order_and_saves_the_same_bytes(tmp_path, saved):
    run(tmp_path, contract="exact", tools=[ECHO, DIVIDE]).passes("contract.kept", "contract.file-usable", "contract.saved")
    before = saved.read_bytes()
    saved.unlink()
    run(tmp_path, snapshot=True, tools=[ECHO | {"_meta": {"sdk": "2"}}, DIVIDE])
    assert saved.read_bytes() == before
    assert json.loads(before)["format"] == 1


@pytest.mark.parametrize(
    ("attributes", "saying"),
    [
        ({"tools": [DIVIDE]}, "the tool echo is gone"),
        ({"tools": [DIVIDE, tool("echo", words="string", times="integer")]}, "times is now required"),
        ({"tools": [tool("divide", a="integer", b="number"), ECHO]}, "a no longer takes a fraction"),
        ({"tools": [DIVIDE, tool("echo", safe=False, words="string")]}, "no longer read-only"),
        ({"capabilities": {"tools": {}, "resources": {}}}, "the prompt greet is gone"),
        ({"templates": []}, r"template notes://\{name\} is gone"),
    ],
)
@pytest.mark.slow
def test_breaking_changes_fail(tmp_path, saved, attributes, saying):
    judged = run(tmp_path, **attributes)
    judged.fails("contract.kept", saying, "error")
    assert (judged.verdict, len(judged.findings)) == ("failed", 1)


def test_other_changes_are_notes_unless_the_contract_is_exact(tmp_path, saved):
    tools = [DIVIDE | {"description": "Divides."}, ECHO, tool("now")]
    assert [finding.severity for finding in run(tmp_path, tools=tools).findings] == ["note", "note"]
    run(tmp_path, tools=tools, contract="exact").fails("contract.kept", "description went from", "error")


def test_a_list_that_fails_leaves_the_file_alone(tmp_path, saved):
    def tools_list(self, params, client):
        raise Refusal(-32603, "No database")

    before = saved.read_bytes()
    assert run(tmp_path, snapshot=True, tools_list=tools_list).cause.check == "lists.served"
    assert saved.read_bytes() == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "saying"),
    [
        (b"", "is not JSON"),
        (b'{\n<<<<<<< HEAD\n"format": 1}', "line 2"),
        (b'{"format": 2, "tools": {}}', "Upgrade"),
        (b'{"format": 1}', "tools: Field required"),
        (b'{"format": 1, "tools": {"echo": []}}', "tools.echo"),
        (b"[" * 100_000, "is not JSON"),
    ],
    ids=range(6),
)
def test_a_broken_file_stops_the_judgement_and_can_be_saved_again(tmp_path, saved, content, saying):
    saved.write_bytes(content)
    judged = run(tmp_path)
    judged.fails("contract.file-usable", saying)
    assert judged.verdict == "error"
    run(tmp_path, snapshot=True)
    run(tmp_path, contract="exact").passes("contract.kept")


def test_anothers_file_is_kept_and_the_contract_lives_beside_it(tmp_path, saved):
    saved.write_text('{"openapi": "3.1.0"}')
    run(tmp_path, snapshot=True).fails("contract.saved", "saved contracts/fake.mcp-layers.json.*fake.json is not ours")
    run(tmp_path, tools=[ECHO]).fails("contract.kept", "divide")
    assert saved.read_text() == '{"openapi": "3.1.0"}'


def test_a_contract_that_a_merge_damaged_is_saved_again_in_its_place(tmp_path, saved):
    whole = saved.read_text()
    saved.write_text(whole.replace('"format": 1,\n', '"format": 1,\n<<<<<<< HEAD\n'))
    run(tmp_path, snapshot=True)
    assert saved.read_text() == whole


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, saved, encoding):
    saved.write_bytes(saved.read_text(encoding="utf-8").replace("\n", "\r\n").encode(encoding))
    run(tmp_path, contract="exact").passes("contract.kept")


def test_the_command_says_what_it_saved_and_keeps_secrets_out(project):
    serving = 'tools = [tool("echo", words="string") | {"description": "Uses " + __import__("os").environ["API_KEY"]}, %s]'
    project.server(serving % 'tool("now")')
    project.configure('env = { API_KEY = "${KEY}" }\n[targets.other]\nextends = "fake"')
    ran = project.run("mcp-layers", "snapshot", "--target", "fake", KEY="first-secret-value")
    assert (ran.status, ran.output.splitlines()[-1]) == (
        0,
        "fake: saved contracts/fake.json: 2 tools, 1 prompt, 1 resource template",
    )
    assert "layer 2" not in ran.output
    assert "secret-value" not in (project.folder / "contracts/fake.json").read_text(encoding="utf-8")
    assert not (project.folder / "reports").exists()

    project.server(serving % "")
    ran = project.run("mcp-layers", "snapshot", "--target", "fake", KEY="other-secret-value")
    assert ran.output.endswith("(1 change, 1 breaking)\n  breaking: the tool now is gone\n"), ran

    project.write("server.py", "import no_such_module")
    ran = project.run("mcp-layers", "snapshot", "--target", "fake", KEY="other-secret-value")
    assert (ran.status, "fake: nothing was saved" in ran.output, "no_such_module" in ran.output) == (1, True, True), ran

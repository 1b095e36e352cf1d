import json
import threading
import tomllib

import jsonschema_rs
import pytest
from mcp_layers.config.variables import Expansion
from mcp_layers.engine.explore import survey
from mcp_layers.model.toml_text import as_toml
from support.fake import MODERN, Fake, text, tool
from support.inside import judge


class Modern(Fake):
    revisions = [MODERN]


def recording(tools, calls):
    class Recording(Fake):
        page_size = 2000

        def tools_call(self, params, client):
            calls.append((params["name"], params.get("arguments") or {}))
            return super().tools_call(params, client)

    Recording.tools = tools
    return Recording


def pasted(finding):
    return Expansion({}).of(tomllib.loads(f"call = {finding.hint.partition('`calls`: ')[2]}"))["call"]


@pytest.mark.slow
def test_the_fake_passes():
    judged = judge(Modern, "inputs.*", options={"examples": 15})
    judged.passes("inputs.handled", "inputs.validated", "inputs.strings-stay-strings", "inputs.search")
    assert judged.facts.tools["called"] == ["divide", "echo"]


@pytest.mark.slow
def test_invented_arguments_reach_only_the_tools_that_may_have_them():
    def hinted(name, **hints):
        return tool(name, words="string") | {"annotations": hints}

    tools = [
        hinted("unmarked"),
        hinted("open_world", readOnlyHint=True),
        hinted("writes", readOnlyHint=False, openWorldHint=False),
        hinted("denied", readOnlyHint=True, openWorldHint=False),
        hinted("allowed_but_denied"),
        hinted("declared"),
        hinted("declared_once"),
        hinted("allowed"),
        hinted("harmless", readOnlyHint=True, openWorldHint=False),
    ]
    calls = []
    declared = [{"tool": name, "arguments": {"words": "hi"}, "once": "once" in name} for name in ("declared", "declared_once")]
    judge(
        recording(tools, calls),
        calls=declared,
        allow=["allowed*"],
        deny=["*denied"],
        ignore=["client.*"],
        options={"examples": 5},
    )
    listed = {name for name, _ in calls} & {one["name"] for one in tools}
    assert listed == {"declared", "declared_once", "allowed", "harmless"}
    assert all(arguments == {"words": "hi"} for name, arguments in calls if name == "declared")
    assert [name for name, _ in calls].count("declared_once") == 1


def test_a_death_at_a_boundary_comes_with_its_call_and_the_other_tools_are_still_tried():
    class Crashing(Modern):
        def run_divide(self, a, b):
            return text(a / b) if b else self.exit(1)

    judged = judge(Crashing, "inputs.handled", "inputs.validated")
    assert pasted(judged.fails("server.stays-up", "divide", "error")) == {"tool": "divide", "arguments": {"a": 0, "b": 0}}
    assert (len(judged.findings), judged.facts.tools["called"]) == (1, ["divide", "echo"])


def test_an_ordinary_error_proves_nothing_and_an_exception_warns():
    class Failing(Modern):
        def run_divide(self, a, b):
            return text("No such account.", is_error=True)

        def run_echo(self, words):
            return text(words) if words.isascii() else text("'ascii' codec can't encode characters", is_error=True)

    judged = judge(Failing, "inputs.handled")
    assert pasted(judged.fails("inputs.handled", "echo", "warning"))["arguments"] == {"words": "杭州 Zürich 🙂"}
    assert (judged.verdict, len(judged.findings)) == ("passed", 1)


def test_arguments_that_are_not_validated():
    kind = type("Trusting", (Modern,), {"tools_call": lambda self, params, client: text("fine")})
    judge(kind, "inputs.validated").fails("inputs.validated", "divide succeeds without its required a", "warning")


def test_a_string_that_is_parsed_as_json():
    class Parsing(Modern):
        def run_echo(self, words):
            return text("Input should be a valid string", is_error=True) if words.startswith("{") else text(words)

    for words, severity in [("plain", "note"), ('{"b": 2}', "warning")]:
        judged = judge(Parsing, "inputs.strings-stay-strings", calls=[{"tool": "echo", "arguments": {"words": words}}])
        judged.fails("inputs.strings-stay-strings", "echo parses", severity)


@pytest.mark.slow
def test_a_tool_that_hangs_is_called_once_and_named_in_a_note():
    calls, over = [], threading.Event()
    kind = recording([tool("hang", words="string"), *Fake.tools], calls)
    kind.run_hang = lambda self, words: over.wait() and text("late")
    try:
        judged = judge(kind, "inputs.*", "overlap.*", "cancellation.survived", timeout=1.2)
    finally:
        over.set()
    judged.fails("inputs.handled", "(?s)1 did not answer within 1.2 s.*hang", "note")
    judged.fails("overlap.slow-call-blocks-nothing", "hang", "warning")
    assert (judged.verdict, [name for name, _ in calls].count("hang")) == ("passed", 1)


@pytest.mark.slow
def test_a_thousand_tools_each_get_a_call_and_a_note_says_what_was_left_out(monkeypatch):
    monkeypatch.setattr(survey, "_ROUND_SECONDS", 600)
    calls = []
    judged = judge(recording([tool(f"tool{n}", words="string") for n in range(1000)], calls), "inputs.handled")
    judged.fails("inputs.handled", "of the 1,000 tools .* 950 got only some", "note")
    assert len({name for name, _ in calls}) == 1000
    assert len(calls) < 1400


def test_when_time_is_up_a_note_says_so(monkeypatch):
    monkeypatch.setattr(survey, "_ROUND_SECONDS", -1)
    judge(Modern, "inputs.handled").fails("inputs.handled", "(?s)2 were not called.*divide, echo", "note")


class Overflowing(Modern):
    tools = [tool("repeat", times={"type": "integer"}, words="string")]

    def run_repeat(self, times, words):
        return self.exit(1) if times >= 1000 else text("done")


@pytest.mark.slow
def test_the_search_shrinks_a_death_to_a_call_that_repeats_it():
    assert judge(Overflowing, "inputs.*").findings == []
    judged = judge(Overflowing, "inputs.search", "overlap.all-answered", options={"examples": 100})
    call = pasted(judged.fails("inputs.search", "exited with status 1.*seed 0", "error"))
    assert call == {"tool": "repeat", "arguments": {"times": 1000, "words": ""}}
    judged.passes("overlap.all-answered")
    judge(Overflowing, "calls.declared", calls=[call]).fails("server.stays-up")


@pytest.mark.slow
def test_the_search_goes_on_past_a_call_that_is_made_once():
    once = {"tool": "repeat", "arguments": {"times": 0, "words": ""}, "once": True}
    judge(Overflowing, "inputs.search", calls=[once], options={"examples": 100}).fails("inputs.search", "exited with status 1")


@pytest.mark.slow
def test_the_search_goes_through_references_and_finds_a_malformed_result():
    node = {
        "type": "object",
        "properties": {"size": {"type": "integer"}, "inner": {"$ref": "#/$defs/node"}},
        "required": ["size"],
    }
    schema = {"type": "object", "properties": {"tree": {"$ref": "#/$defs/node"}}, "required": ["tree"], "$defs": {"node": node}}

    class Trees(Modern):
        tools = [tool("weigh") | {"inputSchema": schema}]

        def run_weigh(self, tree):
            if not jsonschema_rs.is_valid(schema, {"tree": tree}):
                return text("That is no tree", is_error=True)
            return {"content": [{"type": "text", "text": None if tree.get("inner", tree)["size"] < -5 < tree["size"] else "ok"}]}

    judged = judge(Trees, "inputs.search", "results.well-formed", options={"examples": 200})
    assert judged.cause == judged.fails("inputs.search", "text is null", "error")
    assert pasted(judged.cause)["arguments"] == {"tree": {"size": 0, "inner": {"size": -6}}}


@pytest.mark.slow
def test_the_seed_decides_the_calls_and_addresses_are_nobodys():
    def searched(seed):
        calls = []
        kind = recording([tool("fetch", url={"type": "string", "format": "uri"}, words="string")], calls)
        judge(kind, "inputs.search", options={"examples": 20, "seed": seed})
        return calls

    assert searched(1) == searched(1) != searched(2)
    assert {arguments["url"] for _, arguments in searched(3) if isinstance(arguments.get("url"), str)} == {
        "https://example.invalid/"
    }


@pytest.mark.slow
def test_the_search_draws_from_a_pattern_as_json_schema_reads_it():
    calls = []
    kind = recording([tool("dial", number={"type": "string", "pattern": r"^(?<area>[A-Z]{2})-\d{9}$"})], calls)
    assert judge(kind, "inputs.search", options={"examples": 20}).findings == []
    assert len(calls) > 10


@pytest.mark.slow
def test_shrinking_that_runs_out_of_time_keeps_what_it_has(monkeypatch):
    monkeypatch.setattr("mcp_layers.schema.argument_search._SHRINKING_SECONDS", 0)
    found = judge(Overflowing, "inputs.search", options={"examples": 100}).fails("inputs.search", severity="error")
    assert pasted(found)["arguments"]["times"] >= 1000


@pytest.mark.slow
def test_a_schema_that_nothing_fits_gets_a_note():
    kind = type("Impossible", (Modern,), {"tools": [tool("never", size={"type": "integer", "minimum": 2, "maximum": 1})]})
    judged = judge(kind, "inputs.*", options={"examples": 5})
    judged.fails("inputs.search", "no arguments could be drawn", "note")
    judged.fails("inputs.handled", "no valid arguments", "note")


def test_hypothesis_is_imported_only_for_the_search(project):
    script = "import sys; from mcp_layers.engine.registry import catalogue; catalogue(); print('hypothesis' in sys.modules)"
    assert project.run("python", "-c", script).output == "False\n"


def test_the_command_searches_and_writes_nothing_of_its_own_into_the_project(project):
    project.server('def run_echo(self, words): return self.exit(3) if len(words) > 12 else text("ok")')
    project.configure()
    ran = project.check("-k", "inputs.search", "--examples", "200", "--seed", "7")
    assert '{ tool = "echo", arguments = { words = "0000000000000" } }' in " ".join(ran.output.split()), ran
    assert "--mcp-examples=200" in ran.target().cause.rerun.replace("--examples", "--mcp-examples")
    assert not list(project.folder.rglob(".hypothesis"))


@pytest.mark.parametrize(
    "value", ['"\\\n\x7f\x00', "\x1b \\e \\\x1b", "${HOME} $${x}", "杭州\u2028🙂\U000e0001", [1.5e300, True, {"a b": {}, "": []}]]
)
def test_a_call_reads_back_from_toml_as_it_was(value):
    call = Expansion({}).of(tomllib.loads(f"call = {as_toml({'tool': 'echo', 'arguments': {'words': value}})}"))["call"]
    assert json.dumps(call) == json.dumps({"tool": "echo", "arguments": {"words": value}})

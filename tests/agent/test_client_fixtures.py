"""mcp_client and mcp_agent in a user's project. Each run imports the whole stack, so one run shows many things."""

import json

import pytest
from mcp_layers.agent import recording
from mock_endpoint import calls, in_turn, refuses
from support.inside import Judged
from support.project import ROOT

STRICT = "[pytest]\nfilterwarnings = error\nasyncio_default_fixture_loop_scope = function\n"
SERVER = """
    tools = [*Fake.tools, tool("wipe", safe=False), tool("crash", safe=False), tool("hang", safe=False)]

    def run_crash(self):
        self.exit(3)

    def respond(self, message, client):
        return None if "hang" in str(message.get("params")) else super().respond(message, client)
"""


def outcomes(target):
    return {item.id.rpartition("::")[2].partition("[")[0]: item.outcome for item in target.items if "::test_" in item.id}


@pytest.mark.stack
@pytest.mark.long
def test_the_fixtures_on_any_loop_with_warnings_as_errors(project, endpoint):
    endpoint.reply = in_turn(calls("wipe", {}), calls("divide", {"a": 1, "b": 2}))
    project.server(SERVER)
    project.configure(f'timeout = 5\n[model]\nname = "mock"\nbase_url = "{endpoint.url}"')
    project.write("pytest.ini", STRICT)
    project.write(
        "test_own.py",
        """
        import asyncio, warnings
        import fastmcp, pytest

        async def test_is_a_connected_client(mcp_client):
            assert isinstance(mcp_client, fastmcp.Client) and mcp_client.is_connected()
            async with mcp_client as same:
                assert (await same.call_tool("echo", {"words": "hi"})).content[0].text == "hi"
            assert (await mcp_client.session.list_tools()).tools[0].name == "divide"
            with pytest.raises(fastmcp.exceptions.ToolError, match="zero"):
                await mcp_client.call_tool("divide", {"a": 1, "b": 0})

        def test_from_a_plain_function(mcp_client):
            assert asyncio.run(mcp_client.read_resource("notes://first"))[0].text == "Buy milk."

        async def test_closes_it(mcp_client):
            await mcp_client.close()

        @pytest.mark.asyncio(loop_scope="session")
        async def test_gets_a_new_one_on_another_loop(mcp_client):
            assert len(await mcp_client.list_prompts()) == 1

        async def test_silence_ends(mcp_client):
            with pytest.raises(TimeoutError, match="raise the target's `timeout`"):
                await mcp_client.call_tool("hang")

        def test_own_warnings_are_still_errors(mcp_client):
            with pytest.raises(UserWarning):
                warnings.warn("ours")

        async def test_live(mcp_agent):
            run = await mcp_agent.run("What is half of 1?")
            assert [(call.name, call.result) for call in run.calls] == [("wipe", None), ("divide", "0.5")]
            assert (run.answer, run.model, run.calls[1].arguments) == ("It is 0.5", "live", {"a": 1, "b": 2})
            assert (await mcp_agent.run("What is half of 1?", allow=["wi*"])).calls[0].result == "done"

        async def test_scripted(mcp_agent):
            run = await mcp_agent.run("Go.", script=[("wipe", {}), ("divide", {"a": 1, "b": 0})])
            assert [call.is_error for call in run.calls] == [False, True]
            assert (run.model, run.answer) == ("scripted", run.calls[1].result)
        """,
    )
    ran = project.pytest("test_own.py", LANGSMITH_TRACING="true", LANGSMITH_ENDPOINT=endpoint.url, LANGSMITH_API_KEY="none")
    assert (ran.status, list(outcomes(ran.target()).values())) == (0, ["passed"] * 8), ran
    assert endpoint.others == []


@pytest.mark.stack
def test_a_death_and_an_outage_are_not_taken_for_failures_of_the_test(project, endpoint):
    endpoint.reply = lambda asked: refuses(401, "Incorrect key: sk-very-secret-value")
    project.server(SERVER)
    model = f'[model]\nname = "mock"\nbase_url = "{endpoint.url}"\napi_key = "sk-very-secret-value"'
    project.configure(f'[targets.other]\nextends = "fake"\n{model}')
    project.write(
        "test_own.py",
        """
        import pytest

        @pytest.mark.mcp_target("fake")
        async def test_kills(mcp_client):
            await mcp_client.call_tool("crash")

        @pytest.mark.mcp_target("fake")
        async def test_goes_on(mcp_client):
            assert await mcp_client.list_tools()

        @pytest.mark.mcp_target("other")
        async def test_asks(mcp_agent):
            assert (await mcp_agent.run("Hello.")).answer
        """,
    )
    ran = project.pytest("test_own.py")
    assert outcomes(ran.target("fake")) == {"test_kills": "failed", "test_goes_on": "passed"}, ran
    assert ran.target("fake").cause.check == "server.stays-up"
    assert (ran.target("other").verdict, ran.target("other").cause.check) == ("error", "endpoint.answers")
    assert "very-secret" not in ran.output + json.dumps(ran.result)


def test_any_chat_model_from_a_fixture_can_be_recorded_without_secrets(project):
    project.server("def run_echo(self, words):\n    import os\n    return text(f\"{words} {os.environ['API_TOKEN']}\")")
    scenario = '[[targets.fake.scenarios]]\nprompt = "Say hi."\ntool = "echo"\nanswer = "hi"\n'
    project.configure(f'env = {{ API_TOKEN = "tok-very-secret" }}\n{scenario}[model]\nfixture = "chat"\nrecording = "tape.json"')
    project.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture
        def chat():
            from langchain_core.language_models import BaseChatModel
            from langchain_core.messages import AIMessage
            from langchain_core.outputs import ChatGeneration, ChatResult

            class Parrot(BaseChatModel):
                @property
                def _llm_type(self):
                    return "parrot"

                def bind_tools(self, tools, **more):
                    return self

                def _generate(self, messages, *others, **more):
                    name, given = ("echo", {"words": "hi"}) if "hi." in messages[0].text else ("get_code_word", {"topic": "x"})
                    call = AIMessage("", tool_calls=[{"id": "1", "name": name, "args": given}])
                    reply = AIMessage(messages[-1].text) if messages[1:] else call
                    return ChatResult(generations=[ChatGeneration(message=reply)])

            return Parrot()
        """,
    )
    recorded = project.check("--mcp-model=record", "-k", "selection or endpoint")
    assert (recorded.status, recorded.target().facts.model_name) == (0, "chat"), recorded
    recorded.target().passes("endpoint.fixture")
    tape = (project.folder / "tape.json").read_text()
    assert "hi [redacted]" in tape
    assert "very-secret" not in tape


@pytest.mark.parametrize(("body", "saying"), [("raise KeyError('no key')", "KeyError"), ("pass", "returns nothing")])
def test_a_model_fixture_that_gives_no_model(project, body, saying):
    project.server()
    project.configure('[[targets.fake.scenarios]]\nprompt = "Hi."\nsequence = []\n[model]\nfixture = "chat"')
    project.write("conftest.py", f"import pytest\n\n@pytest.fixture\ndef chat():\n    {body}\n")
    target = project.check("-k", "endpoint").target()
    target.fails("endpoint.fixture", saying=saying)
    assert (target.verdict, len(target.findings)) == ("error", 1)


def test_a_run_that_does_not_need_the_stack_never_imports_it(project):
    project.server()
    project.configure()
    project.write(
        "conftest.py",
        """
        import sys

        def pytest_unconfigure():
            print("imported:", sorted({"fastmcp", "mcp", "langchain", "langchain_core", "openai"} & set(sys.modules)))
        """,
    )
    assert "imported: []" in project.pytest("-k", "handshake").output
    assert "imported: ['fastmcp', 'mcp']" in project.pytest("-k", "client").output


def test_a_run_that_ends_during_the_import_ends_cleanly(project):
    project.write("server.py", "raise SystemExit(1)")
    project.configure()
    ran = project.check("-W", "error")
    assert (ran.status, ran.target().layer) == (1, "setup"), ran
    assert "Traceback" not in ran.output


@pytest.mark.stack
@pytest.mark.long
def test_the_sample_replays_its_recording(project):
    reports = [f"--{kind}={project.folder / 'result'}.{kind}" for kind in ("json", "html", "junit")]
    ran = project.run("mcp-layers", "check", "--target", "python-http", "-m", "layer3", *reports, cwd=ROOT)
    targets = json.loads((project.folder / "result.json").read_bytes())["targets"]
    target = Judged(next(one for one in targets if one["name"] == "python-http"))
    assert (ran.status, target.facts.model, len(target.facts.scenarios)) == (0, "replayed", 2), ran
    assert outcomes(target)["test_a_real_model_multiplies_in_one_call"] == "passed"


@pytest.mark.long
def test_vague_names_are_blamed_on_layer_3_by_a_real_model_s_recorded_replies(project):
    target = project.check("--config", ROOT / "targets/broken/vague-names.toml").target()
    assert target.layers == {"setup": "passed", "layer1": "passed", "layer2": "passed", "layer3": "failed"}, target
    assert (target.cause.check, target.facts.model) == ("arguments.accepted", "replayed")


def test_a_misspelt_denial_outranks_what_a_test_allows(project, endpoint):
    endpoint.reply = in_turn(calls("wipe", {}))
    project.server(SERVER)
    project.configure(f'deny = ["Wipe"]\n[model]\nname = "mock"\nbase_url = "{endpoint.url}"')
    project.write(
        "test_own.py",
        """
        async def test_wipes(mcp_agent):
            run = await mcp_agent.run("Wipe it.", allow=["*"])
            assert [(call.name, call.result) for call in run.calls] == [("wipe", None)]
        """,
    )
    ran = project.pytest("test_own.py")
    assert (ran.status, outcomes(ran.target())) == (0, {"test_wipes": "passed"}), ran


def test_a_test_with_a_fresh_server_keeps_what_a_scenario_has_recorded(project, endpoint):
    endpoint.reply = in_turn(calls("echo", {"words": "hi"}))
    project.server()
    model = f'[model]\nname = "mock"\nbase_url = "{endpoint.url}"\nrecording = "tape.json"'
    project.configure(f'scenarios = [{{ prompt = "Say hi.", tool = "echo", trials = 2 }}]\n{model}')
    project.write(
        "test_own.py", "import pytest\n@pytest.mark.mcp_fresh\nasync def test_it(mcp_agent): await mcp_agent.run('Say hi.')"
    )
    assert project.check("--model=record", "-k", "selection or test_it").status == 0
    assert [len(entry.trials) for entry in recording.read(project.folder / "tape.json")] == [2]

import pytest
from mcp_layers.config import load
from mcp_layers.config.mistakes import BadConfig
from mock_endpoint import calls, in_turn

SEARCH = """
tools = [tool("find", words="string"), tool("echo", words="string"), tool("wipe", safe=False)]

def run_find(self, words):
    return text("found by search")

def run_echo(self, words):
    return text("echoed by search")

def run_wipe(self):
    open("wiped", "w")
"""


def company(project, own="", search="", body=SEARCH):
    project.server()
    project.server(body, name="search.py")
    neighbour = f'[targets.search]\ncommand = ["{{python}}", "search.py"]\n{search}'
    return project.configure(f'alongside = ["search"]\n{own}\n{neighbour}')


def test_names_that_collide_and_limits_that_only_the_sum_breaks(project):
    company(project, body='tools = [tool("echo"), *(tool(f"t{n}") for n in range(126))]')
    judged = project.check("--target=fake", "-k", "alongside").target("fake")
    assert judged.fails("alongside.names-distinct", saying="fake and search each have it").subject == "echo"
    assert judged.fails("alongside.limits", saying="more than 128").actual == "129 together: fake 2, search 127"
    assert (judged.verdict, judged.layer) == ("failed", "layer3")


@pytest.mark.stack
def test_each_call_goes_to_its_own_server_through_its_own_gate(project, endpoint):
    def reply(asked):
        if "wipe it" in str(asked.body["messages"]):
            return in_turn(calls("find", {"words": "a"}), calls("s_wipe", {}))(asked)
        return in_turn(calls("s_find" if "s_find" in asked.tools else "echo", {"words": "a"}))(asked)

    endpoint.reply = reply
    scenarios = """allow = ["*"]
    scenarios = [
        { name = "taken", prompt = "Say a", tool = "echo" },
        { name = "borrowed", prompt = "Find a", tool = "s_find", answer = "found by search" },
    ]"""
    model = f'[model]\nname = "mock"\nbase_url = "{endpoint.model["base_url"]}"'
    company(project, scenarios, f'tool_prefix = "s_"\n{model}')
    test = """
    import pytest

    @pytest.mark.mcp_target("fake")
    async def test_both(mcp_agent):
        run = await mcp_agent.run("Echo", script=[("echo", {"words": "a"}), ("s_echo", {"words": "a"})])
        assert [call.result for call in run.calls] == ["a", "echoed by search"]
        run = await mcp_agent.run("wipe it")
        assert (run.calls[1].name, run.calls[1].result) == ("s_wipe", None)
    """
    project.write("test_mine.py", test)
    judged = project.check("--target=fake", "-k", "alongside or selection or test_mine").target("fake")
    judged.passes("alongside.names-distinct", "alongside.limits", "alongside.available", "test.passes")
    judged.fails("selection.expected", saying="s_find, a tool of the neighbour search, .* with fake alone, the model picks echo")
    assert [finding.subject for finding in judged.of("selection.expected")] == ["taken"]
    assert [item.outcome for item in judged.items if item.id.endswith("[borrowed]")] == ["passed"]
    assert not (project.folder / "wiped").exists()


def test_a_neighbour_that_does_not_start_is_not_the_servers_fault(project):
    company(project, body="raise SystemExit('no index')")
    judged = project.check("--target=fake", "-k", "alongside").target("fake")
    judged.fails("alongside.available", saying="(?s)search, which runs alongside.*no index")
    assert judged.verdict == "error"


@pytest.mark.parametrize("name", ["serch", "fake"])
def test_a_neighbour_must_be_another_target(project, name):
    path = project.configure(f'alongside = ["{name}"]\n[targets.search]\ncommand = ["x"]')
    with pytest.raises(BadConfig, match=rf":3: targets.fake.alongside names {name}, which is no other target.*search"):
        load.from_file(path)


def test_a_neighbour_keeps_its_own_revisions_permissions_and_faults(project, endpoint):
    endpoint.reply = in_turn(calls("s_wipe", {}), calls("s_find", {"words": "a"}))
    scenario = 'scenarios = [{ prompt = "Find a", tool = "s_find", arguments = { words = "a" } }]'
    model = f'[model]\nname = "mock"\nbase_url = "{endpoint.model["base_url"]}"'
    failing = SEARCH.replace('"found by search"', '"no index", is_error=True') + 'revisions = ["2025-06-18"]'
    company(project, scenario, f'tool_prefix = "s_"\n{model}', failing)
    judged = project.check("--target=fake", "--revision=2025-11-25", "--allow=*", "-k", "selection").target("fake")
    judged.fails("alongside.available", saying="search, which runs alongside, has a fault: s_find fails")
    assert (judged.verdict, (project.folder / "wiped").exists()) == ("error", False)

"""Each gets a verdict that names the limit. `make bench` measures the time and the memory."""

import pytest
from support import excessive
from support.inside import judge

ENDINGS = {
    "FloodsStdout": "limit of 10,000 messages",
    "FloodsStdoutFromTheStart": "limit of 10,000 messages",
    "FloodsWithMessages": "limit of 10,000 messages",
    "FloodsStderr": "no reply in 2 s",
    "EndlessLine": "limit of 16 MiB",
    "EndlessBody": "limit of 16 MiB",
    "EndlessEvent": "limit of 16 MiB",
    "EndlessStream": "limit of 10,000 messages",
    "EndlessComments": "no reply in 2 s",
    "Drips": "no reply in 2 s",
    "DripsOverHttp": "no reply in 2 s",
    "EndlessList": "limit of 10,000 entries",
    "NestsDeeply": "limit of 200 levels",
    "NeverReads": "did not answer initialize within 5 s",
    "StopsReading": "no reply in 2 s",
}


@pytest.mark.parametrize(("name", "ending"), ENDINGS.items(), ids=list(ENDINGS))
@pytest.mark.long
def test_it_gets_a_verdict(project, name, ending):
    # On a busy machine a flood may meet the time-out before its limit, so that is generous where a limit is expected.
    seconds = 60 if "limit" in ending else 2
    project.write("mcp-layers.toml", excessive.configuration(name, timeout=seconds))
    ran = project.check("-k", "lists.served or calls.declared")
    assert (ran.status, ran.target().verdict) == (1, "failed"), ran
    assert ending in ran.target().cause.message


@pytest.mark.slow
def test_an_endless_list_of_tools_is_not_explored():
    [item] = [item for item in judge(excessive.EndlessList, "behaviour.reached").items if item.check == "behaviour.reached"]
    assert (item.outcome, item.reason) == ("skipped", "its list of tools is beyond the limit")


@pytest.mark.stack
def test_an_output_schema_that_explodes_hangs_neither_a_users_test_nor_the_agent(project):
    endings = {"ExplodingPattern": "backtracks", "BacktrackingPattern": "must match", "ExplodingOutputReferences": "expand"}
    project.write("mcp-layers.toml", "".join(excessive.configuration(name, timeout=60) for name in endings))
    project.write("test_own.py", 'async def test_it(mcp_client): await mcp_client.call_tool("echo", {"words": "hi"})')
    ran = project.check("--keep-going", "-k", "test_it or client.calls or adapter.results-kept")
    for name, ending in endings.items():
        ran.target(name).fails("test.passes", ending)
        ran.target(name).fails("client.calls", ending)

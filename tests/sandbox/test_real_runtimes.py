"""Servers that need more than Python: a jar, and programs that come from a cache."""

import shutil
import socket

import pytest
from runtime.backends import copy_sample, needs_maven
from support.inside import judge
from support.project import ROOT

pytestmark = [pytest.mark.usefixtures("sandbox")]

ASKS_THE_SHOP = """
    @Tool(description = "Read an order.")
    public String getOrder() {
        return org.springframework.web.client.RestClient.create().get().uri("https://api.shop.test/orders/o-1")
                .retrieve().body(String.class);
    }
}
"""


@needs_maven
@pytest.mark.long
def test_springs_rest_client_meets_the_stand_in_and_a_copy_shares_its_fixed_port(project):
    copy_sample("spring-ai", project.folder)
    tools = project.folder / "spring-ai/src/main/java/sample/Tools.java"
    tools.write_text(tools.read_text("utf-8").rstrip().removesuffix("}") + ASKS_THE_SHOP, "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    judged = judge(
        None,
        "calls.declared",
        "upstream.*",
        options={"folder": project.folder},
        maven="spring-ai",
        args=[f"--server.port={port}"],
        calls=[{"tool": "getOrder", "contains": "tea"}],
        upstream={"routes": [{"request": "GET https://api.shop.test/orders/*", "json": {"item": "tea"}}]},
    )
    judged.passes("calls.declared", "upstream.failure-survived")
    assert judged.facts.sections["sandbox"].line == "the whole run was in the sandbox", judged


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_uv_runs_from_its_cache(project):
    project.server("import iniconfig")
    before = ["uv", "run", "--no-project", "--with", "iniconfig", "python"]
    keywords = {"build": [*before, "-c", ""], "command": [*before, "server.py"], "env": {"PYTHONPATH": str(ROOT / "tests")}}
    judge(None, "lists.served", options={"folder": project.folder}, sandbox=True, **keywords).passes("lists.served")

import importlib.util
import os
import shutil
import uuid

import pytest
from runtime.backends import processes_with
from support.project import ROOT

HAS_REDIS = shutil.which("redis-server") and importlib.util.find_spec("redis")


@pytest.mark.skipif(not (HAS_REDIS or os.environ.get("CI")), reason="needs redis-server, and the package redis")
def test_the_example_checks_a_stateful_server_on_a_real_redis(project):
    shutil.copytree(ROOT / "examples/backend", project.folder, dirs_exist_ok=True)
    mark = uuid.uuid4().hex
    ran = project.check(TEST_MARK=mark, SPT_NOENV="1")  # Or Redis writes its title over its environment.
    assert (ran.status, ran.target().verdict) == (0, "passed"), ran
    assert ran.target().facts.tools["verified"] == ["add_stock", "count_stock"]
    assert [process for process in processes_with(mark) if "redis" in process.name()] == []

    server = project.folder / "server.py"
    server.write_text(server.read_text().replace('store.hincrby("stock", item, count)', "count"))
    ran = project.check("-k", "add_stock")
    assert (ran.target().layer, ran.target().cause.subject) == ("layer2", "add_stock-2"), ran

"""Each folder here is a project, with the files that the release of that name wrote for it. They are never edited.

The recordings hold replies of SmolLM2. The login is to the issuer in support/issuer.py, so its tokens open nothing.
"""

import json
import shutil
from pathlib import Path

import pytest
from mcp_layers.agent import recording
from mcp_layers.clients.oauth.store import Store
from mcp_layers.report import baseline, files

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/result.json"))
LOGINS = sorted(Path(__file__).parent.glob("*/logins/*.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def within(stored, opened):
    """What `opened` has in the places that `stored` has. A later format may add keys."""
    if isinstance(stored, dict):
        return {key: within(value, opened[key]) for key, value in stored.items()}
    if isinstance(stored, list):
        return [within(*pair) for pair in zip(stored, opened, strict=True)]
    return opened


@each_release
def test_a_result_opens_whole(release):
    stored = json.loads((release / "result.json").read_bytes())
    del stored["format"]
    assert within(stored, files.read(release / "result.json").model_dump(mode="json")) == stored


@each_release
def test_a_baseline_opens_whole(release):
    stored = json.loads((release / "baseline.json").read_bytes())["accepted"]
    assert within(stored, [entry.model_dump() for entry in baseline.read(release / "baseline.json")]) == stored


@each_release
def test_a_recording_opens_whole(release):
    stored = json.loads((release / "recording.json").read_bytes())["conversations"]
    assert within(stored, [entry.model_dump() for entry in recording.read(release / "recording.json")]) == stored


@pytest.mark.parametrize("login", LOGINS, ids=lambda path: path.parents[1].name)
def test_a_login_is_found_and_opens_whole(login, logins):
    shutil.copytree(login.parent, logins)
    stored = json.loads(login.read_bytes())
    opened = Store(stored["server"], stored["issuer"], stored["token_endpoint"]).read()
    assert within(stored, opened.model_dump()) == stored


@each_release
def test_a_result_keeps_its_verdicts_in_a_merge(release, project):
    ran = project.run("mcp-layers", "merge", str(release / "result.json"))
    assert (ran.status, ran.target("python-stdio").verdict, ran.target("missing-tool").layer) == (1, "passed", "layer2")


@each_release
def test_every_check_id_is_still_listed(release, project):
    listed = {line.split()[0] for line in project.run("mcp-layers", "checks").output.splitlines() if line.strip()}
    assert set((release / "check-ids.txt").read_text().split()) - listed == set()


@each_release
def test_a_contract_a_baseline_and_a_recording_still_hold(release, project):
    shutil.copytree(release, project.folder, dirs_exist_ok=True)
    ran = project.check("--baseline", "baseline.json", "-k", "contract or expected-offered or calls.declared or selection")
    healthy, broken = ran.result["targets"]
    passed = {item["check"] for item in healthy["items"] if item["outcome"] == "passed"}
    assert ran.status == 0, ran
    assert {"contract.kept", "selection.expected"} <= passed
    assert "smollm2 (replayed)" in ran.output
    assert {found["check"] for found in broken["findings"] if found["effect"] == "accepted"} == {
        "calls.declared",
        "tools.expected-offered",
    }

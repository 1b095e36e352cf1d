"""The rules say that Codex or Gemini CLI loses something exactly when the real one keeps it from a mock model."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.inside import judge
from support.project import ROOT
from support.shown_by_hosts import CALLS, CASES, OTHER_TOOLS, Varied

PACKAGES = {"codex": "@openai/codex@0.177.3", "gemini-cli": "@google/gemini-cli@0.72.0"}
ONLY_LOOPBACK = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
SERVER = ["/usr/bin/env", f"PYTHONPATH={ROOT / 'tests'}", sys.executable, "-m", "support.shown_by_hosts"]


def results_in(request):
    """What the model was shown of each result, by the name under which it called the tool."""
    if "input" in request:
        found = {item["call_id"]: item["output"] for item in request["input"] if item.get("type") == "function_call_output"}
    else:
        found, name = {}, None
        # An image follows the response that it belongs to.
        for part in request["contents"][-1]["parts"]:
            name = part["functionResponse"]["name"].removeprefix("mcp_shop_") if "functionResponse" in part else name
            found.setdefault(name, []).append(part)
    return {name: json.dumps(shown, ensure_ascii=False) for name, shown in found.items()}


@pytest.mark.skipif(sys.platform != "linux", reason="a host runs only in a network namespace")
@pytest.mark.parametrize("host", PACKAGES)
def test_the_rules_agree_with_the_real_host(host, tmp_path_factory):
    installed, home = tmp_path_factory.mktemp("host"), tmp_path_factory.mktemp("home")
    subprocess.run(["npm", "install", "--prefix", installed, "--ignore-scripts", "--no-audit", PACKAGES[host]], check=True)
    drive = [sys.executable, Path(__file__).with_name("hosts") / "drive.py", host, installed, home, *SERVER]
    shown = results_in(json.loads(subprocess.run([*ONLY_LOOPBACK, *drive], stdout=subprocess.PIPE, check=True).stdout))
    lost = {name for name, case in CASES.items() if not all(fact in shown[name] for fact in case.facts)}
    lost |= {name for name in OTHER_TOOLS if not any(f"ran {name}." in text for text in shown.values())}

    others = {other: "off" for other in ("claude-code", *PACKAGES) if other != host}
    findings = judge(Varied, "calls.declared", "hosts.*", calls=CALLS, providers=others).findings
    said = {finding.actual if finding.subject == "second page" else finding.subject.split()[0] for finding in findings}
    assert said == lost

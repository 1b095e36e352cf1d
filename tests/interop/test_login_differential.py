"""A login passes our default rules exactly when both major versions of the TypeScript and Python SDKs can make it."""

import asyncio
import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

from login_mutants import LoginMutant, login_mutants, mutated_server
from mcp_layers.clients.witnesses.install import installed
from mcp_layers.clients.witnesses.sdk import release_named
from mcp_layers.runtime.backend import Workspace
from support.inside import judge
from support.issuer import hosted
from support.project import ROOT

PARTS = Path(__file__).with_name("logins")


def sdk_commands(folder):
    for major in "12":
        packages = asyncio.run(installed(release_named(f"typescript@{major}"), Workspace(folder))) / "node_modules"
        (folder / major).mkdir()
        (folder / major / "node_modules").symlink_to(packages)
        yield ["node", shutil.copy(PARTS / "sdk_login.mjs", folder / major), major]
    for python in (ROOT / ".venv-adapters/bin/python", sys.executable):
        yield [python, PARTS / "sdk_login.py"]


def refusal_by(sdk, url):
    print(url, file=sdk.stdin, flush=True)
    return json.loads(sdk.stdout.readline())


def disagreement(refusals, errors):
    if errors and not any(refusals):
        return f"only we refuse it: {errors}"
    if any(refusals) and not errors:
        return f"only an SDK refuses it: {refusals}"
    for name, its_refusals in (("TypeScript", refusals[:2]), ("Python", refusals[2:])):
        if any(f"the {name} SDK refuses" in error for error in errors) and not any(its_refusals):
            return f"the {name} SDK takes it: {errors}"
    return ""


def test_logins_get_the_verdict_of_the_real_sdks(tmp_path, logins):
    mutants = list(login_mutants())
    if count := os.environ.get("MUTANTS"):
        mutants = random.Random(os.environ.get("MUTANT_SEED", "3")).sample(mutants, min(int(count), len(mutants)))
    differing, refused = [], 0
    with contextlib.ExitStack() as stack:
        kind = stack.enter_context(mutated_server())
        url = stack.enter_context(hosted(kind())) + kind.path
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        sdks = [stack.enter_context(subprocess.Popen(command, **pipes)) for command in sdk_commands(tmp_path)]
        for mutant in [LoginMutant(), *mutants]:
            kind.issuer.mutant = mutant
            refusals = [refusal_by(sdk, url) for sdk in sdks]
            assert mutant != LoginMutant() or not any(refusals), "the login that they are made from is not valid"
            shutil.rmtree(logins, ignore_errors=True)
            findings = judge(kind, "auth.sdks-can-log-in", oauth=True).findings
            refused += any(refusals)
            if what := disagreement(refusals, [finding.message for finding in findings if finding.severity == "error"]):
                differing.append(f"{mutant}: {what}"[:400])
    print(f"an SDK refuses {refused} of {len(mutants)} logins")
    assert not differing, "\n".join(differing)
    assert 0.2 < refused / len(mutants) < 0.9

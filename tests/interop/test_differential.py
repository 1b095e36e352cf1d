"""Our default rules agree with the real TypeScript and Java SDKs, except where docs/clients.md says that they do not."""

import asyncio
import os
import re
from pathlib import Path

from differential import Shown, our_findings
from mcp_layers.clients.witnesses.program import running
from mcp_layers.clients.witnesses.sdk import release_named
from mcp_layers.runtime.backend import Workspace
from mutants import Mutated, mutants
from support.project import ROOT

CLIENTS = ["typescript@1", "typescript@2", "java@1", "java@2"]
SEED, COUNT = int(os.environ.get("MUTANT_SEED", "3")), int(os.environ.get("MUTANTS", "2000"))


def documented():
    """The words by which each listed disagreement is recognised."""
    section = (ROOT / "docs/clients.md").read_text(encoding="utf-8").partition("## Where the rules and the SDKs disagree")[2]
    return [words for cell in re.findall(r"(?m)([^|\n]*)\|$", section) for words in re.findall("`(.+?)`", cell)]


async def refusals_of(name, shown):
    refusals = []
    while len(refusals) < len(shown):
        async with running(release_named(name), Workspace(Path.cwd())) as program:
            client = Shown(program)
            # A mutant can end the client's process.
            while len(refusals) < len(shown) and not program.has_ended:
                refusals.append(await client.refusal(shown[len(refusals)]))
            await client.close()
    return refusals


def disagreement(refusals, findings):
    first, second, old_java, java = refusals
    errors = {finding.check for finding in findings if finding.severity == "error"}
    about_java = {finding.check for finding in findings if finding.check.startswith("java.")}
    if errors:
        by_typescript = all(check.startswith("typescript.") for check in errors)
        return "" if first or second or (java and not by_typescript) else f"only we refuse it: {errors}"
    if first or second:
        return f"TypeScript refuses it: {first or second}"
    if old_java or java:
        return "" if about_java else f"Java refuses it: {java or old_java}"
    return f"Java takes it: {about_java}" if about_java else ""


def test_mutants_get_the_verdict_of_the_real_clients():
    shown, known = [Mutated.mutant, *mutants(SEED, COUNT)], documented()

    async def ask_all():
        return await asyncio.gather(*(refusals_of(name, shown) for name in CLIENTS))

    refusals = list(zip(*asyncio.run(ask_all()), strict=True))
    assert not any(refusals[0]) and not our_findings(shown[0]), "the server that they are made from is not valid"
    assert 0.2 < sum(map(any, refusals)) / len(shown) < 0.8
    found = {mutant.label: disagreement(said, our_findings(mutant)) for mutant, said in zip(shown, refusals, strict=True)}
    differing = [f"{label}: {what}" for label, what in found.items() if what]
    unlisted = [line for line in differing if not any(words in line for words in known)]
    print(f"{len(differing)} disagreements among {COUNT} mutants, of which {len(unlisted)} are not listed")
    assert not unlisted, "\n".join(line[:500] for line in unlisted)

"""`mcp-layers checks`: the catalogue, for the terminal or as the page in the docs."""

import argparse
from collections.abc import Iterator
from itertools import groupby

from mcp_layers.engine.registry import Rule, catalogue
from mcp_layers.model.result import STAGES
from mcp_layers.model.revisions import ALL
from mcp_layers.report.wording import STAGE_NAMES

_PREAMBLE = """# Checks

`mcp-layers checks --markdown` writes this page. [Understand a verdict](verdicts.md#choosing-checks) says how to ignore a check or
change its severity, and [Writing tests](writing-tests.md#your-own-checks) how to add one.

An **error** fails the target. A **warning** fails it only under `--strict`, and a **note** never does. A check that **stops** the
run gives the verdict `error`, which does not blame the server. Checks marked † watch all traffic, your own tests' too.
Whatever follows from input that a client may not send is a warning at most.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--markdown", action="store_true", help="as a page, with links to the specification")


def run(arguments: argparse.Namespace) -> int:
    rules = sorted(catalogue().values(), key=lambda rule: (STAGES.index(rule.layer), rule.id))
    print(*(_page(rules) if arguments.markdown else _listing(rules)), sep="\n")
    return 0


def _weight(rule: Rule) -> str:
    return "stops" if rule.severity == "error" and not rule.blames_server else rule.severity


def _listing(rules: list[Rule]) -> Iterator[str]:
    width = max(len(rule.id) for rule in rules)
    return (f"{rule.id:{width}}  {rule.layer:6}  {_weight(rule):7}  {rule.requirement}" for rule in rules)


def _page(rules: list[Rule]) -> Iterator[str]:
    yield _PREAMBLE.rstrip()
    for layer, group in groupby(rules, lambda rule: rule.layer):
        yield f"\n## {STAGE_NAMES[layer].capitalize()}\n\n| Check | Severity | Requirement | Only for |\n|---|---|---|---|"
        for rule in group:
            name = f"[`{rule.id}`]({rule.link})" if rule.link else f"`{rule.id}`"
            if rule.kind == "watch":
                name += " †"
            requirement = rule.requirement.replace("|", r"\|")
            yield f"| {name} | {_weight(rule)} | {requirement} | {_scope(rule)} |"


def _scope(rule: Rule) -> str:
    revisions = sorted(rule.revisions or ALL)
    span = "" if len(revisions) == len(ALL) else " to ".join(dict.fromkeys([revisions[0], revisions[-1]]))
    return ", ".join(filter(None, [*(sorted(rule.transports) if len(rule.transports) < 3 else ()), span]))

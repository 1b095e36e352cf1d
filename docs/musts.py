"""Prints specification.md, from musts.toml and the catalogue."""

import tomllib
from pathlib import Path

from mcp_layers.engine.registry import catalogue
from mcp_layers.model.revisions import ALL

INTRODUCTION = """# What the specification demands of a server

This page lists what the five revisions say that a server MUST or MUST NOT do, beside the [checks](checks.md) that cover it,
or the reason why none does. Of these {total} requirements, {whole} have checks, {partly} have checks with a stated gap, and
{none} have none.

Sentences that say the same thing share a row. What is demanded only of clients or gateways is left out, and so are the
extensions. The fields and types of each revision's schema are covered by `results.well-formed` and `messages.well-formed`.
A broken MUST is [not always an error](verdicts.md#errors-warnings-and-notes), and a check judges only what the run's
calls bring about.

`make docs` writes this page from [musts.toml](musts.toml).
"""


def revisions(numbers: str) -> str:
    return "all" if numbers == f"1-{len(ALL)}" else " to ".join(ALL[int(number) - 1] for number in numbers.split("-"))


def page() -> str:
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    lines, counts = [], {"whole": 0, "partly": 0, "none": 0}
    for section in data["sections"]:
        lines += ["", f"## [{section['title']}](https://modelcontextprotocol.io/specification/{section['page']})", ""]
        lines += ["| A server must | Revisions | Checks | Gap |", "|---|---|---|---|"]
        for numbers, requirement, ids, *gaps in section["rows"]:
            if not (ids or gaps) or not set(ids.split()) <= catalogue().keys():
                raise ValueError(f"{requirement!r} needs checks that exist, or a reason")
            counts["none" if not ids else "partly" if gaps else "whole"] += 1
            checks = ", ".join(f"`{id}`" for id in ids.split())
            gap = " ".join(data["reasons"].get(gap, gap) for gap in gaps)
            lines.append(f"| {requirement} | {revisions(numbers)} | {checks} | {gap} |")
    return INTRODUCTION.format(total=sum(counts.values()), **counts) + "\n".join(lines)


if __name__ == "__main__":
    print(page())

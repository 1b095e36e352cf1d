"""The options that pytest takes as --mcp-NAME, and `mcp-layers check` also as --NAME."""

import argparse
from pathlib import Path
from typing import Any

from mcp_layers.discovery import FILE_NAME

NESTED = "MCP_LAYERS_NESTED"
"""Set for every process that we start. Unit tests that run under pytest find the same configuration, and must not recurse."""

STAND_IN = Path(__file__).parent / "plugin" / "stand_in"
"""On the PYTHONPATH of layer 1's command, for a pytest that does not have this package."""

REPORTS = ("json", "html", "junit", "markdown")
"""The options that say where a report goes."""

OPTIONS: dict[str, dict[str, Any]] = {
    "config": {"metavar": "FILE", "help": f"the configuration (default: the nearest {FILE_NAME})"},
    "url": {"metavar": "URL", "help": "test this running server, with no configuration"},
    "header": {"metavar": "'NAME: VALUE'", "action": "append", "help": "send this header to the server; may be repeated"},
    "oauth": {"action": "store_true", "help": "log in with OAuth when the server asks for it"},
    "json": {"metavar": "FILE", "help": "where to write the JSON result (default: reports/result.json)"},
    "html": {"metavar": "FILE", "help": "where to write the HTML report (default: reports/report.html)"},
    "junit": {"metavar": "FILE", "help": "where to write JUnit XML (default: reports/junit.xml)"},
    "markdown": {"metavar": "FILE", "help": "also write a summary in Markdown"},
    "strict": {"action": "store_true", "help": "fail on warnings too"},
    "baseline": {"metavar": "FILE", "help": "accept the findings in this file"},
    "require": {"metavar": "LAYERS", "help": "layers that must run in full for every target, such as layer2,layer3"},
    "no-gate": {"action": "store_true", "help": "leave the gate to a later `mcp-layers merge`"},
    "keep-going": {"action": "store_true", "help": "run the layers after a failed one"},
    "target": {"metavar": "NAME", "action": "append", "help": "take only this target; may be repeated, and patterns work"},
    "quick": {
        "action": "store_true",
        "help": "run only layer 2, without the SDKs' clients, the exploration and the conditions of real use",
    },
    "revision": {"metavar": "DATE", "help": "test only this revision of MCP, such as 2025-11-25"},
    "shard": {"metavar": "I/N", "help": "test only the Ith of N shares of the targets"},
    "client": {"metavar": "NAME", "action": "append", "help": "also use this SDK, such as typescript or java@1; may be repeated"},
    "allow": {"metavar": "PATTERN", "action": "append", "help": "call these tools with any arguments; may be repeated"},
    "allow-read-only": {"action": "store_true", "help": "call every tool that says readOnlyHint with any arguments"},
    "coverage": {"action": "store_true", "help": "measure which of the server's own lines are reached"},
    "examples": {"metavar": "N", "type": int, "default": 0, "help": "search N more generated inputs for each tool"},
    "soak": {
        "metavar": "SECONDS",
        "type": float,
        "default": 0,
        "help": "also use each server hard for so long, and look for leaks",
    },
    "seed": {"metavar": "N", "type": int, "default": 0, "help": "the seed for --examples and --soak (default: 0)"},
    "model": {"choices": ("live", "record", "replay", "scripted"), "help": "where the replies of layer 3's model come from"},
    "upstream": {"choices": ("replay", "record"), "help": "with record, save the real API's replies to the declared calls"},
    # What the mcp-layers command tells the plugin.
    "command": {"help": argparse.SUPPRESS},
    "only": {"action": "store_true", "help": argparse.SUPPRESS},
    "snapshot": {"action": "store_true", "help": argparse.SUPPRESS},
    "snapshot-calls": {"action": "store_true", "help": argparse.SUPPRESS},
    "later-round": {"help": argparse.SUPPRESS},
    "serve": {"help": argparse.SUPPRESS},
    "login": {"action": "store_true", "help": argparse.SUPPRESS},
}


def any_is_given(option: argparse.Namespace) -> bool:
    """Whether pytest's command line has any of our options."""
    return any(getattr(option, f"mcp_{name.replace('-', '_')}") for name in OPTIONS)

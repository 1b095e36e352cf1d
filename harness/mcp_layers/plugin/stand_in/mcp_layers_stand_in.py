"""Stands in for us in the pytest that layer 1 runs, when the server's environment does not have this package.

Layer 1 puts this folder on PYTHONPATH, where pytest finds the plugin by the metadata beside it. A command that sets its own
PYTHONPATH merely goes without. It runs on the server's Python and pytest, which may be older than ours.
"""

from __future__ import annotations

import sys
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import pytest

if "mcp_layers" not in sys.modules and not find_spec("mcp_layers"):
    # Enough for a conftest.py to declare its checks, which never run here.
    package = sys.modules["mcp_layers"] = ModuleType("mcp_layers")
    package.__path__ = [str(Path(__file__).parents[2])]
    vars(package).update({name: type(name, (Exception,), {}) for name in ("NotApplicable", "Probe", "Problem")})
    vars(package)["check"] = lambda *_, **__: lambda function: function

    from mcp_layers.plugin import marks

    def pytest_configure(config: pytest.Config) -> None:
        marks.register(config)

    def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
        # The server's modules may be importable only here, so a test of layer 1 that needs nothing of ours stays.
        marks.deselect(config, items, lambda test: marks.layer_of(test) not in (None, "layer1") or bool(marks.our_fixture(test)))
